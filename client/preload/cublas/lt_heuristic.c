/* This is the hook of cublasLtMatmulAlgoGetHeuristic(), for cuBLASLt 12 and 13. It answers with the
 * stored algos and then the library's own, without what is banned. The variant that takes a stream
 * is left to the library, since a stream may have only some of the GPU's multiprocessors.
 *
 * Frameworks call it before every product, on any thread. So a table in the process holds what has
 * been decided for each query, the misses too, and drops the oldest when it is full. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, bytes, hash) ((hash) = lt_query_hash(key, 0))
#include <uthash.h>

#include "client/gpu/families/cublaslt/cublaslt.h"
#include "client/gpu/families/cublaslt/cublaslt_settings.h"
#include "client/preload/core/decision.h"
#include "client/preload/core/host_gpu.h"
#include "client/preload/core/mutexes.h"
#include "client/preload/core/settings.h"
#include "client/preload/core/trace.h"
#include "client/preload/cublas/products.h"
#include "proto/result/candidate.h"

#define MAX_TABLE_ITEMS 8192
#define ASKED_CANDIDATES 8 /* as many as cuBLASLt suggests at most on Hopper */
#define MAX_RESULTS 128

CUBLASLT_HOOKS(HOOK_EXPORT)
LT_STREAM_HOOKS(HOOK_EXPORT)

typedef cublasLtMatmulHeuristicResult_t result;

/* This is what one call gets. `items` is the caller's own array. */
struct results {
    enum decision_action action;
    int count;
    int capacity;
    result *items;
};

struct table_item {
    struct lt_query query;
    UT_hash_handle hh;
    enum decision_action action;
    int count;
    result items[];
};

static struct table_item *table; /* under MUTEX_MATMULS, oldest first */

/* Copies the query's results from the table. Returns false if it has none. */
static bool table_find(const struct lt_query *query, struct results *results)
{
    const struct table_item *found;

    mutexes_lock(MUTEX_MATMULS);
    HASH_FIND(hh, table, query, sizeof *query, found);
    if (found) {
        results->action = found->action;
        results->count = found->count;
        memcpy(results->items, found->items, (size_t)found->count * sizeof(result));
    }
    mutexes_unlock(MUTEX_MATMULS);
    return found;
}

static void table_add(const struct lt_query *query, const struct results *results)
{
    size_t bytes = (size_t)results->count * sizeof(result);
    struct table_item *item = malloc(sizeof *item + bytes);
    struct table_item *oldest = NULL;

    if (!item)
        return;
    *item = (struct table_item){*query, .action = results->action, .count = results->count};
    memcpy(item->items, results->items, bytes);
    mutexes_lock(MUTEX_MATMULS);
    HASH_ADD(hh, table, query, sizeof *query, item);
    if (!item->hh.tbl) {
        oldest = item;
    } else if (HASH_COUNT(table) > MAX_TABLE_ITEMS) {
        oldest = table;
        HASH_DEL(table, oldest);
    }
    mutexes_unlock(MUTEX_MATMULS);
    free(oldest);
}

static Pretune__Constraints constraints_of(const struct lt_query *query)
{
    Pretune__Constraints constraints = PRETUNE__CONSTRAINTS__INIT;

    constraints.libraries = PRETUNE__LIBRARY__CUBLASLT;
    constraints.has_workspace_limit = true;
    constraints.workspace_limit_bytes = (uint64_t)query->workspace_bytes;
    /* cuBLAS promises the same bits from run to run. */
    constraints.excluded_notes = NOTE_NONDETERMINISTIC;
    if (!(query->reductions & CUBLASLT_REDUCTION_SCHEME_MASK))
        constraints.excluded_notes |= NOTE_SPLIT_K;
    if (!(query->reductions &
          (CUBLASLT_REDUCTION_SCHEME_INPLACE | CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE)))
        constraints.excluded_notes |= NOTE_REDUCED_PRECISION;
    return constraints;
}

/* Says whether the choice suits the call, and if so fills in `checked`. cuBLASLt's own check does
 * not see the preference, so the reduction scheme and the workspace are checked here. */
