/* Which rewrites a problem has, and their inner problems. The GPU suite checks their results. */
#include <string.h>
#include <unistd.h>

#include "daemon/policy/errata.h"
#include "proto/base/limits.h"
#include "proto/result/candidate.h"
#include "proto/rewrites/rewrite.h"
#include "tests/unit/helpers.h"

#define STEM "x=128x3x224x224 k=64 filter=7 pad=3 stride=2 dtype=bf16 layout=nhwc"

static const struct {
    const char *problem;
    enum rewrite_kind kind;
    const char *inner;
} examples[] = {
    {"matmul m=131 n=67 k=257 dtype=bf16", REWRITE_PAD, "matmul m=136 n=67 k=264 dtype=bf16"},
    {"conv_forward x=2x20x13x13 k=30 filter=3 pad=1 dtype=f16", REWRITE_CHANNELS_LAST,
     "conv_forward x=2x24x13x13 k=32 filter=3 pad=1 dtype=f16 layout=nhwc"},
    {"conv_forward " STEM, REWRITE_SPACE_TO_DEPTH,
     "conv_forward x=128x16x115x115 k=64 filter=4 dtype=bf16 layout=nhwc"},
    {"conv_backward_filter " STEM, REWRITE_WIDE_WINDOWS,
     "conv_backward_filter x=128x32x115x114 k=64 filter=4x2 dilation=1x2 dtype=bf16 layout=nhwc"},
    {"conv_forward x=2x3x224x224 k=768 filter=16 stride=16 dtype=bf16", REWRITE_PRODUCT,
     "matmul m=768 n=392 k=768 trans=tn dtype=bf16"},
    {"conv_backward_data x=8x32x28x28 k=64 filter=5 pad=1 dtype=f16 layout=nhwc", REWRITE_FORWARD,
     "conv_forward x=8x64x26x26 k=32 filter=5 pad=3 dtype=f16 layout=nhwc"},
    {"conv_forward x=2x72x14x14 k=72 groups=3 filter=3 pad=1 dtype=bf16", REWRITE_PAD_GROUPS,
     "conv_forward x=2x96x14x14 k=96 groups=3 filter=3 pad=1 dtype=bf16 layout=nhwc"},
};

Test(rewrites, each_kind_gives_its_inner_problem)
{
    struct rewrite rewrite;

    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct problem problem = parsed(examples[i].problem);
        struct problem_text expected = canonical(examples[i].inner);
        cr_assert(rewrite_of(&problem.graph, examples[i].kind, &rewrite), "%zu", i);
        cr_expect_str_eq(rewrite.inner.text, expected.text);
    }
}

Test(rewrites, a_problem_that_suits_the_libraries_or_is_tiny_has_none)
{
    static const char *const lines[] = {
        "matmul m=1024 n=1023 k=1024 dtype=bf16",
        "matmul m=31 n=33 k=35 dtype=bf16",
        "conv_forward x=8x64x28x28 k=64 filter=3 pad=1 dtype=f16 layout=nhwc",
        "conv_backward_data x=8x96x28x28 k=96 groups=96 filter=7 pad=3 dtype=bf16 layout=nhwc",
        "legacy_conv_forward x=8x64x28x28 k=64 filter=3 pad=1 dtype=f16",
    };

    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        struct problem problem = parsed(lines[i]);
        cr_expect_not(supports_rewrites(&problem), "%s", lines[i]);
    }
}

Test(rewrites, a_large_product_is_cut_to_fit_the_scratch_and_never_along_its_sum)
{
    static const char *const lines[] = {
        "matmul m=50257 n=8192 k=768 trans=tn dtype=bf16",
        "matmul m=768 n=8192 k=50257 dtype=bf16",
        "matmul m=768 n=50257 k=8192 trans=nt dtype=bf16",
        "matmul m=1001 n=1001 k=1001 batch=500 dtype=f32",
    };
    struct rewrite rewrite;

    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        struct problem problem = parsed(lines[i]);
        cr_assert(rewrite_of(&problem.graph, REWRITE_PAD, &rewrite));
        const struct pieces *pieces = &rewrite.pieces;
        cr_expect(pieces->count > 1 && pieces->axis != AXIS_K, "%s", lines[i]);
        cr_expect_geq(pieces->count * pieces->inner_sizes[pieces->axis],
                      pieces->sizes[pieces->axis]);
        cr_expect_lt(rewrite.staged_bytes, DEFAULT_SCRATCH_BYTES, "%s", lines[i]);
    }
}

