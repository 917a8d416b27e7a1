/* Which candidates a search tries, and how it ranks them. */
#include <stdlib.h>

#include "daemon/worker/search/selection.h"
#include "tests/unit/helpers.h"

static const struct lister lister = {
    .backend = &cudnn_backend, .quick_count = 4, .lists_by_speed = true};
static const struct lister extra_lister = {.backend = &depthwise_backend};
static const Pretune__Constraints anything = PRETUNE__CONSTRAINTS__INIT;
static struct trials all;

static void free_trials(void)
{
    trials_free_all(&all);
}

TestSuite(selection, .fini = free_trials);

/* Ranked if it has a time, and otherwise deferred. */
static struct trial *add(uint32_t notes, uint64_t workspace_bytes, double time_us)
{
    struct choice choice = {
        .algo_id = (int64_t)all.count, .notes = notes, .workspace_bytes = workspace_bytes};
    struct trial *trial = trial_new(&all, &lister, &choice);

    trial->library_rank = (uint32_t)all.count;
    trial->time_us = time_us;
    if (time_us > 0)
        trial->outcome = OUTCOME_RANKED;
    return trial;
}

static void expect_ids(struct trials picked, const char *ids)
{
    char found[128];
    struct text text = text_on(found, sizeof found);

    for (size_t i = 0; i < picked.count; i++)
        text_add(&text, "%s%d", i ? " " : "", (int)picked.items[i]->choice.algo_id);
    free(picked.items);
    cr_expect_str_eq(found, ids);
}

Test(selection, quick_tries_the_first_few_and_whatever_a_constraint_would_need)
{
    for (int i = 0; i < 6; i++)
        add(NOTE_NONDETERMINISTIC, 1000, 0);
    add(NOTE_NONDETERMINISTIC, 10, 0); /* 6: the first under a limit */
    for (int i = 0; i < 4; i++)
        add(0, 2000, 0); /* 7 to 10: deterministic */
    add(0, 0, 0);
    add(0, 0, 0);
    expect_ids(selection_for_effort(&all, EFFORT_QUICK), "0 1 2 3 6 7 8 9 11");
    expect_ids(selection_for_effort(&all, EFFORT_HEURISTIC), "0 6 7 11");
    expect_ids(selection_for_effort(&all, EFFORT_EXHAUSTIVE), "0 1 2 3 4 5 6 7 8 9 10 11 12");

    trial_settle(all.items[0], OUTCOME_BANNED, "crashed");
    trial_settle(all.items[11], OUTCOME_REJECTED, "refused");
    expect_ids(selection_for_effort(&all, EFFORT_HEURISTIC), "1 6 7 12");
}

Test(selection, nothing_is_compiled_or_run_naively_to_save_a_small_workspace)
{
    for (int i = 0; i < 4; i++)
        add(NOTE_NONDETERMINISTIC, 64 * MIB, 100);
    add(NOTE_NONDETERMINISTIC | NOTE_RUNTIME_COMPILED, 2 * MIB, 0);
    add(NOTE_NONDETERMINISTIC, 384, 0);
    add(NOTE_NONDETERMINISTIC | NOTE_RUNTIME_COMPILED, 0, 0);
    add(NOTE_NONDETERMINISTIC, 0, 0)->naive = true;
    expect_ids(selection_for_effort(&all, EFFORT_QUICK), "4 5");
    add(0, 0, 0)->naive = true; /* nothing else is deterministic */
    expect_ids(selection_for_effort(&all, EFFORT_QUICK), "4 5 8");
    expect_ids(selection_for_effort(&all, EFFORT_EXHAUSTIVE), "4 5 6 7 8");
}

Test(selection, after_a_hopeless_suggestion_only_what_a_constraint_needs_is_tried)
{
    add(0, 100, 30);
    struct trial *slow = add(0, 100, 17000);
    add(0, 100, 0);
    add(0, 0, 0);
    expect_ids(selection_for_effort(&all, EFFORT_QUICK), "3");
    expect_ids(selection_for_effort(&all, EFFORT_EXHAUSTIVE), "2 3");
    slow->time_us = 1500; /* it costs too little to matter */
    expect_ids(selection_for_effort(&all, EFFORT_QUICK), "2 3");
    all.items[0]->time_us = 17000; /* the list is not in order of speed */
    expect_ids(selection_for_effort(&all, EFFORT_QUICK), "2 3");
}

