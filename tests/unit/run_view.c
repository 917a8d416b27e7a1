/* From what the preload knows of a call, through the run's table, to the view of the run. */
#include "client/cli/last/run_view.h"
#include "client/preload/core/call_kind.h"
#include "daemon/policy/library_choices.h"
#include "tests/unit/helpers.h"

static struct run_counters counters;

/* The library prefers a TF32 kernel, and has a slower one for programs that refuse TF32. */
static struct listed_replacement padded = {.algo = "pretune_pad", .time_us = 10};
static struct listed_candidate offers[] = {
    {.choice.notes = NOTE_TF32, .time_us = 20, .replacement = &padded, .algo = "fast_tf32"},
    {.time_us = 50, .algo = "fast_exact"},
};
static struct decision tuned = {
    .candidates = {COUNT_OF(offers), offers},
    .cache = CACHE_TUNED,
    .library_choice_count = 2,
    .library_choices = {{"first_tf32", 7, 1, NOTE_TF32, 30}, {"first_exact", 8, 3, 0, 90}}};

static void count(const struct lookup *lookup, const struct decision *decision,
                  const struct listed_candidate *candidate, struct call_count added)
{
    struct call_kind kind = call_kind_of(lookup, decision, candidate);
    struct call_count *found =
        run_calls_count_of(&counters.calls, run_calls_join(&counters.calls), &kind);

    found->calls += added.calls;
    found->replaced += added.replaced;
}

#define PLAN(problem)              \
    &(struct lookup)               \
    {                              \
        .key.canonical = (problem) \
    }
#define CALLS(...) ((struct call_count){.calls = __VA_ARGS__})

static json_t *view(void)
{
    return run_view_of(&counters, (char *[]){"job", NULL}, 1);
}

/* Releases the object, after comparing the fields that `expected` has. */
static void expect_fields(json_t *object, const char *expected)
{
    json_t *fields = json_loads(expected, 0, NULL);
    char *found = json_dumps(object, 0);
    const char *name;
    json_t *value;

    cr_assert(fields && found, "%s", expected);
    json_object_foreach (fields, name, value) {
        cr_expect(json_equal(json_object_get(object, name), value), "%s: %.600s", name, found);
    }
    free(found);
    json_decref(fields);
    json_decref(object);
}

#define EXPECT_TOTALS(...) expect_fields(view(), #__VA_ARGS__)
#define EXPECT_LINE(index, ...) expect_fields(line_at(index), #__VA_ARGS__)

static json_t *line_at(size_t index)
{
    json_t *whole = view();
    json_t *line = json_incref(json_array_get(json_object_get(whole, "lines"), index));

    json_decref(whole);
    return line;
}

/* clang-format off */
Test(run_view, a_replacement_counts_only_for_the_calls_in_which_it_ran)
{
    for (int rank = 0; rank < 20; rank++)
        count(PLAN("a"), &tuned, &offers[0], CALLS(50, 45));
    cr_expect_eq(run_calls_rows(&counters.calls), 1);
    EXPECT_LINE(0, {"calls": 900, "ran": "replacement", "algo": "pretune_pad", "time_us": 10.0,
                    "library_algo": "first_tf32", "library_time_us": 30.0, "saved_ms": 18.0});
    EXPECT_LINE(1, {"calls": 100, "ran": "offered", "algo": "fast_tf32", "cost_ms": 2.0});
    EXPECT_TOTALS({"problems": 1, "calls": 1000, "library_ms": 30.0, "our_ms": 11.0,
                   "saved_ms": 19.0});
}

Test(run_view, a_program_that_passes_over_tf32_is_compared_with_the_library_without_it)
{
    count(PLAN("a"), &tuned, &offers[1], CALLS(100));
    EXPECT_LINE(0, {"algo": "fast_exact", "library_algo": "first_exact", "saved_ms": 4.0});
}

Test(run_view, a_launch_without_an_algo_runs_the_librarys_choice_and_not_the_winner)
{
    count(&(struct lookup){.key.canonical = "a", .is_launch = true}, &tuned, &offers[0], CALLS(100));
    EXPECT_LINE(0, {"ran": "library", "algo": "first_tf32", "time_us": 30.0, "saved_ms": 0.0});
}

