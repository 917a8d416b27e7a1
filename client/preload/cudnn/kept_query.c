#include "client/preload/cudnn/kept_query.h"

#include <sys/param.h>
#include <utlist.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "client/preload/core/host_gpu.h"
#include "client/preload/core/mutexes.h"
#include "client/preload/core/trace.h"
#include "client/preload/cudnn/heuristics.h"
#include "client/preload/cudnn/heuristics_result.h"
#include "client/preload/cudnn/library_list.h"
#include "proto/base/clock.h"
#include "proto/cudnn/captured.h"

/* These bound the unused queries. A config takes cuDNN about 24 KiB, and a compiled plan holds its
 * kernel on the GPU. */
#define MAX_UNUSED_CONFIGS 8192
#define MAX_UNUSED_PLANS 1024

#define SEEN_KEYS 16384
#define BANS_FRESH_MS 30000 /* as for the digest of core/digest.h */

/* A real graph is only a few levels deep. */
#define MAX_DEPTH 8

struct kept_config {
    descriptor config;
    _Atomic(descriptor) plan; /* NULL if none was built, or the program is using it */
};

struct kept_query {
    XXH128_hash_t key;
    atomic_int holders;
    atomic_int plan_count;
    /* A plan that names another handle or profile than these is not shared. */
    cudnnHandle_t handle;
    struct shadow_ref profile;

    /* One of these is not NULL. The query holds it. */
    struct heuristics_result *result;
    struct library_list *list;
    double heuristics_us; /* what the query took when it was made */
    int64_t bans_stale_at_ms;

    struct kept_query *prev, *next; /* in `unused` */
    int64_t count;
    struct kept_config configs[];
};

/* These are under MUTEX_KEPT_QUERIES. The list has the most recently used query first. */
static struct kept_query *unused;
static int64_t unused_configs, unused_plans;
static uint64_t seen_keys[SEEN_KEYS];

/* ---- Keys ---- */

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool hash_node(XXH3_state_t *state, const struct node *node, int depth)
{
    int type = node_type(node);
    bool ok = node && depth < MAX_DEPTH;

    for (const struct attribute *each = NULL; ok && (each = node_next(node, each));) {
        XXH3_128bits_update(state, each, sizeof *each);
        if (each->type != CAPTURED_LINK)
            XXH3_128bits_update(state, each->values, (size_t)each->count * sizeof *each->values);
        for (int64_t i = 0; ok && each->type == CAPTURED_LINK && i < each->count; i++)
            ok = hash_node(state, each->values[i].part, depth + 1);
    }
    XXH3_128bits_update(state, &type, sizeof type);
    return ok;
}

/* Returns false if the query is not to be kept. PyTorch keeps its plans itself. */
static bool read_key(const struct shadow *heuristics, const void *caller, XXH128_hash_t *key)
{
    struct framework_settings framework = framework_read(caller);
    const struct shadow *graph = shadow_resolve(heuristics->graph);
    XXH3_state_t state;

    if (framework.is_torch || heuristics->has_other_settings || !graph ||
        (heuristics->profile.address && !shadow_resolve(heuristics->profile)))
        return false;
    uint64_t settings[] = {heuristics->mode,           (uintptr_t)graph->handle,
                           heuristics->profile.serial, host_gpu_context_id(),
                           framework.searches,         framework.deterministic};
    XXH3_128bits_reset(&state);
    XXH3_128bits_update(&state, settings, sizeof settings);
    bool ok = hash_node(&state, graph->node, 0);
    *key = XXH3_128bits_digest(&state);
    return ok;
}

/* Records the key, and says whether it was there. A later key may take its place. */
static bool was_seen(XXH128_hash_t key)
{
    uint64_t *slot = &seen_keys[key.high64 % SEEN_KEYS];

    mutexes_lock(MUTEX_KEPT_QUERIES);
    bool was = *slot == key.low64;
    *slot = key.low64;
    mutexes_unlock(MUTEX_KEPT_QUERIES);
    return was;
}

