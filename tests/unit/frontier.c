/* Where the knob search looks next. */
#include "daemon/worker/search/frontier.h"
#include "tests/unit/helpers.h"

#define COMPILED NOTE_RUNTIME_COMPILED

static const struct lister lister = {.backend = &cudnn_backend};
static const Pretune__Constraints anything = PRETUNE__CONSTRAINTS__INIT;
static struct trials all;

static void free_trials(void)
{
    trials_free_all(&all);
}

TestSuite(frontier, .fini = free_trials);

/* Ranked if it has a time, and otherwise deferred. */
static struct trial *add(int64_t engine, uint32_t notes, double time_us)
{
    struct trial *trial = trial_new(&all, &lister, &(struct choice){engine, .notes = notes});

    trial->time_us = time_us;
    trial->outcome = time_us > 0 ? OUTCOME_RANKED : OUTCOME_DEFERRED;
    return trial;
}

static struct trial *expand(bool compiled)
{
    struct trial *parent = frontier_next(&all, &anything, compiled);

    if (parent)
        parent->expanded = true;
    return parent;
}

Test(frontier, an_engine_that_stops_improving_gives_way_and_then_ends)
{
    int expansions = 0;

    for (int i = 0; i < 100; i++)
        add(1, 0, 100);
    struct trial *other = add(2, 0, 110);
    while (expand(false) != other)
        expansions++;
    cr_expect_eq(expansions, 3);
    while (expand(false))
        expansions++;
    cr_expect_eq(expansions, 9);
    struct trial *better = add(1, 0, 90);
    cr_expect_eq(expand(false), better);
}

Test(frontier, only_the_best_compiled_engine_is_searched_from_far_behind)
{
    add(1, 0, 100);
    add(2, COMPILED, 200);
    struct trial *best = add(3, COMPILED, 180);
    cr_expect_eq(expand(true), best);
    cr_expect_null(expand(true));
}

Test(frontier, the_leader_of_a_stricter_request_is_searched_too)
{
    add(1, NOTE_TF32, 100)->expanded = true;
    add(2, NOTE_TF32, 900);
    struct trial *precise = add(3, 0, 1000);
    cr_expect_eq(expand(false), precise);
    cr_expect_null(expand(false));
}

Test(frontier, the_library_is_searched_however_far_ahead_an_extra_family_is)
{
    static const struct lister extra = {.backend = &depthwise_backend};
    struct trial *own = add(0, 0, 10);
    struct trial *precompiled = add(1, 0, 110);
    struct trial *compiled = add(2, COMPILED, 100);

    own->lister = &extra;
    cr_expect_eq(expand(true), compiled);
    cr_expect_eq(expand(false), own);
    cr_expect_eq(expand(false), precompiled);
}

Test(frontier, the_neighbours_of_a_beaten_parent_are_not_compiled)
{
    add(1, COMPILED, 100);
    struct trial *first = add(1, COMPILED, 0);
    struct trial *second = add(1, COMPILED, 0);

    first->parent_us = second->parent_us = 100;
    cr_expect_eq(frontier_next_to_compile(&all, &anything), first);
    add(1, COMPILED, 70);
    cr_expect_null(frontier_next_to_compile(&all, &anything));
    second->parent_us = 70;
    cr_expect_eq(frontier_next_to_compile(&all, &anything), second);
}

Test(frontier, an_engine_that_keeps_faulting_is_left_alone)
{
    add(1, 0, 100);
    add(1, 0, 0)->faulted = true;
    add(1, 0, 0)->faulted = true;
    cr_expect_null(expand(false));
}