Test(run_view, an_algo_that_the_program_found_itself_saves_nothing)
{
    struct lookup launch = {.key.canonical = "a", .is_launch = true, .is_repeat = true,
                            .is_own_algo = true};

    count(&launch, &tuned, &offers[0], CALLS(100));
    EXPECT_LINE(0, {"ran": "library", "algo": "fast_tf32", "time_us": 20.0, "saved_ms": 0.0});
}

/* The suggestions are ranked in this order, and each is slower than the one before. */
Test(run_view, each_class_is_compared_with_the_first_suggestion_that_it_allows)
{
    const uint32_t notes[] = {NOTE_NONDETERMINISTIC | NOTE_TF32, NOTE_NONDETERMINISTIC, 0};
    const Pretune__Constraints any = PRETUNE__CONSTRAINTS__INIT;
    Pretune__Entry entry = PRETUNE__ENTRY__INIT;
    Pretune__Candidate items[COUNT_OF(notes)];

    entry.candidates = (Pretune__Candidate *[]){&items[2], &items[0], &items[1]};
    entry.n_candidates = COUNT_OF(notes);
    for (uint32_t i = 0; i < COUNT_OF(notes); i++) {
        pretune__candidate__init(&items[i]);
        items[i].outcome = OUTCOME_RANKED;
        items[i].notes = notes[i];
        items[i].time_us = items[i].library_rank = i + 1;
    }
    for (int searches = 0; searches < 2; searches++) {
        struct library_choices choices = {0};
        library_choices_find(&entry, &any, searches, &choices);
        cr_assert_eq(choices.count, COUNT_OF(notes));
        for (size_t i = 0; i < choices.count; i++)
            cr_expect_eq(choices.list[i]->notes, notes[i]);
    }
}

Test(run_view, a_kernel_that_was_never_timed_borrows_no_time)
{
    struct listed_candidate suggested = {.choice.algo_id = 9, .library_rank = 1};

    offers[0].is_placeholder = true;
    count(PLAN("placeholder"), &tuned, &offers[0], CALLS(3));
    count(PLAN("another engine"), &tuned, &suggested, CALLS(2));
    count(&(struct lookup){.key.canonical = "own algo", .is_launch = true, .is_repeat = true},
          &tuned, NULL, CALLS(1));
    for (size_t i = 0; i < 3; i++)
        EXPECT_LINE(i, {"state": "unmeasured", "time_us": null, "cost_ms": null, "saved_ms": null});
    EXPECT_TOTALS({"calls": 6, "compared_calls": 0, "saved_ms": null});
}

Test(run_view, ever_new_sizes_fill_no_more_than_half_of_the_table)
{
    char problem[32];

    for (int size = 0; size < 100000; size++) {
        snprintf(problem, sizeof problem, "size %d", size);
        count(PLAN(problem), &(struct decision){.cache = CACHE_MISSED}, NULL, CALLS(2));
    }
    count(PLAN("late"), &tuned, &offers[0], CALLS(100));
    EXPECT_LINE(0, {"problem": "late", "saved_ms": 1.0});
    EXPECT_LINE(RUN_VIEW_LINES - 1, {"calls": 2, "state": "not_tuned"});
    cr_expect_null(line_at(RUN_VIEW_LINES));
    EXPECT_TOTALS({"calls": 200100, "problems": 4097, "line_count": 4097, "unlisted_calls": 191808});
}

Test(run_view, what_a_program_has_overwritten_is_left_out_or_made_printable)
{
    count(PLAN("a\x1b\xff"), &tuned, &offers[0], CALLS(1));
    count(PLAN("b"), &tuned, &offers[0], CALLS(2));
    count(PLAN("c"), &tuned, &offers[0], CALLS(4));
    count(PLAN("d"), &tuned, &offers[0], CALLS(8));
    counters.calls.rows[1].text_start = UINT32_MAX;
    counters.calls.rows[2].times_us[KERNEL_CALLED] = __builtin_nan("");
    counters.calls.rows[3].text_bytes--;
    counters.calls.used_rows = UINT32_MAX;
    EXPECT_LINE(0, {"problem": "a\\x1b\\xff"});
    EXPECT_TOTALS({"calls": 15, "unlisted_calls": 14, "line_count": 1});
}
/* clang-format on */