static bool check(const struct vendor *vendor, const struct lt_arguments *a,
                  const struct lt_query *query, const struct choice *choice, result *checked)
{
    const cublasLtMatmulAlgo_t *algo = (const cublasLtMatmulAlgo_t *)choice->state;

    if (choice->state_bytes != sizeof *algo ||
        (choice_knob(choice, "reduction", 0) & ~query->reductions) ||
        vendor->cublasLtMatmulAlgoCheck(a->handle, a->operation, a->layouts[0], a->layouts[1],
                                        a->layouts[2], a->layouts[3], algo,
                                        checked) != CUBLAS_STATUS_SUCCESS)
        return false;
    checked->algo = *algo;
    checked->state = CUBLAS_STATUS_SUCCESS;
    return checked->workspaceSize <= (uint64_t)query->workspace_bytes;
}

static const Pretune__Candidate *ban_of(const struct vendor *vendor, const struct bans *bans,
                                        const result *suggested)
{
    struct choice choice = lt_read_choice(vendor, &suggested->algo);
    const Pretune__Candidate *ban = bans_find(bans, cublaslt_family.name, &choice);

    choice_set_knob(&choice, LT_TF32_KNOB, 1);
    return ban ? ban : bans_find(bans, cublaslt_family.name, &choice);
}

/* This is the library's own list. The first suggestion that is not banned takes the place of each
 * that is, since the caller may hold a position in it. */
struct suggestions {
    const Pretune__Candidate *ban; /* the ban of the first that is banned, or NULL */
    int count;
    result items[MAX_RESULTS];
};

static void suggest(const struct vendor *vendor, const struct lt_arguments *a,
                    const struct bans *bans, int capacity, struct suggestions *list)
{
    bool is_banned[MAX_RESULTS];
    int first = -1;

    list->ban = NULL;
    if (vendor->cublasLtMatmulAlgoGetHeuristic(a->handle, a->operation, a->layouts[0],
                                               a->layouts[1], a->layouts[2], a->layouts[3],
                                               a->preference, MAX(capacity, ASKED_CANDIDATES),
                                               list->items, &list->count) != CUBLAS_STATUS_SUCCESS)
        list->count = 0;
    for (int i = 0; i < list->count; i++) {
        const Pretune__Candidate *ban = ban_of(vendor, bans, &list->items[i]);
        is_banned[i] = ban;
        list->ban = list->ban ? list->ban : ban;
        first = first < 0 && !ban ? i : first;
    }
    if (first < 0)
        list->count = 0;
    for (int i = 0; i < list->count; i++)
        if (is_banned[i])
            list->items[i] = list->items[first];
}

/* The stored algos come first. The rest of the room goes to the library's, so that the caller never
 * gets fewer than without pretune. */
static void fill(const struct lookup *lookup, const struct decision *decision,
                 const struct lt_arguments *a, const struct lt_query *query,
                 struct results *results)
{
    const struct vendor *vendor = &lookup->library->vendor;
    bool is_served = decision->action == DECISION_SERVE;
    struct suggestions list = {0};

    for (size_t i = 0;
         is_served && i < decision->candidates.count && results->count < results->capacity; i++)
        results->count += check(vendor, a, query, &decision->candidates.items[i].choice,
                                &results->items[results->count]);
    if (results->count > 0)
        products_note_offer();
    else if (is_served)
        trace_step_aside(lookup->key.canonical, REASON_UNUSABLE,
                         "cuBLASLt refuses the stored algos");
    if (results->count > 0 ? results->count < results->capacity : decision->bans.count > 0)
        suggest(vendor, a, &decision->bans, results->capacity, &list);
    if (results->count == 0 && !list.ban)
        return;
    for (int i = 0; i < list.count && results->count < results->capacity; i++)
        results->items[results->count++] = list.items[i];
    if (results->count == 0)
        trace_all_banned(lookup->key.canonical, list.ban);
    results->action = results->count > 0 ? DECISION_SERVE : DECISION_FAIL;
}

