/* Transposes reduced to their fewest dimensions. */
#include "client/gpu/families/transpose/copy_shape.h"
#include "tests/unit/helpers.h"

Test(copy_shape, dimensions_merge_and_elements_widen)
{
    static const struct {
        const char *problem;
        const char *dims;
        int element_bytes;
        int source_row;
    } cases[] = {
        {"transpose x=8x16x5x7 perm=0,2,3,1 dtype=f16", "8x35x16", 2, 1},
        {"transpose x=4x1x6 perm=1,0,2 dtype=f16", "3", 16, -1},
        {"transpose x=2x9x5x128 perm=0,2,1,3 dtype=bf16", "2x5x9x16", 16, -1},
        {"transpose x=9x5x2 perm=1,0,2 dtype=f32", "5x9", 8, 0},
        {"transpose x=9x5x16 perm=1,0,2 dtype=f16 align=4", "5x9x8", 4, -1},
        {"transpose x=9x5x3 perm=1,0,2 dtype=u8", "5x9x3", 1, -1},
        {"transpose x=1x1 perm=1,0", "1", 4, -1},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct problem problem = parsed(cases[i].problem);
        struct copy_shape shape = copy_shape_of_transpose(&problem.graph, COPY_WIDEST_BYTES);
        char dims[64];
        struct text text = text_on(dims, sizeof dims);
        text_add_numbers(&text, shape.dims, shape.rank, 'x');
        cr_expect_str_eq(dims, cases[i].dims);
        cr_expect_eq(shape.element_bytes, cases[i].element_bytes, "%s", cases[i].problem);
        cr_expect_eq(copy_shape_source_row(&shape), cases[i].source_row, "%s", cases[i].problem);
    }
}
