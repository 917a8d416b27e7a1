#include "client/preload/cudnn/unbanned.h"

#include <stdlib.h>
#include <sys/param.h>

#include "client/gpu/families/cudnn/cudnn_plan.h"

struct unbanned {
    struct descriptors made; /* owns the engines */
    struct error error;
    const Pretune__Candidate *first_ban; /* valid only while the list is being made */
    int64_t count;
    struct item {
        descriptor engine; /* NULL for a config that is left out */
        struct choice choice;
    } items[MAX_SUGGESTIONS];
};

void unbanned_free(struct unbanned *list)
{
    if (list)
        descriptors_free(&list->made);
    free(list);
}

/* A config's knobs are read only if a ban names its engine, as they take several times as long. */
static bool has_banned(struct descriptors *made, const struct bans *bans, const descriptor *configs,
                       int64_t count)
{
    struct choice choice;

    for (int64_t i = 0; i < count; i++) {
        made->failed = false;
        if (plan_read_engine(made, configs[i], &choice) && bans_name_algo(bans, choice.algo_id) &&
            (!plan_read_config(made, configs[i], &choice) ||
             bans_find(bans, cudnn_family.name, &choice)))
            return true;
    }
    return false;
}

/* The item has no engine if the config is banned or refused. Each is configured here first, since a
 * refusal would ruin the program's descriptor. */
static struct item read_item(struct unbanned *list, descriptor graph, const struct bans *bans,
                             descriptor config)
{
    struct descriptors *made = &list->made;
    struct item item = {0};

    made->failed = false;
    if (!plan_read_config(made, config, &item.choice))
        return item;
    const Pretune__Candidate *ban = bans_find(bans, cudnn_family.name, &item.choice);
    if (ban) {
        list->first_ban = list->first_ban ? list->first_ban : ban;
        return item;
    }
    descriptor engine = plan_engine(made, graph, item.choice.algo_id);
    plan_config(made, engine, &item.choice);
    item.engine = made->failed ? NULL : engine;
    return item;
}

static void close_gaps(struct unbanned *list, int64_t count, bool keeps_positions)
{
    int64_t first = 0;

    while (first < count && !list->items[first].engine)
        first++;
    for (int64_t i = 0; first < count && i < count; i++)
        if (list->items[i].engine || keeps_positions)
            list->items[list->count++] = list->items[list->items[i].engine ? i : first];
}

static int64_t suggest(struct unbanned *list, descriptor graph, cudnnBackendHeurMode_t mode,
                       int64_t room, descriptor *configs)
{
    list->made.failed = false;
    return plan_suggest(&list->made, graph, mode, room, configs);
}

static struct unbanned *new_list(const struct shadow *heuristics, const struct lookup *lookup)
{
    struct unbanned *list = calloc(1, sizeof *list);

    if (list)
        list->made =
            (struct descriptors){&lookup->library->vendor, .profile = heuristics->profile.address,
                                 .error = &list->error};
    return list;
}

/* Fills the heuristics' list from the configs. Returns one of the bans if it stays empty. */
static const Pretune__Candidate *take_configs(struct shadow *heuristics,
                                              const struct lookup *lookup, const struct bans *bans,
                                              const descriptor *configs, int64_t count)
{
    struct unbanned *list = heuristics->unbanned;

    for (int64_t i = 0; i < count; i++)
        list->items[i] = read_item(list, heuristics->graph.address, bans, configs[i]);
    close_gaps(list, count, !lookup->framework.is_torch);
    return list->count > 0 ? NULL : list->first_ban;
}

const Pretune__Candidate *unbanned_filter(struct shadow *heuristics, const struct lookup *lookup,
                                          const struct bans *bans)
{
    struct unbanned *list = bans->count > 0 ? new_list(heuristics, lookup) : NULL;
    descriptor graph = heuristics->graph.address;
    descriptor configs[MAX_SUGGESTIONS];

    if (!list)
        return NULL;
    int64_t count = suggest(list, graph, heuristics->mode, MAX_SUGGESTIONS, configs);
    if (!has_banned(&list->made, bans, configs, count)) {
        unbanned_free(list);
        return NULL;
    }
    heuristics->unbanned = list;
    const Pretune__Candidate *ban = take_configs(heuristics, lookup, bans, configs, count);
    if (!ban || heuristics->mode == CUDNN_HEUR_MODE_FALLBACK)
        return ban;
    count = suggest(list, graph, CUDNN_HEUR_MODE_FALLBACK, MAX_SUGGESTIONS, configs);
    return take_configs(heuristics, lookup, bans, configs, count);
}

const Pretune__Candidate *unbanned_join_lists(struct shadow *heuristics,
                                              const struct lookup *lookup, const struct bans *bans)
{
    struct unbanned *list = heuristics->unbanned = new_list(heuristics, lookup);
    descriptor graph = heuristics->graph.address;
    descriptor configs[MAX_SUGGESTIONS];

    if (!list)
        return NULL;
    int64_t count = suggest(list, graph, CUDNN_HEUR_MODE_INSTANT, MAX_SUGGESTIONS, configs);
    count +=
        suggest(list, graph, CUDNN_HEUR_MODE_FALLBACK, MAX_SUGGESTIONS - count, configs + count);
    return take_configs(heuristics, lookup, bans, configs, count);
}

cudnnStatus_t unbanned_fetch(const struct shadow *heuristics, int64_t capacity, int64_t *count,
                             descriptor *configs)
{
    struct unbanned *list = heuristics->unbanned;
    bool fills = configs && capacity > 0;

    if (!list)
        return REAL(cudnnBackendGetAttribute)(
            heuristics->self.address, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
            capacity, count, configs);
    int64_t given = fills ? MIN(list->count, capacity) : list->count;
    list->made.failed = false;
    for (int64_t i = 0; fills && i < given; i++)
        plan_fill_config(&list->made, configs[i], list->items[i].engine, &list->items[i].choice);
    if (count)
        *count = given;
    return list->made.failed ? CUDNN_STATUS_BAD_PARAM : CUDNN_STATUS_SUCCESS;
}
