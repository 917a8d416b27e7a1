/* Which transposes are between planes and pixels. */
#include "client/gpu/families/transpose/copy_planes.h"
#include "tests/unit/helpers.h"

Test(copy_planes, images_are_recognised_after_merging)
{
    static const struct {
        const char *problem;
        bool is_split;
        int channels, element_bytes;
        uint32_t threads, plane_pieces;
    } cases[] = {
        {"transpose x=5x8x8x3 perm=0,3,1,2 dtype=u8", true, 3, 1, 20, 4},
        {"transpose x=5x7x4x8x8 perm=0,1,3,4,2 dtype=f16", false, 4, 2, 280, 8},
        {"transpose x=2x100 perm=1,0", false, 2, 4, 25, 25},
        {"transpose x=100x3x2 perm=1,0,2", true, 3, 8, 50, 50},
        {"transpose x=9x4x4 perm=0,2,1 align=16", true, 4, 4, 9, 1},
        {"transpose x=3x4000000000 perm=1,0 dtype=f16", false, 3, 2, 500000000, 500000000},
    };
    struct planes planes;
    struct error error;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct problem problem = parsed(cases[i].problem);
        cr_assert(copy_planes(&problem.graph, &planes, &error), "%s", cases[i].problem);
        cr_expect(planes.is_split == cases[i].is_split && planes.channels == cases[i].channels &&
                      planes.element_bytes == cases[i].element_bytes &&
                      planes.arguments.threads == cases[i].threads &&
                      planes.arguments.plane_pieces == cases[i].plane_pieces,
                  "%s", cases[i].problem);
    }
}

Test(copy_planes, other_transposes_are_refused_with_the_cause)
{
    static const char *const cases[][2] = {
        {"transpose x=64x3 perm=0,1", "only swaps planes and pixels"},
        {"transpose x=64x5 perm=1,0", "2 to 4 channels"},
        {"transpose x=64x3 perm=1,0 dtype=c128", "at most 8 bytes"},
        {"transpose x=3x64x64 perm=2,1,0", "only swaps planes and pixels"},
        {"transpose x=64x64x3 perm=1,0,2", "only swaps planes and pixels"},
        {"transpose x=5x6x64x3 perm=1,0,3,2", "only swaps planes and pixels"},
        {"transpose x=8x227x227x3 perm=0,3,1,2", "a multiple of 16 bytes"},
        {"transpose x=64x3 perm=1,0 align=8", "a multiple of 16 bytes"},
        {"transpose x=65536x65536x2 perm=2,0,1 dtype=f64", "less than 32 GiB"},
    };
    struct planes planes;
    struct error error;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct problem problem = parsed(cases[i][0]);
        cr_assert_not(copy_planes(&problem.graph, &planes, &error), "%s", cases[i][0]);
        cr_expect(strstr(error.message, cases[i][1]), "%s: %s", cases[i][0], error.message);
    }
}
