#include "daemon/policy/record_bans.h"

#include <sys/param.h>

#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/result/candidate.h"
#include "proto/wire/message.h"

static const Pretune__Lifts no_lifts = PRETUNE__LIFTS__INIT;

static const Pretune__Lifts *lifts_of(const Pretune__Record *record)
{
    return record->lifts ? record->lifts : &no_lifts;
}

Pretune__Lifts *record_bans_lifts(Pretune__Record *record)
{
    if (!record->lifts)
        pretune__lifts__init(record->lifts = NEW(Pretune__Lifts));
    return record->lifts;
}

static int compare_choices(const Pretune__Candidate *a, const Pretune__Candidate *b)
{
    int order = strcmp(a->family, b->family);

    order = order ? order : COMPARE(a->algo_id, b->algo_id);
    order = order ? order : COMPARE(a->n_knobs, b->n_knobs);
    for (size_t i = 0; !order && i < a->n_knobs; i++) {
        order = strcmp(a->knobs[i]->name, b->knobs[i]->name);
        order = order ? order : COMPARE(a->knobs[i]->value, b->knobs[i]->value);
    }
    return order;
}

/* Orders bans by their choice, and then the later first. */
static int compare_identities(const void *left, const void *right)
{
    const Pretune__Ban *a = *(Pretune__Ban *const *)left;
    const Pretune__Ban *b = *(Pretune__Ban *const *)right;
    int order = compare_choices(a->candidate, b->candidate);

    return order ? order : COMPARE(b->created_unix_ms, a->created_unix_ms);
}

/* Of two bans with one identity, the one that ban_sql_merge() keeps comes first. */
static int compare_wholly(const void *left, const void *right)
{
    const Pretune__Ban *a = *(Pretune__Ban *const *)left;
    const Pretune__Ban *b = *(Pretune__Ban *const *)right;
    int order = compare_identities(left, right);

    order = order ? order : COMPARE(b->candidate->outcome, a->candidate->outcome);
    order = order ? order : COMPARE(b->candidate->family_version, a->candidate->family_version);
    order = order ? order : strcmp(b->origin, a->origin);
    order = order ? order : strcmp(b->candidate->reason, a->candidate->reason);
    return order ? order : strcmp(b->candidate->algo, a->candidate->algo);
}

static int compare_newest_first(const void *left, const void *right)
{
    int order = COMPARE((*(Pretune__Ban *const *)right)->created_unix_ms,
                        (*(Pretune__Ban *const *)left)->created_unix_ms);

    return order ? order : compare_wholly(left, right);
}

static bool is_among(Pretune__Ban *const *bans, size_t count, const Pretune__Ban *ban)
{
    return count > 0 && bsearch(&ban, bans, count, sizeof(Pretune__Ban *), compare_identities);
}

/* Sorts the bans, frees repeats and lifted ones, and returns how many are left. */
static size_t sort_without(Pretune__Ban **bans, size_t count, const Pretune__Lifts *lifts)
{
    size_t remaining = 0;

    if (count > 0)
        qsort(bans, count, sizeof(Pretune__Ban *), compare_wholly);
    for (size_t i = 0; i < count; i++) {
        if ((remaining > 0 && compare_identities(&bans[remaining - 1], &bans[i]) == 0) ||
            is_among(lifts->bans, lifts->n_bans, bans[i]))
            message_free(bans[i]);
        else
            bans[remaining++] = bans[i];
    }
    return remaining;
}

/* Drops the oldest lifts. That is safe, since forgetting a lift can only bring a ban back. */
static void limit_lifts(Pretune__Lifts *lifts)
{
    if (lifts->n_bans <= MAX_RECORD_ITEMS)
        return;
    qsort(lifts->bans, lifts->n_bans, sizeof(Pretune__Ban *), compare_newest_first);
    while (lifts->n_bans > MAX_RECORD_ITEMS)
        message_free(lifts->bans[--lifts->n_bans]);
    lifts->n_bans = sort_without(lifts->bans, lifts->n_bans, &no_lifts);
}

