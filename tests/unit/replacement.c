/* The rule that decides whether a program's call is replaced. */
#include "proto/result/replacement.h"

#include <criterion/criterion.h>

/* An entry with a rewrite, and behind it the program's call. */
static Pretune__Candidate ours;
static Pretune__Candidate original;
static Pretune__Entry entry;
static Pretune__Constraints of_call;
static Pretune__Constraints allowed;
static struct replacement_terms terms;

static void set_up(void)
{
    static Pretune__Candidate *candidates[] = {&ours, &original};

    pretune__candidate__init(&original);
    original.outcome = OUTCOME_RANKED;
    original.library = PRETUNE__LIBRARY__CUDNN;
    original.time_us = 1000;
    original.host_us = 10;
    ours = original;
    ours.library = PRETUNE__LIBRARY__BUILTIN;
    ours.time_us = 500;
    pretune__entry__init(&entry);
    entry.candidates = candidates;
    entry.n_candidates = 2;
    pretune__constraints__init(&of_call);
    pretune__constraints__init(&allowed);
    of_call.libraries = PRETUNE__LIBRARY__CUDNN;
    terms = (struct replacement_terms){&of_call, &allowed, NULL};
}

TestSuite(replacement, .init = set_up);

static bool is_replaced(void)
{
    return replacement_find(&entry, &original, &terms) == 1;
}

Test(replacement, the_gain_must_be_more_than_the_noise)
{
    ours.time_us = 990;
    cr_expect_not(is_replaced());
    ours.time_us = 970;
    cr_expect(is_replaced());
    ours.spread = original.spread = 0.02;
    cr_expect_not(is_replaced());
    ours.time_us = 800;
    cr_expect(is_replaced());
    entry.noisy = true;
    cr_expect_not(is_replaced());
}

Test(replacement, time_on_the_host_counts_against_it)
{
    ours.time_us = 970;
    ours.host_us = 30;
    cr_expect_not(is_replaced());
}

Test(replacement, a_short_call_is_not_traded_for_more_time_on_the_host)
{
    original.time_us = 40;
    ours.time_us = 10;
    cr_expect(is_replaced());
    ours.host_us = 15;
    cr_expect_not(is_replaced());
}

Test(replacement, it_has_no_note_that_the_original_lacks_even_if_pinned)
{
    static const uint32_t notes[] = {NOTE_NONDETERMINISTIC, NOTE_TF32, NOTE_REDUCED_PRECISION,
                                     NOTE_DOWN_CONVERT,     NOTE_FFT,  NOTE_WINOGRAD};

    allowed.allow_down_convert = ours.pinned = true;
    for (size_t i = 0; i < sizeof notes / sizeof *notes; i++) {
        ours.notes = notes[i];
        original.notes = 0;
        cr_expect_not(is_replaced(), "%u", notes[i]);
        original.notes = notes[i];
        cr_expect(is_replaced(), "%u", notes[i]);
    }
}

Test(replacement, it_must_be_ranked_and_within_the_preloads_limits)
{
    allowed.has_workspace_limit = true;
    ours.workspace_bytes = 1;
    cr_expect_not(is_replaced());
    allowed.workspace_limit_bytes = 1;
    cr_expect(is_replaced());
    ours.outcome = OUTCOME_REJECTED;
    cr_expect_not(is_replaced());
}

Test(replacement, what_the_program_can_choose_itself_is_left_to_it)
{
    ours.library = original.library;
    cr_expect_not(is_replaced());
    of_call.has_workspace_limit = true;
    ours.workspace_bytes = 1;
    cr_expect(is_replaced());
}

static bool has_no_plan(const Pretune__Entry *searched, size_t place)
{
    (void)searched;
    (void)place;
    return false;
}

Test(replacement, nothing_is_compiled_for_one)
{
    ours.notes = NOTE_RUNTIME_COMPILED;
    cr_expect(is_replaced());
    terms.has_plan = has_no_plan;
    cr_expect_not(is_replaced());
}

Test(replacement, a_pin_decides_whatever_the_times)
{
    original.pinned = true;
    cr_expect_not(is_replaced());
    original.pinned = false;
    ours.pinned = true;
    ours.time_us = 2000;
    cr_expect(is_replaced());
}
