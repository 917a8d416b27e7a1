/* cuBLASLt's algos and their configurations. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "client/gpu/cublaslt.h"
#include "daemon/worker/family.h"

#define MAX_SUGGESTIONS 16
#define MAX_IDS 1024
#define MAX_CUSTOM_OPTION 16

/* What NVIDIA recommends for Hopper, and what PyTorch gives. */
#define RECOMMENDED_WORKSPACE (32 * MIB)
#define PYTORCH_WORKSPACE MIB

enum {
    TILE,
    STAGES,
    SPLIT_K,
    REDUCTION,
    SWIZZLE,
    CUSTOM,
    INNER_SHAPE,
    CLUSTER_SHAPE
};

static const struct setting {
    const char *name;
    cublasLtMatmulAlgoConfigAttributes_t attribute;
    size_t bytes;
} settings[] = {
    [TILE] = {"tile", CUBLASLT_ALGO_CONFIG_TILE_ID, 4},
    [STAGES] = {"stages", CUBLASLT_ALGO_CONFIG_STAGES_ID, 4},
    [SPLIT_K] = {"split_k", CUBLASLT_ALGO_CONFIG_SPLITK_NUM, 4},
    [REDUCTION] = {"reduction", CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, 4},
    [SWIZZLE] = {"swizzle", CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING, 4},
    [CUSTOM] = {"custom", CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, 4},
    [INNER_SHAPE] = {"inner_shape", CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID, 2},
    [CLUSTER_SHAPE] = {"cluster_shape", CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, 2},
};

struct source {
    struct listing *listing;
    const struct vendor *vendor;
    struct lt_matmul matmul;
    bool tf32;
    size_t added;
};

/* CUDA's hosts are little-endian, so a narrower setting is the start of an int32_t. */
static int32_t read_setting(const struct source *source, const cublasLtMatmulAlgo_t *algo,
                            const struct setting *setting)
{
    int32_t value = 0;
    size_t written;

    source->vendor->cublasLtMatmulAlgoConfigGetAttribute(algo, setting->attribute, &value,
                                                         setting->bytes, &written);
    return value;
}

static void change(const struct source *source, cublasLtMatmulAlgo_t *algo, int which,
                   int32_t value)
{
    source->vendor->cublasLtMatmulAlgoConfigSetAttribute(algo, settings[which].attribute, &value,
                                                         settings[which].bytes);
}

/* Returns how many bytes it wrote. */
static size_t read_capability(const struct source *source, const cublasLtMatmulAlgo_t *algo,
                              cublasLtMatmulAlgoCapAttributes_t name, void *value, size_t bytes)
{
    size_t written = 0;

    return source->vendor->cublasLtMatmulAlgoCapGetAttribute(algo, name, value, bytes, &written) ==
                   CUBLAS_STATUS_SUCCESS
               ? MIN(written, bytes)
               : 0;
}

static uint32_t notes_of(const struct source *source, const cublasLtMatmulAlgo_t *algo)
{
    const struct graph *graph = source->listing->graph;
    int32_t reduction = read_setting(source, algo, &settings[REDUCTION]);
    uint32_t notes = source->tf32 ? NOTE_TF32 : 0;
    uint64_t flags = 0;

    read_capability(source, algo, CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS, &flags, sizeof flags);
    if (flags & CUBLASLT_NUMERICAL_IMPL_FLAGS_TENSOR_OP_MASK)
        notes |= NOTE_TENSOR_CORE;
    if (reduction == CUBLASLT_REDUCTION_SCHEME_NONE)
        return notes;
    if (reduction != CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE &&
        dtypes[graph_output(graph)->dtype].bytes < dtypes[graph->operations[0].compute].bytes)
        notes |= NOTE_REDUCED_PRECISION;
    return notes | NOTE_SPLIT_K;
}

