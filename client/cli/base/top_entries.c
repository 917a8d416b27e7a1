#include "client/cli/base/top_entries.h"

#include <math.h>
#include <strings.h>

#include "client/cli/base/output.h"
#include "proto/base/memory.h"
#include "proto/result/candidate.h"
#include "proto/wire/message.h"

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
    const Pretune__Candidate *winner = output_winner(listed->entry);
    const double values[COUNT_OF(key_names)] = {
        [BY_HITS] = (double)listed->hits,
        [BY_TIME] = winner->time_us,
        [BY_GAIN] = entry_gain(listed->entry),
        [BY_TUNING] = listed->entry->tuning_ms,
        [BY_WORKSPACE] = (double)winner->workspace_bytes,
        [BY_PLANS] = (double)listed->plan_bytes,
        [BY_CREATED] = (double)listed->created_unix_ms,
    };

    return values[key];
}

/* An entry that was not measured comes last by time or by gain, in either direction. */
double top_entries_number(const struct top_entries *top, const Pretune__ListedEntry *listed)
{
    double value = value_of(top->key, listed);

    if ((top->key == BY_TIME || top->key == BY_GAIN) && value == 0)
        return INFINITY;
    return top->reversed ? value : -value;
}

const char *top_entries_name(const struct top_entries *top, const Pretune__ListedEntry *listed)
{
    return top->key == BY_PROBLEM ? listed->entry->problem : "";
}

static int compare(const void *left, const void *right, void *context)
{
    const struct top_entries *top = context;
    const Pretune__ListedEntry *a = *(Pretune__ListedEntry *const *)left;
    const Pretune__ListedEntry *b = *(Pretune__ListedEntry *const *)right;
    double x = top_entries_number(top, a);
    double y = top_entries_number(top, b);
    int by_name = strverscmp(top_entries_name(top, a), top_entries_name(top, b));

    if (x != y)
        return x < y ? -1 : 1;
    if (by_name)
        return top->reversed ? -by_name : by_name;
    return (a->id > b->id) - (a->id < b->id);
}

bool top_entries_start(struct top_entries *top, const char *key, bool reversed, size_t limit,
                       struct error *error)
{
    *top = (struct top_entries){.reversed = reversed, .limit = limit ? limit : SIZE_MAX / 2};
    while (top->key < COUNT_OF(key_names) && strcasecmp(key, key_names[top->key]) != 0)
        top->key++;
    return top->key < COUNT_OF(key_names) ||
           fail(error, STATUS_INVALID, "--sort cannot be \"%.60s\"; it takes " TOP_ENTRIES_KEYS,
                key);
}

void top_entries_add(struct top_entries *top, const Pretune__ListedEntry *listed)
{
    if (top->is_full && compare(&listed, &top->items[top->limit - 1], top) > 0)
        return;
    APPEND(top->items, top->count) = must(message_copy(&listed->base));
    if (top->count == 2 * top->limit)
        top_entries_sort(top);
}

void top_entries_sort(struct top_entries *top)
{
    if (top->count > 0)
        qsort_r(top->items, top->count, sizeof(Pretune__ListedEntry *), compare, top);
    top->is_full = top->count >= top->limit;
    while (top->count > top->limit)
        message_free(top->items[--top->count]);
}

void top_entries_free(struct top_entries *top)
{
    while (top->count > 0)
        message_free(top->items[--top->count]);
    free(top->items);
}
