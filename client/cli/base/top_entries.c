#include "client/cli/base/top_entries.h"

#include <math.h>
#include <strings.h>

#include "proto/base/memory.h"
#include "proto/result/candidate.h"
#include "proto/wire/message.h"

const Pretune__Candidate *ranking_winner(const Pretune__Entry *entry)
{
    static const Pretune__Candidate none = PRETUNE__CANDIDATE__INIT;

    return entry->n_candidates > 0 && entry->candidates[0]->outcome == OUTCOME_RANKED
               ? entry->candidates[0]
               : &none;
}

enum key {
    BY_HITS,
    BY_TIME,
    BY_GAIN,
    BY_TUNING,
    BY_WORKSPACE,
    BY_PLANS,
    BY_CREATED,
    BY_PROBLEM
};
static const char *const key_names[] = {"hits",      "time",  "gain",    "tuning",
                                        "workspace", "plans", "created", "problem"};

static double value_of(enum key key, const Pretune__ListedEntry *listed)
{
    switch (key) {
    case BY_HITS:
        return (double)listed->hits;
    case BY_TIME:
        return ranking_winner(listed->entry)->time_us;
    case BY_GAIN:
        return entry_gain(listed->entry);
    case BY_TUNING:
        return listed->entry->tuning_ms;
    case BY_WORKSPACE:
        return (double)ranking_winner(listed->entry)->workspace_bytes;
    case BY_PLANS:
        return (double)listed->plan_bytes;
    case BY_CREATED:
        return (double)listed->created_unix_ms;
    default:
        return 0;
    }
}

/* What was not measured comes last, whichever way round. */
double ranking_number(const struct ranking *ranking, const Pretune__ListedEntry *listed)
{
    double value = value_of(ranking->key, listed);

    if ((ranking->key == BY_TIME || ranking->key == BY_GAIN) && value == 0)
        return INFINITY;
    return ranking->reversed ? value : -value;
}

const char *ranking_name(const struct ranking *ranking, const Pretune__ListedEntry *listed)
{
    return ranking->key == BY_PROBLEM ? listed->entry->problem : "";
}

static int compare(const void *left, const void *right, void *context)
{
    const struct ranking *ranking = context;
    const Pretune__ListedEntry *a = *(Pretune__ListedEntry *const *)left;
    const Pretune__ListedEntry *b = *(Pretune__ListedEntry *const *)right;
    double x = ranking_number(ranking, a);
    double y = ranking_number(ranking, b);
    int by_name = strverscmp(ranking_name(ranking, a), ranking_name(ranking, b));

    if (x != y)
        return x < y ? -1 : 1;
    if (by_name)
        return ranking->reversed ? -by_name : by_name;
    return (a->id > b->id) - (a->id < b->id);
}

bool ranking_start(struct ranking *ranking, const char *key, bool reversed, size_t limit,
                   struct error *error)
{
    *ranking = (struct ranking){.reversed = reversed, .limit = limit ? limit : SIZE_MAX / 2};
    while (ranking->key < COUNT_OF(key_names) && strcasecmp(key, key_names[ranking->key]) != 0)
        ranking->key++;
    return ranking->key < COUNT_OF(key_names) ||
           fail(error, STATUS_INVALID, "--sort cannot be \"%.60s\"; it takes " RANKING_KEYS, key);
}

void ranking_add(struct ranking *ranking, const Pretune__ListedEntry *listed)
{
    if (ranking->is_full && compare(&listed, &ranking->items[ranking->limit - 1], ranking) > 0)
        return;
    APPEND(ranking->items, ranking->count) = must(message_copy(&listed->base));
    if (ranking->count == 2 * ranking->limit)
        ranking_settle(ranking);
}

void ranking_settle(struct ranking *ranking)
{
    if (ranking->count > 0)
        qsort_r(ranking->items, ranking->count, sizeof(Pretune__ListedEntry *), compare, ranking);
    ranking->is_full = ranking->count >= ranking->limit;
    while (ranking->count > ranking->limit)
        message_free(ranking->items[--ranking->count]);
}

void ranking_free(struct ranking *ranking)
{
    while (ranking->count > 0)
        message_free(ranking->items[--ranking->count]);
    free(ranking->items);
}