static bool excludes_inner_engine(const char *problem, enum rewrite_kind kind, int64_t engine)
{
    Pretune__Knob knobs[] = {PRETUNE__KNOB__INIT, PRETUNE__KNOB__INIT};
    Pretune__Candidate candidate = PRETUNE__CANDIDATE__INIT;
    Pretune__Environment environment = PRETUNE__ENVIRONMENT__INIT;
    struct candidates patterns = {0};
    bool excludes = false;

    knobs[0].name = INNER_FAMILY_KNOB;
    knobs[0].value = INNER_CUDNN;
    knobs[1].name = INNER_ALGO_KNOB;
    knobs[1].value = engine;
    candidate.family = (char *)rewrite_family.name;
    candidate.algo_id = kind;
    candidate.knobs = (Pretune__Knob *[]){&knobs[0], &knobs[1]};
    candidate.n_knobs = COUNT_OF(knobs);
    environment.cudnn_version = "9.19.0";
    errata_add_patterns(problem, &environment, &patterns);
    for (size_t i = 0; i < patterns.count; i++)
        excludes |= candidate_matches(&candidate, patterns.items[i]);
    candidates_free(&patterns);
    return excludes;
}

Test(rewrites, an_erratum_for_the_inner_problem_excludes_the_rewrite)
{
    static const char rules[] =
        "{\"version\": 1, \"rules\": [{\"operation\": \"ConvFwd\", \"engine\": 5}]}";
    const char *gradient = "conv_backward_data x=8x32x28x28 k=64 filter=3 dtype=f16";
    char path[] = "/tmp/pretune-errata-XXXXXX";
    struct errata errata = {0};
    struct error error;
    int fd = mkstemp(path);

    cr_assert_eq(write(fd, rules, strlen(rules)), (ssize_t)strlen(rules));
    bool is_read = errata_read(path, &errata, &error);
    close(fd);
    unlink(path);
    cr_assert(is_read, "%s", error.message);
    errata_swap(&errata);
    cr_expect(excludes_inner_engine(gradient, REWRITE_FORWARD, 5));
    cr_expect_not(excludes_inner_engine(gradient, REWRITE_FORWARD, 6));
    cr_expect_not(excludes_inner_engine(gradient, REWRITE_CHANNELS_LAST, 5));
}

#define MOST_DEPTH 6

/* NOLINTNEXTLINE(misc-no-recursion) */
static void follow_inner_problems(const char *line, int depth)
{
    struct problem problem = parsed(line);
    struct rewrite rewrite;

    cr_assert_lt(depth, MOST_DEPTH, "%s", line);
    for (int kind = 0; kind < REWRITE_KIND_COUNT; kind++)
        if (rewrite_of(&problem.graph, kind, &rewrite))
            follow_inner_problems(rewrite.inner.text, depth + 1);
}

/* A job waits for its inner problems, so a circle of them would never be tuned. */
Test(rewrites, the_chain_of_inner_problems_ends)
{
    static const char *const types[] = {"forward", "backward_data", "backward_filter"};
    static const char *const dtype_names[] = {"f16", "f32", "f64"};
    static const int widths[] = {1, 2, 3, 4, 5, 8, 12, 24, 40};
    unsigned seed = 1;
    char line[256];

#define ANY(count) (rand_r(&seed) % (int)(count))
#define ANY_OF(array) (array)[ANY(COUNT_OF(array))]
    for (int i = 0; i < 5000; i++) {
        int groups = ANY(2) ? 1 : 1 + ANY(4);
        snprintf(line, sizeof line,
                 "conv_%s x=64x%dx61x64 k=%d groups=%d filter=%dx%d pad=%d stride=%dx%d "
                 "dilation=%d dtype=%s layout=%s align=%d",
                 ANY_OF(types), groups * ANY_OF(widths), groups * ANY_OF(widths), groups,
                 1 + ANY(9), 1 + ANY(16), ANY(3), 1 + ANY(3), 1 + ANY(4), 1 + ANY(4) / 3,
                 ANY_OF(dtype_names), ANY(2) ? "nchw" : "nhwc", 8 << ANY(3));
        follow_inner_problems(line, 0);
        snprintf(line, sizeof line, "matmul m=%d n=%d k=%d batch=%d trans=%c%c dtype=%s align=%d",
                 1 + ANY(60000), 1 + ANY(9000), 1 + ANY(9000), 1 + ANY(3), "nt"[ANY(2)],
                 "nt"[ANY(2)], ANY_OF(dtype_names), 8 << ANY(3));
        follow_inner_problems(line, 0);
    }
}