static void offer(struct source *source, const cublasLtMatmulAlgo_t *algo)
{
    static const struct setting id = {"id", CUBLASLT_ALGO_CONFIG_ID, 4};
    struct choice choice = {.algo_id = read_setting(source, algo, &id)};
    struct error ignored;

    if (!lt_check(source->listing->gpu, &source->matmul, algo, &choice.workspace_bytes, &ignored))
        return;
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        choice_set_knob(&choice, settings[i].name, read_setting(source, algo, &settings[i]));
    if (source->tf32)
        choice_set_knob(&choice, LT_TF32_KNOB, 1);
    choice_set_state(&choice, algo, sizeof *algo);
    choice.notes = notes_of(source, algo);
    listing_add(source->listing, &choice);
    source->added++;
}

static bool set_preferences(const struct source *source, cublasLtMatmulPreference_t preference,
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

    for (size_t i = 0; i < COUNT_OF(alignments); i++) {
        uint32_t bytes =
            (uint32_t)source->listing->graph->tensors[alignments[i].operand].alignment_bytes;
        if (!CUBLASLT_CALL(source->vendor, error, cublasLtMatmulPreferenceSetAttribute, preference,
                           alignments[i].name, &bytes, sizeof bytes))
            return false;
    }
    return CUBLASLT_CALL(source->vendor, error, cublasLtMatmulPreferenceSetAttribute, preference,
                         CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace_bytes,
                         sizeof workspace_bytes) &&
           CUBLASLT_CALL(source->vendor, error, cublasLtMatmulPreferenceSetAttribute, preference,
                         CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &reductions,
                         sizeof reductions);
}

static bool offer_heuristics(struct source *source, uint64_t workspace_bytes, uint32_t reductions,
                             struct error *error)
{
    const struct lt_matmul *m = &source->matmul;
    cublasLtMatmulHeuristicResult_t results[MAX_SUGGESTIONS];
    cublasLtMatmulPreference_t preference;
    int count = 0;

    if (!CUBLASLT_CALL(source->vendor, error, cublasLtMatmulPreferenceCreate, &preference))
        return false;
    bool ok = set_preferences(source, preference, workspace_bytes, reductions, error) &&
              CUBLASLT_CALL(source->vendor, error, cublasLtMatmulAlgoGetHeuristic,
                            source->listing->gpu->cublaslt, m->operation, m->a, m->b, m->c, m->c,
                            preference, MAX_SUGGESTIONS, results, &count);
    source->vendor->cublasLtMatmulPreferenceDestroy(preference);
    for (int i = 0; ok && i < count; i++)
        if (results[i].state == CUBLAS_STATUS_SUCCESS)
            offer(source, &results[i].algo);
    return ok || error->status == STATUS_UNSUPPORTED;
}

/* The heuristic gives a handful of algos for one preference, so it is asked for each that callers
 * are likely to have. */
static bool list_for_compute_type(struct source *source, struct error *error)
{
    const struct listing *listing = source->listing;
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

    source->matmul = (struct lt_matmul){0};
    bool ok = lt_describe(listing->gpu, listing->graph, source->tf32, &source->matmul, error);
    for (size_t i = 0; ok && i < COUNT_OF(preferences); i++)
        ok = offer_heuristics(source, preferences[i].workspace_bytes, preferences[i].reductions,
                              error);
    lt_free(listing->gpu, &source->matmul);
    return ok;
}

static bool list(struct listing *listing, struct error *error)
{
    struct source source = {.listing = listing, .vendor = &listing->gpu->vendor};
    enum dtype input = listing->graph->tensors[MATMUL_A].dtype;

    source.tf32 = listing->graph->operations[0].matmul.allow_tf32;
    if (source.tf32 && !list_for_compute_type(&source, error))
        return false;
    source.tf32 = false;
    if (!list_for_compute_type(&source, error))
        return false;
    return source.added > 0 ||
           fail(error, STATUS_UNSUPPORTED, "no algo supports these types, sizes and epilogue%s",
                dtypes[input].bytes == 1
                    ? "; 8-bit products want trans=tn and leading dimensions in multiples of 16"
                    : "");
}

