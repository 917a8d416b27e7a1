#include "client/preload/cudnn/shared_kernel.h"

#include <stdatomic.h>
#include <string.h>

#include "client/gpu/families/cudnn/cudnn_plan.h"
#include "client/gpu/runtime/kernel_cache.h"
#include "client/preload/core/daemon_client.h"
#include "client/preload/core/host_gpu.h"
#include "client/preload/core/mutexes.h"
#include "client/preload/core/settings.h"
#include "client/preload/core/trace.h"
#include "client/preload/cudnn/layer_sizes.h"
#include "client/preload/cudnn/precompiled.h"
#include "proto/problem/topology.h"
#include "proto/types/conv.h"

#define MAX_CACHES 256

struct live_cache {
    char *topology; /* NULL if this is not in use yet */
    int64_t engine;
    uint64_t context_id;
    atomic_bool is_in_use; /* by one thread, which alone may touch `kernels` */
    descriptor kernels;
};

/* The keys are under MUTEX_KERNEL_CACHES. */
static struct live_cache caches[MAX_CACHES];

/* Stored kernels find their tensors by PyTorch's uids. A program that asks for the same bits in
 * every run must get the same kernel, whatever the cache holds. */
static bool may_share(const struct lookup *lookup)
{
    return lookup->framework.is_torch && !lookup->framework.searches &&
           !lookup->framework.deterministic && !settings_get()->has_lock_file &&
           lookup->key.type->syntax == &conv_syntax;
}

/* Reads the lookup's problem with the word `dynamic`. The caller frees the key. */
static bool read_dynamic(const struct lookup *lookup, struct problem *problem,
                         struct problem_key *key)
{
    struct problem_text line;
    struct error ignored;

    if (!problem_parse(key_line(&lookup->key), problem, &ignored) ||
        !precompiled_is_ordinary(&problem->graph))
        return false;
    for (int i = CONV_X; i <= CONV_Y; i++)
        if (problem->exact.tensors[i].uid != problem->graph.tensors[i].uid)
            return false;
    problem->graph.dynamic = true;
    problem_format(problem, &line);
    return key_read(line.text, key, &ignored);
}

static const ProtobufCBinaryData *
find_verified(const struct graph *graph, const struct choice *choice, const Pretune__Entry *ranking)
{
    for (size_t i = 0; ranking && i < ranking->n_candidates; i++) {
        const Pretune__Candidate *candidate = ranking->candidates[i];
        if (candidate->algo_id == choice->algo_id &&
            kernel_cache_usable(graph, candidate->kernel_cache).len > 0)
            return &candidate->kernel_cache;
    }
    return NULL;
}

/* Returns the cache of that topology and engine for the thread's context, or NULL if another thread
 * is using it or there is no room. The caller clears `is_in_use`. */
static struct live_cache *take_cache(const char *topology, int64_t engine)
{
    uint64_t context_id = host_gpu_context_id();
    struct live_cache *cache = caches;

    mutexes_lock(MUTEX_KERNEL_CACHES);
    while (cache < caches + MAX_CACHES && cache->topology &&
           (cache->context_id != context_id || cache->engine != engine ||
            strcmp(cache->topology, topology) != 0))
        cache++;
    if (cache < caches + MAX_CACHES && !cache->topology)
        *cache = (struct live_cache){strdup(topology), engine, context_id, .kernels = NULL};
    bool is_taken =
        cache < caches + MAX_CACHES && cache->topology && !atomic_exchange(&cache->is_in_use, true);
    mutexes_unlock(MUTEX_KERNEL_CACHES);
    return is_taken ? cache : NULL;
}

static descriptor build(struct descriptors *made, const struct lookup *lookup,
                        const struct graph *graph, const struct choice *choice,
                        struct live_cache *cache, ProtobufCBinaryData stored)
{
    struct descriptors lasting = *made;
    descriptor described = descriptor_of_graph(made, graph);
    descriptor config = plan_config(made, plan_engine(made, described, choice->algo_id), choice);

    if (!cache->kernels && !made->failed) {
        descriptor opened = kernel_cache_open(&lasting, described, stored);
        cache->kernels = descriptors_keep(&lasting, lasting.failed ? NULL : opened);
    }
    made->failed |= !cache->kernels;
    bool is_held = kernel_cache_holds(made, cache->kernels, config);
    descriptor plan = plan_build(made, config, cache->kernels);
    if (!made->failed) {
        trace_plan(key_line(&lookup->key), is_held ? PLAN_LOADED : PLAN_COMPILED, choice->algo_id,
                   false);
        /* The caller counts all the time that this takes as lost. */
        trace_gain(lookup, 1e3 * USUAL_COMPILE_MS);
    }
    return descriptors_keep(made, made->failed ? NULL : plan);
}

/* The daemon is asked for each size, since it withdraws a kernel that has gone wrong at one. */
descriptor shared_kernel_build(struct descriptors *made, const struct lookup *lookup,
                               const struct choice *choice)
{
    struct problem *problem = may_share(lookup) ? malloc(sizeof *problem) : NULL;
    struct lookup dynamic = *lookup;
    struct daemon_reply reply = {0};
    descriptor plan = NULL;

    if (!problem || !read_dynamic(lookup, problem, &dynamic.key)) {
        free(problem);
        return NULL;
    }
    dynamic.replacing.libraries = 0;
    dynamic.takes_library_choice = false;
    dynamic.max_candidates = MAX_CACHED_KERNELS;
    daemon_client_ask_speculatively(&dynamic, &reply);
    char *topology = topology_of(dynamic.key.canonical);
    const ProtobufCBinaryData *stored = find_verified(&problem->graph, choice, reply.entry);
    struct live_cache *cache = topology && stored ? take_cache(topology, choice->algo_id) : NULL;
    if (cache) {
        plan = build(made, lookup, &problem->graph, choice, cache, *stored);
        cache->is_in_use = false;
    } else if (!stored && layer_sizes_add(dynamic.key.canonical) == LAYER_SECOND_SIZE) {
        daemon_client_send_calls(&dynamic, 1);
    }
    daemon_client_free_reply(&reply);
    key_free(&dynamic.key);
    free(topology);
    free(problem);
    return plan;
}
