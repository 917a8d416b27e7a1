/* This lister has cuBLASLt's algos for a matrix product: first what its heuristic suggests, and
 * in an exhaustive search all the others. */
#include <inttypes.h>

#include "daemon/worker/families/cublaslt_algo.h"
#include "daemon/worker/trials/trial.h"

#define MAX_SUGGESTIONS 16
#define MAX_ALGOS 256

/* What NVIDIA recommends for Hopper, and what PyTorch gives. */
#define RECOMMENDED_WORKSPACE (32 * MIB)
#define PYTORCH_WORKSPACE MIB

static bool allows_tf32(const struct listing *listing)
{
    return listing->graph->operations[0].matmul.allow_tf32;
}

static bool open_source(struct listing *listing, struct error *error)
{
    struct lt_source *source = listing->state;

    return lt_describe(listing->gpu, listing->graph, false, &source->matmul[false], error) &&
           (!allows_tf32(listing) ||
            lt_describe(listing->gpu, listing->graph, true, &source->matmul[true], error));
}

static void close_source(struct listing *listing)
{
    struct lt_source *source = listing->state;

    for (size_t i = 0; i < COUNT_OF(source->matmul); i++)
        lt_free(listing->gpu, &source->matmul[i]);
}

static bool set_preferences(const struct listing *listing, cublasLtMatmulPreference_t preference,
                            uint64_t workspace_bytes, uint32_t reductions, struct error *error)
{
    static const struct {
        cublasLtMatmulPreferenceAttributes_t name;
        int operand;
    } alignments[] = {
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, MATMUL_A},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, MATMUL_B},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, MATMUL_C},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, MATMUL_C},
    };
    const struct vendor *vendor = &listing->gpu->vendor;

    for (size_t i = 0; i < COUNT_OF(alignments); i++) {
        uint32_t bytes = (uint32_t)listing->graph->tensors[alignments[i].operand].alignment_bytes;
        if (!CUBLASLT_CALL(vendor, error, cublasLtMatmulPreferenceSetAttribute, preference,
                           alignments[i].name, &bytes, sizeof bytes))
            return false;
    }
    return CUBLASLT_CALL(vendor, error, cublasLtMatmulPreferenceSetAttribute, preference,
                         CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace_bytes,
                         sizeof workspace_bytes) &&
           CUBLASLT_CALL(vendor, error, cublasLtMatmulPreferenceSetAttribute, preference,
                         CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &reductions,
                         sizeof reductions);
}

static bool add_heuristics(struct listing *listing, bool tf32, uint64_t workspace_bytes,
                           uint32_t reductions, struct error *error)
{
    const struct lt_matmul *m = &((struct lt_source *)listing->state)->matmul[tf32];
    const struct vendor *vendor = &listing->gpu->vendor;
    cublasLtMatmulHeuristicResult_t results[MAX_SUGGESTIONS];
    cublasLtMatmulPreference_t preference;
    struct choice choice;
    struct error ignored;
    int count = 0;

    if (!CUBLASLT_CALL(vendor, error, cublasLtMatmulPreferenceCreate, &preference))
        return false;
    bool ok = set_preferences(listing, preference, workspace_bytes, reductions, error) &&
              CUBLASLT_CALL(vendor, error, cublasLtMatmulAlgoGetHeuristic, listing->gpu->cublaslt,
                            m->operation, m->a, m->b, m->c, m->c, preference, MAX_SUGGESTIONS,
                            results, &count);
    vendor->cublasLtMatmulPreferenceDestroy(preference);
    for (int i = 0; ok && i < count; i++)
        if (results[i].state == CUBLAS_STATUS_SUCCESS &&
            lt_algo_read(listing, &results[i].algo, tf32, &choice, &ignored))
            listing_add(listing, &choice);
    return ok || error->status == STATUS_UNSUPPORTED;
}

/* The heuristic gives a handful of algos for one preference, so it is asked for each that callers
 * are likely to have. */
static bool add_suggestions(struct listing *listing, bool tf32, struct error *error)
{
    const struct {
        uint64_t workspace_bytes;
        uint32_t reductions;
    } preferences[] = {
        {RECOMMENDED_WORKSPACE, CUBLASLT_REDUCTION_SCHEME_MASK},
        {listing->workspace_cap_bytes, CUBLASLT_REDUCTION_SCHEME_MASK},
        {PYTORCH_WORKSPACE, CUBLASLT_REDUCTION_SCHEME_MASK},
        {RECOMMENDED_WORKSPACE, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
        {0, CUBLASLT_REDUCTION_SCHEME_NONE},
    };

    for (size_t i = 0; i < COUNT_OF(preferences); i++)
        if (!add_heuristics(listing, tf32, preferences[i].workspace_bytes,
                            preferences[i].reductions, error))
            return false;
    return true;
}

static bool is_listed(const struct listing *listing, int id, bool tf32)
{
    for (size_t i = 0; i < listing->trials->count; i++) {
        const struct trial *trial = listing->trials->items[i];
        if (trial->lister == listing->lister && trial->choice.algo_id == id &&
            choice_knob(&trial->choice, LT_TF32_KNOB, 0) == tf32)
            return true;
    }
    return false;
}

static void add_other_algos(struct listing *listing, bool tf32)
{
    int ids[MAX_ALGOS];
    size_t count = lt_algo_ids(listing, tf32, ids, MAX_ALGOS);
    struct choice choice;

    for (size_t i = 0; i < count; i++)
        if (!is_listed(listing, ids[i], tf32) && lt_algo_find(listing, ids[i], tf32, &choice))
            listing_add(listing, &choice);
}

static bool list(struct listing *listing, struct error *error)
{
    enum dtype input = listing->graph->tensors[MATMUL_A].dtype;
    size_t before = listing->trials->count;

    for (int tf32 = allows_tf32(listing); tf32 >= 0; tf32--)
        if (!add_suggestions(listing, tf32, error))
            return false;
    for (int tf32 = allows_tf32(listing); listing->exhaustive && tf32 >= 0; tf32--)
        add_other_algos(listing, tf32);
    return listing->trials->count > before ||
           fail(error, STATUS_UNSUPPORTED, "no algo supports these types, sizes and epilogue%s",
                dtypes[input].bytes == 1
                    ? "; 8-bit products want trans=tn and leading dimensions in multiples of 16"
                    : "");
}

static void name(const struct graph *graph, const struct choice *choice, struct text *text)
{
    (void)graph;
    text_add(text, "cublaslt_algo_%" PRId64, choice->algo_id);
}

const struct lister cublaslt_lister = {
    .backend = &cublaslt_backend,
    .needs_gpu = true,
    .quick_count = 16,
    .state_bytes = sizeof(struct lt_source),
    .open = open_source,
    .close = close_source,
    .list = list,
    .ranges = lt_algo_ranges,
    .configure = lt_algo_configure,
    .name = name,
};