/* ---- The unused queries ---- */

static void free_query(struct kept_query *query)
{
    for (int64_t i = 0; i < query->count; i++) {
        shadow_destroy_descriptor(query->configs[i].plan);
        shadow_destroy_descriptor(query->configs[i].config);
    }
    heuristics_result_release(query->result);
    library_list_release(query->list);
    free(query);
}

/* The caller holds the mutex. */
static void remove_unused(struct kept_query *query)
{
    DL_DELETE(unused, query);
    unused_configs -= query->count;
    unused_plans -= query->plan_count;
}

static struct kept_query *take_unused(XXH128_hash_t key)
{
    struct kept_query *query;

    mutexes_lock(MUTEX_KEPT_QUERIES);
    for (query = unused; query && !XXH128_isEqual(query->key, key);)
        query = query->next;
    if (query)
        remove_unused(query);
    mutexes_unlock(MUTEX_KEPT_QUERIES);
    return query;
}

static struct kept_query *take_excess(void)
{
    mutexes_lock(MUTEX_KEPT_QUERIES);
    struct kept_query *oldest =
        unused && (unused_configs > MAX_UNUSED_CONFIGS || unused_plans > MAX_UNUSED_PLANS)
            ? unused->prev
            : NULL;
    if (oldest)
        remove_unused(oldest);
    mutexes_unlock(MUTEX_KEPT_QUERIES);
    return oldest;
}

struct kept_query *kept_query_hold(struct kept_query *query)
{
    if (query)
        query->holders++;
    return query;
}

void kept_query_release(struct kept_query *query)
{
    if (!query || --query->holders > 0)
        return;
    mutexes_lock(MUTEX_KEPT_QUERIES);
    DL_PREPEND(unused, query);
    unused_configs += query->count;
    unused_plans += query->plan_count;
    mutexes_unlock(MUTEX_KEPT_QUERIES);
    while ((query = take_excess()))
        free_query(query);
}

/* ---- Step 1: the heuristics are finalized ---- */

/* Asks the daemon for the problem's bans, unless that was done a moment ago. */
static bool has_same_bans(struct kept_query *query, const struct shadow *heuristics,
                          const void *caller)
{
    struct lookup lookup;

    if (clock_ms() < query->bans_stale_at_ms)
        return true;
    struct bans bans =
        heuristics_result_find_bans(heuristics, shadow_resolve(heuristics->graph), caller, &lookup);
    const struct bans *known =
        query->result ? &query->result->decision.bans : &query->list->decision.bans;
    bool is_same = bans_include(&bans, known) && bans_include(known, &bans);
    query->bans_stale_at_ms = clock_ms() + BANS_FRESH_MS;
    bans_free(&bans);
    key_free(&lookup.key);
    return is_same;
}

bool kept_query_take(struct shadow *heuristics, const void *caller)
{
    XXH128_hash_t key;
    struct kept_query *query = read_key(heuristics, caller, &key) ? take_unused(key) : NULL;

    if (!query)
        return false;
    if (!has_same_bans(query, heuristics, caller)) {
        free_query(query);
        return false;
    }
    /* Only the plans of one build of the graph show whether the program is searching. */
    if (query->result)
        query->result->plans_tried = 0;
    else
        query->list->builds = 0;
    heuristics->kept = kept_query_hold(query);
    trace_gain(query->result ? &query->result->lookup : &query->list->lookup, query->heuristics_us);
    return true;
}

/* Returns a query with all of the heuristics' configs, or NULL. */
static struct kept_query *fetch_all(struct shadow *heuristics)
{
    int64_t room = 0;
    int64_t made = 0;
    int64_t filled = 0;