/* A large fleet may ban one choice very often. Only such repeats are ever dropped. */
static void limit_bans(Pretune__Record *record)
{
    size_t excess = record->n_bans - MIN(record->n_bans, MAX_RECORD_ITEMS);
    size_t remaining = 0;

    for (size_t i = 0; i < record->n_bans; i++) {
        Pretune__Ban *ban = record->bans[i];
        if (excess > 0 && remaining > 0 &&
            candidate_same(record->bans[remaining - 1]->candidate, ban->candidate) &&
            record->bans[remaining - 1]->candidate->outcome == ban->candidate->outcome) {
            message_free(ban);
            excess--;
        } else {
            record->bans[remaining++] = ban;
        }
    }
    record->n_bans = remaining;
}

void record_bans_arrange(Pretune__Record *record)
{
    Pretune__Lifts *lifts = record_bans_lifts(record);

    lifts->n_bans = sort_without(lifts->bans, lifts->n_bans, &no_lifts);
    record->n_bans = sort_without(record->bans, record->n_bans, lifts);
    limit_lifts(lifts);
    limit_bans(record);
    if (lifts->n_bans == 0 && lifts->pin_unix_ms == 0) {
        message_free(lifts);
        record->lifts = NULL;
    }
}

static void add_lift(Pretune__Record *record, const Pretune__Ban *ban)
{
    Pretune__Lifts *lifts = record_bans_lifts(record);
    Pretune__Candidate choice = PRETUNE__CANDIDATE__INIT;
    Pretune__Ban lift = PRETUNE__BAN__INIT;

    choice.family = ban->candidate->family;
    choice.algo_id = ban->candidate->algo_id;
    choice.n_knobs = ban->candidate->n_knobs;
    choice.knobs = ban->candidate->knobs;
    lift.candidate = &choice;
    lift.created_unix_ms = ban->created_unix_ms;
    APPEND(lifts->bans, lifts->n_bans) = must(message_copy(&lift.base));
}

void record_bans_unite(Pretune__Record *to, const Pretune__Record *from)
{
    const Pretune__Lifts *theirs = lifts_of(from);
    Pretune__Lifts *ours = record_bans_lifts(to);

    ours->pin_unix_ms = MAX(ours->pin_unix_ms, theirs->pin_unix_ms);
    for (size_t i = 0; i < theirs->n_bans; i++)
        add_lift(to, theirs->bans[i]);
    for (size_t i = 0; i < from->n_bans; i++)
        APPEND(to->bans, to->n_bans) = must(message_copy(&from->bans[i]->base));
    record_bans_arrange(to);
}

size_t record_bans_lift(Pretune__Record *record, const Pretune__Candidate *choice)
{
    size_t before = record->n_bans;

    for (size_t i = 0; i < record->n_bans; i++)
        if (!choice || candidate_same(record->bans[i]->candidate, choice))
            add_lift(record, record->bans[i]);
    record_bans_arrange(record);
    return before - record->n_bans;
}

bool record_bans_contain(const Pretune__Record *record, const Pretune__Ban *ban)
{
    return is_among(record->bans, record->n_bans, ban);
}

bool record_bans_are_empty(const Pretune__Record *record)
{
    return record->n_bans == 0 && !record->lifts;
}

static bool are_same(Pretune__Ban *const *a, Pretune__Ban *const *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (compare_wholly(&a[i], &b[i]) != 0)
            return false;
    return true;
}

bool record_bans_are_equal(const Pretune__Record *a, const Pretune__Record *b)
{
    const Pretune__Lifts *of_a = lifts_of(a);
    const Pretune__Lifts *of_b = lifts_of(b);

    return a->n_bans == b->n_bans && of_a->n_bans == of_b->n_bans &&
           of_a->pin_unix_ms == of_b->pin_unix_ms && are_same(a->bans, b->bans, a->n_bans) &&
           are_same(of_a->bans, of_b->bans, of_a->n_bans);
}

size_t record_bans_count_choices(const Pretune__Record *record)
{
    size_t count = 0;

    for (size_t i = 0; i < record->n_bans; i++)
        count +=
            i == 0 || !candidate_same(record->bans[i - 1]->candidate, record->bans[i]->candidate);
    return count;
}
