#include "client/cli/commands/shard.h"

#include <sys/param.h>

#include "client/cli/commands/shard_index.h"
#include "client/cli/commands/tuning_cost.h"
#include "proto/base/memory.h"

struct piece {
    size_t line; /* its place in the list */
    char *canonical;
    uint64_t cost;
};

struct load {
    uint64_t cost;
    uint64_t shard;
};

/* The costliest first. The exact graphs of one problem come side by side. */
static int compare_pieces(const void *left, const void *right)
{
    const struct piece *a = left;
    const struct piece *b = right;

    return a->cost != b->cost ? (a->cost < b->cost) - (a->cost > b->cost)
                              : strcmp(a->canonical, b->canonical);
}

static struct piece *weigh(const struct problem_list *list, Pretune__Effort effort)
{
    struct piece *pieces = NEW_ARRAY(struct piece, list->count);

    for (size_t i = 0; i < list->count; i++) {
        struct problem_key key;
        struct error ignored;
        if (!key_read(list->items[i]->text, &key, &ignored))
            must(NULL);
        pieces[i] = (struct piece){i, key.canonical, cost_of(&key, effort)};
        free(key.exact);
    }
    qsort(pieces, list->count, sizeof *pieces, compare_pieces);
    return pieces;
}

static bool is_lighter(struct load a, struct load b)
{
    return a.cost != b.cost ? a.cost < b.cost : a.shard < b.shard;
}

/* The loads are a heap, with the lightest first. Returns the shard that took the cost. */
static uint64_t add_to_lightest(struct load *loads, size_t count, uint64_t cost)
{
    struct load sinking = {loads[0].cost + cost, loads[0].shard};
    size_t at = 0;

    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_lighter(loads[child + 1], loads[child]);
        if (!is_lighter(loads[child], sinking))
            break;
        loads[at] = loads[child];
    }
    loads[at] = sinking;
    return sinking.shard;
}

/* For each line, whether it is the shard's. */
static bool *deal(const struct problem_list *list, struct shard_index shard, Pretune__Effort effort)
{
    struct piece *pieces = weigh(list, effort);
    size_t count = MIN(shard.count, list->count);
    struct load *loads = NEW_ARRAY(struct load, count);
    bool *is_ours = NEW_ARRAY(bool, list->count);
    uint64_t taker = 0;

    for (size_t i = 0; i < count; i++)
        loads[i].shard = i;
    for (size_t i = 0; i < list->count; i++) {
        if (i == 0 || compare_pieces(&pieces[i - 1], &pieces[i]) != 0)
            taker = add_to_lightest(loads, count, pieces[i].cost);
        is_ours[pieces[i].line] = taker == shard.index;
    }
    for (size_t i = 0; i < list->count; i++)
        free(pieces[i].canonical);
    free(pieces);
    free(loads);
    return is_ours;
}

bool shard_read_lists(struct problem_list *list, const struct options *options, struct error *error)
{
    struct problem_list whole = {0};
    struct shard_index shard;

    if (options->shard && !shard_index_read(options->shard, &shard, error))
        return false;
    lists_read(options->shard ? &whole : list, options->arguments, options->argument_count,
               options->format);
    if (!options->shard)
        return true;
    bool *is_ours = deal(&whole, shard, (Pretune__Effort)options->request.effort);
    for (size_t i = 0; i < whole.count; i++)
        if (is_ours[i])
            lists_add(list, whole.items[i]->file, whole.items[i]->line, whole.items[i]->text);
    list->bad_count = whole.bad_count;
    /* The problems point at their files' names. */
    list->names = whole.names;
    list->name_count = whole.name_count;
    whole.names = NULL;
    whole.name_count = 0;
    free(is_ours);
    lists_free(&whole);
    return true;
}