    heuristics_fetch(heuristics, 0, &room, NULL);
    struct kept_query *query = calloc(1, sizeof *query + (size_t)room * sizeof *query->configs);
    descriptor *configs = query && room > 0 ? calloc((size_t)room, sizeof *configs) : NULL;
    while (configs && made < room &&
           !REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, &configs[made]))
        made++;
    if (!configs || made < room || heuristics_fetch(heuristics, room, &filled, configs))
        filled = 0;
    for (int64_t i = 0; i < made; i++) {
        if (i < filled)
            query->configs[query->count++].config = configs[i];
        else
            shadow_destroy_descriptor(configs[i]);
    }
    free(configs);
    if (query && query->count > 0)
        return query;
    free(query);
    return NULL;
}

/* Heuristics with neither a result nor a list are of a problem that the preload leaves alone. */
void kept_query_make(struct shadow *heuristics, const void *caller)
{
    struct heuristics_result *result = heuristics->result;
    struct library_list *list = result ? NULL : heuristics->list;
    double started_us = clock_us();
    XXH128_hash_t key;
    struct kept_query *query =
        (result || list) && read_key(heuristics, caller, &key) && was_seen(key)
            ? fetch_all(heuristics)
            : NULL;

    if (!query)
        return;
    query->result = heuristics_result_hold(result);
    query->list = library_list_hold(list);
    query->bans_stale_at_ms = clock_ms() + BANS_FRESH_MS;
    query->key = key;
    query->handle = result ? result->handle : list->handle;
    query->profile = heuristics->profile;
    query->heuristics_us = clock_us() - started_us;
    heuristics->kept = kept_query_hold(query);
}

/* ---- Step 2: the program reads the configs ---- */

cudnnStatus_t kept_query_fetch(const struct shadow *heuristics, int64_t capacity, int64_t *count,
                               descriptor *configs)
{
    struct kept_query *query = heuristics->kept;
    bool fills = configs && capacity > 0;
    int64_t given = fills ? MIN(capacity, query->count) : query->count;

    for (int64_t i = 0; fills && i < given; i++) {
        if (!configs[i])
            return CUDNN_STATUS_BAD_PARAM;
        struct shadow *alias = shadow_add(configs[i], CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
        if (!alias)
            return CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
        alias->alias_of = query->configs[i].config;
        alias->kept = kept_query_hold(query);
        alias->kept_index = (int)i;
    }
    if (count)
        *count = given;
    return CUDNN_STATUS_SUCCESS;
}

/* ---- Steps 3 and 4: the program builds a plan, and destroys it ---- */

static bool may_share(const struct shadow *plan)
{
    const struct kept_query *query = plan->kept;

    return query && plan->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
           !plan->has_other_settings && (!plan->handle || plan->handle == query->handle) &&
           (!plan->profile.address || plan->profile.serial == query->profile.serial);
}

bool kept_query_lend_plan(struct shadow *plan)
{
    if (may_share(plan))
        plan->alias_of = atomic_exchange(&plan->kept->configs[plan->kept_index].plan, NULL);
    if (!plan->alias_of)
        return false;
    plan->kept->plan_count--;
    if (plan->result)
        plan->result->plans_tried++;
    return true;
}

bool kept_query_take_back(struct shadow *shadow)
{
    if (!shadow || !shadow->finalized || !may_share(shadow))
        return false;
    struct kept_query *query = shadow->kept;
    descriptor plan = shadow->alias_of ? shadow->alias_of : shadow->self.address;
    bool is_built_here = !shadow->alias_of;
    _Atomic(descriptor) *place = &query->configs[shadow->kept_index].plan;
    descriptor none = NULL;

    /* From here on, another thread may be given the plan. */
    shadow->kept = NULL;
    bool is_kept = atomic_compare_exchange_strong(place, &none, plan);
    if (!is_kept && !is_built_here)
        shadow_destroy_descriptor(plan);
    query->plan_count += is_kept;
    kept_query_release(query);
    return is_kept && is_built_here;
}
