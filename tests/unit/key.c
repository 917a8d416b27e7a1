/* Keys of exact and captured graphs, and the short list. */
#include "proto/problem/key.h"
#include "proto/result/short_list.h"
#include "tests/unit/helpers.h"

#define DEPTHWISE                                                                              \
    "conv_forward x=8x32x14x14 k=32 filter=3x3 pad=0 stride=1 dilation=1 groups=32 dtype=f16 " \
    "layout=nhwc"

/* These key stored plans, so no release may spell them otherwise. */
Test(key, exact_spellings)
{
    static const char *const cases[][3] = {
        {DEPTHWISE " uids=120,119,121 align=64", DEPTHWISE, ""},
        {DEPTHWISE " w_strides=9,9,3,1", DEPTHWISE, ""},
        {DEPTHWISE " uids=120,119,121 w_strides=9,9,3,1", DEPTHWISE,
         DEPTHWISE " w_strides=9,9,3,1 uids=120,119,121"},
        {"conv_forward uids=0,1,2 x=1x2x9 k=2 filter=3",
         "conv_forward x=1x2x1x9 k=2 filter=1x3 pad=0 stride=1 dilation=1 groups=1 dtype=f32 "
         "layout=nchw",
         "conv_forward x=1x2x9 k=2 filter=3 pad=0 stride=1 dilation=1 groups=1 dtype=f32 "
         "layout=nchw uids=0,1,2"},
        {" GRAPH\t[[17, [906,3,9]], [17,[906,3,4]], [17,[906,3,9]], [15,[801,15,2]]] # note\r\n",
         "graph [[17,[906,3,1]],[17,[906,3,2]],[17,[906,3,1]],[15,[801,15,2]]]",
         "graph [[17,[906,3,9]],[17,[906,3,4]],[17,[906,3,9]],[15,[801,15,2]]]"},
        {"graph[[17,[906,3,1]],[15]]", "graph [[17,[906,3,1]],[15]]", ""},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct problem_key key;
        struct problem_key again;
        struct error error;
        cr_assert(key_read(cases[i][0], &key, &error) && key_read(key_line(&key), &again, &error),
                  "%s", error.message);
        cr_expect_str_eq(key.canonical, cases[i][1]);
        cr_expect_str_eq(key.exact, cases[i][2]);
        cr_expect_str_eq(again.canonical, key.canonical);
        cr_expect_str_eq(again.exact, key.exact);
        key_free(&key);
        key_free(&again);
    }
}

Test(key, refusals_name_their_cause)
{
    static char long_graph[MAX_GRAPH_BYTES + 2];
    const char *const cases[][2] = {
        {DEPTHWISE " uids=1,2", "uids needs 3 numbers"},
        {DEPTHWISE " uids=1,2,1", "the same number"},
        {"legacy_" DEPTHWISE " uids=1,2,3", "takes no uids"},
        {"graph", "one line of JSON"},
        {"graph#", "one line of JSON"},
        {"graph x=3", "one line of JSON"},
        {"graph {}", "array of descriptors"},
        {"graph [[17]]", "must come last"},
        {"graph [[5],[15]]", "a part of a graph"},
        {"graph [[15,[800,0,1234]]]", "is a pointer"},
        {"graph [[15,[801,15,0]]]", "does not come before it"},
        {"graph [[17],[15,[801,15,-1]]]", "does not come before it"},
        {"graph [[17,[901,1,4294967296]],[15]]", "whole number of its type"},
        {"graph [[17,[906,3,1.5]],[15]]", "whole number of its type"},
        {"graph [[17,[906,3,1],[901,1,0]],[15]]", "ascending order"},
        {"graph [[24,[1705,26,1]],[15]]", "denominator"},
        {"graph [[17,906],[15]]", "[name, type, value"},
        {long_graph, "limit of 64.0 KiB"},
    };

    snprintf(long_graph, sizeof long_graph, "graph %*s", (int)MAX_GRAPH_BYTES - 5, "[[15]]");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct problem_key key;
        struct error error;
        cr_assert(!key_read(cases[i][0], &key, &error), "%.80s", cases[i][0]);
        cr_expect(error.status == STATUS_INVALID && strstr(error.message, cases[i][1]), "%.80s: %s",
                  cases[i][0], error.message);
    }
}

Test(key, the_short_list_has_the_fastest_and_the_smallest_of_each_class)
{
    static const struct {
        uint64_t workspace_bytes;
        uint32_t notes;
        const char *expected;
    } rows[] = {
        {90, NOTE_DOWN_CONVERT, "no"},
        {80, NOTE_NONDETERMINISTIC | NOTE_TF32, "plan"},
        {70, NOTE_NONDETERMINISTIC | NOTE_TF32, "no"},
        {60, NOTE_TF32, "plan"},
        {0, NOTE_NONDETERMINISTIC | NOTE_TF32 | NOTE_RUNTIME_COMPILED, "plan"},
        {50, 0, "plan"},
        {50, 0, "no"},
        {10, 0, "listed"},
    };
    Pretune__Constraints constraints = PRETUNE__CONSTRAINTS__INIT;
    Pretune__Candidate candidates[COUNT_OF(rows)];
    Pretune__Candidate *order[COUNT_OF(rows)];
    Pretune__Entry entry = PRETUNE__ENTRY__INIT;
    size_t next = 0;

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        pretune__candidate__init(order[i] = &candidates[i]);
        candidates[i].workspace_bytes = rows[i].workspace_bytes;
        candidates[i].notes = rows[i].notes;
    }
    entry.candidates = order;
    entry.n_candidates = COUNT_OF(rows);
    struct short_list list = short_list_of(&entry, &constraints);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const struct short_item *item =
            next < list.count && list.items[next].place == i ? &list.items[next++] : NULL;
        cr_expect_str_eq(!item                    ? "no"
                         : item->has_use_for_plan ? "plan"
                                                  : "listed",
                         rows[i].expected, "row %zu", i);
    }
}