Test(selection, an_engine_is_compiled_again_only_if_it_came_close)
{
    for (int i = 0; i < 4; i++)
        add(NOTE_RUNTIME_COMPILED, 0, 0)->choice.algo_id = i % 2 ? 19 : 16;
    expect_ids(selection_for_effort(&all, EFFORT_QUICK), "16 19");
    all.items[0]->outcome = all.items[1]->outcome = OUTCOME_RANKED;
    all.items[0]->time_us = 40;
    all.items[1]->time_us = 190;
    expect_ids(selection_for_effort(&all, EFFORT_QUICK), "16");
    all.items[1]->time_us = 70;
    expect_ids(selection_for_effort(&all, EFFORT_QUICK), "16 19");
}

Test(selection, a_request_with_no_answer_gets_the_next_that_it_allows)
{
    Pretune__Constraints constraints = PRETUNE__CONSTRAINTS__INIT;

    add(NOTE_TF32, 0, 10);
    add(NOTE_DOWN_CONVERT, 0, 0);
    add(0, 0, 0);
    add(0, 0, 0);
    expect_ids(selection_for_request(&all, &constraints), "");
    constraints.excluded_notes = NOTE_TF32;
    expect_ids(selection_for_request(&all, &constraints), "2");
}

Test(selection, a_slow_candidate_contends_only_if_some_request_could_get_it)
{
    add(NOTE_TF32, 100, 10);
    add(NOTE_TF32, 100, 10.5);
    add(NOTE_TF32, 200, 12);
    add(0, 100, 50);
    add(NOTE_TF32, 0, 40);
    add(0, 100, 60);
    expect_ids(selection_contenders(&all, 1.1), "0 1 3 4");
}

Test(selection, a_contender_is_timed_again_only_if_it_leads_or_has_a_close_rival)
{
    add(0, 500, 10);
    add(0, 400, 20);
    add(0, 300, 40);
    add(0, 300, 41);
    expect_ids(selection_to_retime(&all, &anything, 1.05), "0 2 3");
}

Test(selection, an_extra_family_is_not_the_leader_of_the_librarys_trials)
{
    struct trial *own = add(0, 0, 10);
    struct trial *of_library = add(0, 0, 400);

    own->lister = &extra_lister;
    add(0, 0, 500);
    cr_expect_eq(selection_leader(&all, &anything, true), own);
    cr_expect_eq(selection_leader(&all, &anything, false), of_library);
    expect_ids(selection_to_retime(&all, &anything, 1.05), "0 1");
}

Test(selection, a_request_needs_the_librarys_answer_beside_an_extra_familys)
{
    add(0, 0, 10)->lister = &extra_lister;
    add(0, 0, 0)->lister = &extra_lister;
    struct trial *of_library = add(0, 0, 0);
    expect_ids(selection_for_request(&all, &anything), "2");
    trial_settle(of_library, OUTCOME_REJECTED, "refused");
    expect_ids(selection_for_request(&all, &anything), "");
}

Test(selection, the_first_suggestion_stays_unless_beaten_by_more_than_the_noise)
{
    add(0, 500, 100.4);
    add(0, 0, 100);
    expect_ids(selection_ranking(&all), "0 1");
    all.items[1]->time_us = 98;
    all.items[0]->spread = 0.3; /* however noisy, the winner is within 2% of the fastest */
    expect_ids(selection_ranking(&all), "1 0");
}

Test(selection, other_ties_go_to_the_smaller_workspace)
{
    add(0, 0, 200);
    add(0, 500, 100);
    add(0, 100, 100.4);
    add(0, 0, 103);
    add(0, 0, 0);
    expect_ids(selection_ranking(&all), "2 1 3 0");
}

Test(selection, a_time_is_the_median_and_its_spread_ignores_an_outlier)
{
    struct trial *trial = add(0, 0, 0);

    for (int i = 0; i < 5; i++)
        trial_add_timing(trial, (double[]){101, 900, 99, 100, 98}[i]);
    cr_expect_eq(trial->time_us, 100);
    cr_expect_eq(trial->spread, 0.01);
}

Test(selection, the_deterministic_choice_is_the_first_such_suggestion_and_not_the_fastest)
{
    add(NOTE_NONDETERMINISTIC, 0, 1)->is_usual = true;
    add(NOTE_DOWN_CONVERT, 0, 2)->is_usual = true;
    add(0, 0, 3);
    cr_expect_null(selection_deterministic_choice(&all));

    struct trial *first = add(NOTE_RUNTIME_COMPILED, 0, 9);
    first->is_usual = add(0, 0, 4)->is_usual = true;
    cr_expect_eq(selection_deterministic_choice(&all), first);
}
