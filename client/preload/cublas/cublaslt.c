/* The hook of cuBLASLt's heuristic. Frameworks call it before every product, so a table in the
 * process holds what has been decided, the misses too. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define XXH_INLINE_ALL
#include <xxhash.h>
#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, bytes, hash) ((hash) = (unsigned)XXH3_64bits(key, bytes))
#include <uthash.h>

#include "client/gpu/families/cublaslt/cublaslt.h"
#include "client/gpu/families/cublaslt/cublaslt_settings.h"
#include "client/preload/core/call_counts.h"
#include "client/preload/core/lookup.h"
#include "client/preload/core/settings.h"
#include "client/preload/core/trace.h"
#include "client/preload/cublas/lt_query.h"
#include "proto/result/candidate.h"

#define MAX_REMEMBERED 8192
#define ASKED_CANDIDATES 8 /* as many as cuBLASLt suggests at most on Hopper */
#define MAX_RESULTS 128

CUBLASLT_HOOKS(HOOK_EXPORT)

typedef cublasLtMatmulHeuristicResult_t result;

/* What one call gets, in the caller's own array. */
struct results {
    enum verdict verdict;
    int count;
    int capacity;
    result *items;
};

struct remembered {
    struct lt_query query;
    struct call_counts *usage;
    UT_hash_handle hh;
    enum verdict verdict;
    int count;
    result items[];
};

static struct remembered *table; /* oldest first */

static bool recall(const struct lt_query *query, struct results *results)
{
    const struct remembered *found;

    state_lock(LOCK_MATMULS);
    HASH_FIND(hh, table, query, sizeof *query, found);
    if (found) {
        results->verdict = found->verdict;
        results->count = found->count;
        memcpy(results->items, found->items, (size_t)found->count * sizeof(result));
    }
    struct call_counts *to_tell = found ? call_counts_count(found->usage) : NULL;
    state_unlock(LOCK_MATMULS);
    call_counts_tell(to_tell);
    return found;
}

/* Takes the usage. */
static void remember(const struct lt_query *query, const struct results *results,
                     struct call_counts *usage)
{
    size_t bytes = (size_t)results->count * sizeof(result);
    struct remembered *item = malloc(sizeof *item + bytes);
    struct remembered *oldest = NULL;

    if (!item) {
        call_counts_free(usage);
        return;
    }
    *item =
        (struct remembered){*query, usage, .verdict = results->verdict, .count = results->count};
    memcpy(item->items, results->items, bytes);
    state_lock(LOCK_MATMULS);
    HASH_ADD(hh, table, query, sizeof *query, item);
    if (!item->hh.tbl) {
        oldest = item;
    } else if (HASH_COUNT(table) > MAX_REMEMBERED) {
        oldest = table;
        HASH_DEL(table, oldest);
    }
    state_unlock(LOCK_MATMULS);
    if (oldest)
        call_counts_free(oldest->usage);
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

/* cuBLASLt's check does not see the preference. */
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

/* The library's own list. The first suggestion that is not banned takes the place of each that is,
 * since the caller may hold a position in it. */
struct suggestions {
    const Pretune__Candidate *ban; /* the first that held for any */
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
static void fill(const struct question *question, const struct decision *decision,
                 const struct lt_arguments *a, const struct lt_query *query,
                 struct results *results)
{
    const struct vendor *vendor = &question->library->vendor;
    bool is_served = decision->verdict == VERDICT_SERVE;
    struct suggestions list = {0};

    for (size_t i = 0; is_served && i < decision->picks.count && results->count < results->capacity;
         i++)
        results->count += check(vendor, a, query, &decision->picks.items[i].choice,
                                &results->items[results->count]);
    if (is_served && results->count == 0)
        trace_step_aside(question->key.canonical, REASON_UNUSABLE,
                         "cuBLASLt refuses the stored algos");
    if (results->count > 0 ? results->count < results->capacity : decision->bans.count > 0)
        suggest(vendor, a, &decision->bans, results->capacity, &list);
    if (results->count == 0 && !list.ban)
        return;
    for (int i = 0; i < list.count && results->count < results->capacity; i++)
        results->items[results->count++] = list.items[i];
    if (results->count == 0)
        trace_all_banned(question->key.canonical, list.ban);
    results->verdict = results->count > 0 ? VERDICT_SERVE : VERDICT_FAIL;
}

/* Returns the problem's usage, or NULL. */
static struct call_counts *decide_anew(const struct host_library *library,
                                       const struct lt_arguments *arguments,
                                       const struct lt_query *query, struct results *results)
{
    struct question question = {.library = library,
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
        return NULL;
    }
    decide(&question, line.text, NULL, NULL, &decision);
    if (decision.verdict == VERDICT_FAIL)
        results->verdict = VERDICT_FAIL;
    else
        fill(&question, &decision, arguments, query, results);
    struct call_counts *usage = call_counts_new(&question, &decision);
    call_counts_count_call(usage);
    decision_free(&decision);
    key_free(&question.key);
    return usage;
}

static cublasStatus_t get_heuristic(enum hook hook, const struct lt_arguments *a, int capacity,
                                    result *items, int *count)
{
    __typeof__(hook_cublaslt_13) *real = (__typeof__(real))hooks_real(hook);
    bool is_sound = a->operation && a->layouts[0] && a->layouts[1] && a->layouts[2] &&
                    a->layouts[3] && a->preference && capacity > 0 && items && count;
    const struct host_library *library =
        is_sound && !state_disables_all() ? host_cublaslt(hook) : NULL;
    struct results results = {VERDICT_STEP_ASIDE, 0, MIN(capacity, MAX_RESULTS), items};
    struct lt_query query;

    if (library) {
        lt_query_read(hook, &library->vendor, a, &query);
        query.ordinal = host_ordinal();
        query.deterministic = framework_is_deterministic();
        query.capacity = results.capacity;
        if (!recall(&query, &results))
            remember(&query, &results, decide_anew(library, a, &query, &results));
    }
    if (results.verdict == VERDICT_STEP_ASIDE)
        return real(a->handle, a->operation, a->layouts[0], a->layouts[1], a->layouts[2],
                    a->layouts[3], a->preference, capacity, items, count);
    *count = results.count;
    for (int i = results.count; i < capacity; i++)
        items[i] = (result){.state = CUBLAS_STATUS_NOT_INITIALIZED};
    return results.verdict == VERDICT_SERVE ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INTERNAL_ERROR;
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