/* Decides about a query that is not in the table. */
static void look_up(const struct host_library *library, const struct lt_arguments *arguments,
                    const struct lt_query *query, struct results *results)
{
    struct lookup lookup = {.library = library,
                            .family = cublaslt_family.name,
                            .constraints = constraints_of(query),
                            .max_candidates = ASKED_CANDIDATES,
                            .framework = {.deterministic = query->deterministic},
                            .asks_for_all = query->capacity > ASKED_CANDIDATES};
    struct problem_text line;
    struct decision decision;
    struct error error;

    if (!lt_query_line(query, &line, &error)) {
        trace_step_aside(NULL, REASON_NOT_CAPTURED, error.message);
        return;
    }
    if (lookup.constraints.excluded_notes & NOTE_SPLIT_K)
        products_forbid_splits();
    decision_make(&lookup, line.text, NULL, NULL, &decision);
    if (decision.action == DECISION_FAIL)
        results->action = DECISION_FAIL;
    else
        fill(&lookup, &decision, arguments, query, results);
    decision_free(&decision);
    key_free(&lookup.key);
}

/* Returns NULL if the preload leaves the call alone. A bad argument is for the library to refuse.
 */
static const struct host_library *library_for(enum hook hook, const struct lt_arguments *a)
{
    bool is_sound = a->operation && a->layouts[0] && a->layouts[1] && a->layouts[2] &&
                    a->layouts[3] && a->preference;

    return is_sound && !settings_disable_all() ? host_library_behind(hook) : NULL;
}

static void find_or_look_up(const struct host_library *library, const struct lt_arguments *a,
                            struct lt_query *query, struct results *results)
{
    query->ordinal = host_gpu_ordinal();
    query->deterministic = framework_is_deterministic();
    query->capacity = results->capacity;
    if (!table_find(query, results)) {
        look_up(library, a, query, results);
        table_add(query, results);
    }
}

static cublasStatus_t get_heuristic(enum hook hook, const struct lt_arguments *a, int capacity,
                                    result *items, int *count)
{
    __typeof__(hook_cublaslt_13) *real = (__typeof__(real))hooks_real(hook);
    const struct host_library *library =
        capacity > 0 && items && count ? library_for(hook, a) : NULL;
    struct results results = {DECISION_STEP_ASIDE, 0, MIN(capacity, MAX_RESULTS), items};
    struct lt_query query;

    if (library) {
        lt_query_read(hook, &library->vendor, a, &query);
        find_or_look_up(library, a, &query, &results);
    }
    if (results.action == DECISION_STEP_ASIDE)
        return real(a->handle, a->operation, a->layouts[0], a->layouts[1], a->layouts[2],
                    a->layouts[3], a->preference, capacity, items, count);
    *count = results.count;
    for (int i = results.count; i < capacity; i++)
        items[i] = (result){.state = CUBLAS_STATUS_NOT_INITIALIZED};
    return results.action == DECISION_SERVE ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INTERNAL_ERROR;
}

#define DEFINE(hook, function, library)                                                 \
    cublasStatus_t hook_##hook(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, \
                               cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,      \
                               cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,      \
                               cublasLtMatmulPreference_t preference, int capacity,     \
                               cublasLtMatmulHeuristicResult_t results[], int *count)   \
    {                                                                                   \
        struct lt_arguments arguments = {handle, operation, {a, b, c, d}, preference};  \
        return get_heuristic(HOOK_##hook, &arguments, capacity, results, count);        \
    }
CUBLASLT_HOOKS(DEFINE)

/* Counts the call as one with a setting that no problem has. Its preference still says what the
 * program allows a replacement of its products. */
static void note_query_for_stream(const struct lt_arguments *a)
{
    const struct host_library *library = library_for(HOOK_cublaslt_13, a);
    result none;
    struct results results = {DECISION_STEP_ASIDE, .items = &none};
    struct lt_query query;

    if (!library)
        return;
    lt_query_read(HOOK_cublaslt_13, &library->vendor, a, &query);
    if (constraints_of(&query).excluded_notes & NOTE_SPLIT_K)
        products_forbid_splits();
    query.has_other_settings = true;
    find_or_look_up(library, a, &query, &results);
}

cublasStatus_t hook_cublaslt_for_stream_13(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                           cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                           cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                           cublasLtMatmulPreference_t preference, int capacity,
                                           result results[], int *count, cudaStream_t stream)
{
    if (!REAL(cublaslt_for_stream_13))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    note_query_for_stream(&(struct lt_arguments){handle, operation, {a, b, c, d}, preference});
    return REAL(cublaslt_for_stream_13)(handle, operation, a, b, c, d, preference, capacity,
                                        results, count, stream);
}
