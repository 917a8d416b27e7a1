/* What a program is offered of an entry, and the errata that are built in. */
#include <criterion/criterion.h>

#include "proto/base/text.h"
#include "proto/problem/known_errata.h"
#include "proto/result/short_list.h"

Test(short_list, a_class_that_was_never_tried_gets_the_librarys_first_that_needs_no_compiling)
{
    static const struct {
        Pretune__Outcome outcome;
        uint32_t notes, library_rank;
    } rows[] = {
        {OUTCOME_RANKED, NOTE_TF32, 1},
        {OUTCOME_DEFERRED, NOTE_TF32, 2},
        {OUTCOME_REJECTED, 0, 3},
        {OUTCOME_EXCLUDED, 0, 4},
        {OUTCOME_DEFERRED, NOTE_RUNTIME_COMPILED, 5},
        {OUTCOME_DEFERRED, 0, 0},
        {OUTCOME_DEFERRED, 0, 7},
        {OUTCOME_NO_MEMORY, 0, 6},
    };
    Pretune__Constraints constraints = PRETUNE__CONSTRAINTS__INIT;
    Pretune__Candidate candidates[COUNT_OF(rows)];
    Pretune__Candidate *pointers[COUNT_OF(rows)];
    Pretune__Entry entry = PRETUNE__ENTRY__INIT;

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        pretune__candidate__init(pointers[i] = &candidates[i]);
        candidates[i].outcome = rows[i].outcome;
        candidates[i].notes = rows[i].notes;
        candidates[i].library_rank = rows[i].library_rank;
    }
    entry.candidates = pointers;
    entry.n_candidates = COUNT_OF(rows);

    struct short_list list = short_list_of(&entry, &constraints);
    cr_assert_eq(list.count, 1);
    short_list_add_untried(&list, &entry, &constraints);
    cr_assert_eq(list.count, 2);
    cr_expect(list.items[0].place == 0 && list.items[1].place == 7);
}

Test(short_list, our_own_kernel_does_not_take_the_place_of_the_librarys_plan)
{
    Pretune__Constraints constraints = PRETUNE__CONSTRAINTS__INIT;
    Pretune__Candidate ours = PRETUNE__CANDIDATE__INIT;
    Pretune__Candidate theirs = PRETUNE__CANDIDATE__INIT;
    Pretune__Entry entry = PRETUNE__ENTRY__INIT;

    ours.library = PRETUNE__LIBRARY__BUILTIN;
    theirs.library = PRETUNE__LIBRARY__CUDNN;
    entry.candidates = (Pretune__Candidate *[]){&ours, &theirs};
    entry.n_candidates = 2;
    struct short_list list = short_list_for_plans(&entry, &constraints);
    cr_expect(list.count == 1 && list.items[0].place == 1 && list.items[0].has_use_for_plan);
    constraints.libraries = PRETUNE__LIBRARY__BUILTIN;
    cr_expect_eq(short_list_for_plans(&entry, &constraints).count, 0);
}

/* Returns the banned engines' numbers, each followed by a blank. */
static const char *banned_engines(const char *problem, uint32_t compute_capability,
                                  const char *cudnn, const char *cublaslt)
{
    static char numbers[64];
    struct text text = text_on(numbers, sizeof numbers);
    Pretune__Environment environment = PRETUNE__ENVIRONMENT__INIT;
    const Pretune__Candidate *ban;

    environment.compute_capability = compute_capability;
    environment.cudnn_version = (char *)cudnn;
    environment.cublaslt_version = (char *)cublaslt;
    *numbers = '\0';
    for (size_t cursor = 0; (ban = known_errata_next(problem, &environment, &cursor));)
        text_add(&text, "%d ", (int)ban->algo_id);
    return numbers;
}

Test(short_list, the_known_errata_are_for_3d_convolutions_and_their_versions)
{
    static const struct {
        const char *problem, *version;
        bool holds;
    } cases[] = {
        {"conv_backward_data x=2x8x4x4x4 k=8 filter=1", "9.19.0", true},
        {"conv_backward_data x=2x8x4x4x4 k=8 filter=1", "", true},
        {"conv_backward_data x=2x8x4x4 k=8 filter=1", "9.19.0", false},
        {"conv_backward_filter x=2x8x4x4x4 k=8 filter=1", "9.14.0", false},
        {"conv_forward x=2x8x4x4x4 k=8 filter=1", "9.7.1", false},
        {"conv_forward x=2x8x4x4x4 k=8 filter=1", "9.8.0", true},
        {"conv_forward x=2x8x4x4x4 k=8 filter=1", "9.14.0", true},
        {"conv_forward x=2x8x4x4x4 k=8 filter=1", "9.15.0", false},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        cr_expect_str_eq(banned_engines(cases[i].problem, 90, cases[i].version, "13.1.0"),
                         cases[i].holds ? "23 " : "", "case %zu", i);
}

Test(short_list, the_errata_of_newer_versions_hold_only_for_their_gpus_and_libraries)
{
    static const struct {
        const char *problem;
        uint32_t compute_capability;
        const char *cudnn, *cublaslt, *banned;
    } cases[] = {
        {"conv_forward x=2x8x4x4 k=8 filter=1", 86, "9.23.0", "13.1.0", ""},
        {"conv_forward x=2x8x4x4 k=8 filter=1", 86, "9.23.1", "13.1.0", "5 "},
        {"conv_forward x=2x8x4x4 k=8 filter=1", 86, "9.24.0", "13.1.0", ""},
        {"conv_forward x=2x8x4x4 k=8 filter=1", 90, "9.23.1", "13.1.0", ""},
        {"conv_forward x=2x8x4x4 k=8 filter=1", 120, "9.19.0", "13.1.0", ""},
        {"conv_forward x=2x8x4x4 k=8 filter=1", 120, "9.28.0", "13.4.1", "58 "},
        {"conv_forward x=2x8x4x4 k=8 filter=1", 120, "9.28.0", "", "58 "},
        {"conv_forward x=2x8x4x4 k=8 filter=1", 120, "9.28.0", "13.6.1", ""},
        {"conv_forward x=2x8x4x4 k=8 filter=1", 120, "9.29.0", "13.11.0", ""},
        {"conv_backward_filter x=2x8x4x4 k=8 filter=1", 120, "9.23.0", "12.9.1", "63 "},
        {"conv_backward_data x=2x8x4x4x4 k=8 filter=1", 120, "9.28.0", "13.4.1", "23 63 "},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        cr_expect_str_eq(banned_engines(cases[i].problem, cases[i].compute_capability,
                                        cases[i].cudnn, cases[i].cublaslt),
                         cases[i].banned, "case %zu", i);
}