static void offer_changed(struct source *source, cublasLtMatmulAlgo_t algo, int which,
                          int32_t value)
{
    change(source, &algo, which, value);
    offer(source, &algo);
}

static void vary_among(struct source *source, const cublasLtMatmulAlgo_t *algo, int which,
                       cublasLtMatmulAlgoCapAttributes_t capability)
{
    int32_t ids[MAX_IDS];
    size_t count = read_capability(source, algo, capability, ids, sizeof ids) / sizeof ids[0];

    for (size_t i = 0; i < count; i++)
        offer_changed(source, *algo, which, ids[i]);
}

static void vary_split(struct source *source, cublasLtMatmulAlgo_t algo)
{
    static const int32_t splits[] = {1, 2, 3, 4, 6, 8, 12, 16, 32};

    for (size_t i = 0; i < COUNT_OF(splits); i++) {
        change(source, &algo, SPLIT_K, splits[i]);
        if (splits[i] == 1)
            offer_changed(source, algo, REDUCTION, CUBLASLT_REDUCTION_SCHEME_NONE);
        for (int32_t scheme = 1; splits[i] > 1 && scheme <= CUBLASLT_REDUCTION_SCHEME_MASK;
             scheme *= 2)
            offer_changed(source, algo, REDUCTION, scheme);
    }
}

static void vary(struct source *source, const cublasLtMatmulAlgo_t *algo)
{
    int32_t last_option = 0;
    int32_t swizzles = 0;

    read_capability(source, algo, CUBLASLT_ALGO_CAP_CUSTOM_OPTION_MAX, &last_option,
                    sizeof last_option);
    read_capability(source, algo, CUBLASLT_ALGO_CAP_CTA_SWIZZLING_SUPPORT, &swizzles,
                    sizeof swizzles);
    for (int32_t option = 0; option <= MIN(last_option, MAX_CUSTOM_OPTION); option++)
        offer_changed(source, *algo, CUSTOM, option);
    for (int32_t swizzle = 0; swizzle <= MIN(swizzles, 1); swizzle++)
        offer_changed(source, *algo, SWIZZLE, swizzle);
    vary_split(source, *algo);
    if (read_setting(source, algo, &settings[CLUSTER_SHAPE]) != CUBLASLT_CLUSTER_SHAPE_AUTO)
        for (int32_t shape = CUBLASLT_CLUSTER_SHAPE_1x1x1; shape < CUBLASLT_CLUSTER_SHAPE_END;
             shape++)
            offer_changed(source, *algo, CLUSTER_SHAPE, shape);
    vary_among(source, algo, STAGES, CUBLASLT_ALGO_CAP_STAGES_IDS);
    vary_among(source, algo, TILE, CUBLASLT_ALGO_CAP_TILE_IDS);
}

static void neighbours(struct listing *listing, const struct choice *choice)
{
    struct source source = {.listing = listing, .vendor = &listing->gpu->vendor};
    struct error ignored;

    source.tf32 = choice_knob(choice, LT_TF32_KNOB, 0);
    if (lt_describe(listing->gpu, listing->graph, source.tf32, &source.matmul, &ignored))
        vary(&source, (const cublasLtMatmulAlgo_t *)choice->state);
    lt_free(listing->gpu, &source.matmul);
}

static void name(const struct graph *graph, const struct choice *choice, struct text *text)
{
    (void)graph;
    text_add(text, "cublaslt_algo_%" PRId64, choice->algo_id);
}

const struct family cublaslt_family = {
    .backend = &cublaslt_backend,
    .classes = CLASS_MATMUL,
    .needs_gpu = true,
    .quick_count = 16,
    .list = list,
    .neighbours = neighbours,
    .name = name,
};
