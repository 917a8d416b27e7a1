/* The hook of cuBLASLt's heuristic. Frameworks call it before every product, so a table in the
 * process holds what has been decided, the misses too. */
#include <stdlib.h>
#include <sys/param.h>

#define XXH_INLINE_ALL
#include <xxhash.h>
#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, bytes, hash) ((hash) = (unsigned)XXH3_64bits(key, bytes))
#include <uthash.h>

#include "client/preload/journal.h"
#include "client/preload/lt_query.h"
#include "client/preload/question.h"
#include "client/preload/state.h"
#include "proto/candidate.h"

#define MAX_REMEMBERED 8192
#define MAX_RESULTS 4
#define ASKED_CANDIDATES 8

CUBLASLT_HOOKS(HOOK_EXPORT)

struct decision {
    enum verdict verdict;
    int count;
    cublasLtMatmulHeuristicResult_t results[MAX_RESULTS];
};

struct remembered {
    struct lt_query query;
    struct decision decision;
    UT_hash_handle hh;
};

static struct remembered *table; /* oldest first */

static bool recall(const struct lt_query *query, struct decision *decision)
{
    const struct remembered *found;

    state_lock(LOCK_MATMULS);
    HASH_FIND(hh, table, query, sizeof *query, found);
    if (found)
        *decision = found->decision;
    state_unlock(LOCK_MATMULS);
    return found;
}

static void remember(const struct lt_query *query, const struct decision *decision)
{
    struct remembered *item = malloc(sizeof *item);
    struct remembered *oldest = NULL;

    if (!item)
        return;
    *item = (struct remembered){.query = *query, .decision = *decision};
    state_lock(LOCK_MATMULS);
    HASH_ADD(hh, table, query, sizeof *query, item);
    if (!item->hh.tbl) {
        oldest = item;
    } else if (HASH_COUNT(table) > MAX_REMEMBERED) {
        oldest = table;
        HASH_DEL(table, oldest);
    }
    state_unlock(LOCK_MATMULS);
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
                  const struct lt_query *query, const struct choice *choice,
                  cublasLtMatmulHeuristicResult_t *result)
{
    const cublasLtMatmulAlgo_t *algo = (const cublasLtMatmulAlgo_t *)choice->state;

    if (choice->state_bytes != sizeof *algo ||
        (choice_knob(choice, "reduction", 0) & ~query->reductions) ||
        vendor->cublasLtMatmulAlgoCheck(a->handle, a->operation, a->layouts[0], a->layouts[1],
                                        a->layouts[2], a->layouts[3], algo,
                                        result) != CUBLAS_STATUS_SUCCESS)
        return false;
    result->algo = *algo;
    result->state = CUBLAS_STATUS_SUCCESS;
    return result->workspaceSize <= (uint64_t)query->workspace_bytes;
}

static void decide_anew(const struct host_library *library, const struct lt_arguments *arguments,
                        const struct lt_query *query, struct decision *decision)
{
    struct question question = {.library = library,
                                .constraints = constraints_of(query),
                                .max_candidates = ASKED_CANDIDATES};
    struct problem_text line;
    struct picks picks;
    struct error error;

    *decision = (struct decision){.verdict = VERDICT_STEP_ASIDE};
    if (!lt_query_line(query, &line, &error)) {
        journal_step_aside(NULL, REASON_NOT_CAPTURED, error.message);
        return;
    }
    decision->verdict = decide(&question, line.text, NULL, &picks);
    for (size_t i = 0; i < picks.count && decision->count < MAX_RESULTS; i++)
        decision->count += check(&library->vendor, arguments, query, &picks.items[i].choice,
                                 &decision->results[decision->count]);
    if (decision->verdict == VERDICT_SERVE && decision->count == 0) {
        journal_step_aside(question.key.canonical, REASON_UNUSABLE,
                           "cuBLASLt refuses the stored algos");
        decision->verdict = VERDICT_STEP_ASIDE;
    }
    picks_free(&picks);
    key_free(&question.key);
}

static cublasStatus_t get_heuristic(enum hook hook, const struct lt_arguments *a, int capacity,
                                    cublasLtMatmulHeuristicResult_t *results, int *count)
{
    __typeof__(hook_cublaslt_13) *real = (__typeof__(real))hooks_real(hook);
    bool is_sound = a->operation && a->layouts[0] && a->layouts[1] && a->layouts[2] &&
                    a->layouts[3] && a->preference && capacity > 0 && results && count;
    const struct host_library *library =
        is_sound && !state_disables_all() ? host_cublaslt(hook) : NULL;
    struct decision decision;
    struct lt_query query;

    if (library) {
        lt_query_read(&library->vendor, a, &query);
        query.library = hook;
        query.ordinal = host_ordinal();
        if (!recall(&query, &decision)) {
            decide_anew(library, a, &query, &decision);
            remember(&query, &decision);
        }
    }
    if (!library || decision.verdict == VERDICT_STEP_ASIDE)
        return real(a->handle, a->operation, a->layouts[0], a->layouts[1], a->layouts[2],
                    a->layouts[3], a->preference, capacity, results, count);
    *count = MIN(decision.count, capacity);
    for (int i = 0; i < capacity; i++)
        results[i] =
            i < *count ? decision.results[i]
                       : (cublasLtMatmulHeuristicResult_t){.state = CUBLAS_STATUS_NOT_INITIALIZED};
    return decision.verdict == VERDICT_SERVE ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INTERNAL_ERROR;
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
