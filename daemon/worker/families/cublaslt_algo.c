#include "daemon/worker/families/cublaslt_algo.h"

#include <string.h>
#include <sys/param.h>

#include "client/gpu/families/cublaslt/cublaslt_settings.h"
#include "daemon/worker/families/cublaslt_flags.h"

#define MAX_IDS 1024
#define MAX_SPLIT 1024

static void change(const struct listing *listing, cublasLtMatmulAlgo_t *algo, size_t which,
                   int32_t value)
{
    listing->gpu->vendor.cublasLtMatmulAlgoConfigSetAttribute(algo, lt_settings[which].attribute,
                                                              &value, lt_settings[which].bytes);
}

/* Returns how many bytes it wrote. */
static size_t read_capability(const struct listing *listing, const cublasLtMatmulAlgo_t *algo,
                              cublasLtMatmulAlgoCapAttributes_t name, void *value, size_t bytes)
{
    size_t written = 0;
    cublasStatus_t status =
        listing->gpu->vendor.cublasLtMatmulAlgoCapGetAttribute(algo, name, value, bytes, &written);

    return status == CUBLAS_STATUS_SUCCESS ? MIN(written, bytes) : 0;
}

static int32_t read_number(const struct listing *listing, const cublasLtMatmulAlgo_t *algo,
                           cublasLtMatmulAlgoCapAttributes_t name)
{
    int32_t value = 0;

    read_capability(listing, algo, name, &value, sizeof value);
    return value;
}

struct ids {
    size_t count;
    int32_t items[MAX_IDS];
};

/* An algo with none takes 0, which is "undefined". */
static void read_ids(const struct listing *listing, const cublasLtMatmulAlgo_t *algo,
                     cublasLtMatmulAlgoCapAttributes_t name, struct ids *ids)
{
    ids->items[0] = 0;
    size_t bytes = read_capability(listing, algo, name, ids->items, sizeof ids->items);
    ids->count = MAX(bytes / sizeof ids->items[0], 1);
}

static uint32_t notes_of(const struct listing *listing, const cublasLtMatmulAlgo_t *algo,
                         uint64_t flags)
{
    const struct graph *graph = listing->graph;
    int32_t reduction = lt_read_setting(&listing->gpu->vendor, algo, LT_REDUCTION);
    uint32_t notes = 0;

    if (flags & CUBLASLT_NUMERICAL_IMPL_FLAGS_TENSOR_OP_MASK)
        notes |= NOTE_TENSOR_CORE;
    if (reduction == CUBLASLT_REDUCTION_SCHEME_NONE)
        return notes;
    if (reduction != CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE &&
        dtypes[graph_output(graph)->dtype].bytes < dtypes[graph->operations[0].compute].bytes)
        notes |= NOTE_REDUCED_PRECISION;
    return notes | NOTE_SPLIT_K;
}

bool lt_algo_read(const struct listing *listing, const cublasLtMatmulAlgo_t *algo, bool tf32,
                  struct choice *choice, struct error *error)
{
    const struct lt_source *source = listing->state;
    uint64_t workspace_bytes;
    uint64_t flags = 0;

    if (!lt_check(listing->gpu, &source->matmul[tf32], algo, &workspace_bytes, error))
        return false;
    read_capability(listing, algo, CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS, &flags, sizeof flags);
    if (!lt_flags_check(listing->graph, tf32, flags, error))
        return false;
    *choice = lt_read_choice(&listing->gpu->vendor, algo);
    choice->notes = notes_of(listing, algo, flags) | (tf32 ? NOTE_TF32 : 0);
    choice->workspace_bytes = workspace_bytes;
    if (tf32)
        choice_set_knob(choice, LT_TF32_KNOB, 1);
    return choice_set_state(choice, algo, sizeof *algo);
}

/* The arguments that cuBLASLt wants in this order, to list its algos or make one. */
#define TYPES(graph, tf32)                                                                      \
    lt_compute_type(graph, tf32), lt_dtype(lt_scale_dtype(graph)),                              \
        lt_dtype((graph)->tensors[MATMUL_A].dtype), lt_dtype((graph)->tensors[MATMUL_B].dtype), \
        lt_dtype((graph)->tensors[MATMUL_C].dtype), lt_dtype((graph)->tensors[MATMUL_C].dtype)

size_t lt_algo_ids(const struct listing *listing, bool tf32, int *ids, size_t capacity)
{
    int count = 0;
    cublasStatus_t status = listing->gpu->vendor.cublasLtMatmulAlgoGetIds(
        listing->gpu->cublaslt, TYPES(listing->graph, tf32), (int)capacity, ids, &count);

    return status == CUBLAS_STATUS_SUCCESS ? (size_t)count : 0;
}

static bool make_algo(const struct listing *listing, int id, bool tf32, cublasLtMatmulAlgo_t *algo,
                      struct error *error)
{
    return CUBLASLT_CALL(&listing->gpu->vendor, error, cublasLtMatmulAlgoInit,
                         listing->gpu->cublaslt, TYPES(listing->graph, tf32), id, algo);
}

/* The check sees no pointers, so what they ask of an algo is ours to honour. */
static bool check_pointers(const struct listing *listing, const cublasLtMatmulAlgo_t *algo,
                           struct error *error)
{
    static const struct {
        cublasLtMatmulAlgoCapAttributes_t name;
        int operand;
    } needs[] = {
        {CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_A_BYTES, MATMUL_A},
        {CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_B_BYTES, MATMUL_B},
        {CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_C_BYTES, MATMUL_C},
        {CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_D_BYTES, MATMUL_C},
    };

    for (size_t i = 0; i < COUNT_OF(needs); i++) {
        int32_t bytes = read_number(listing, algo, needs[i].name);
        if (listing->graph->tensors[needs[i].operand].alignment_bytes < bytes)
            return fail(error, STATUS_UNSUPPORTED, "it needs operands aligned to %d bytes", bytes);
    }
    return read_number(listing, algo, CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT) ||
           fail(error, STATUS_UNSUPPORTED, "it cannot write to another matrix than C");
}

bool lt_algo_find(const struct listing *listing, int id, bool tf32, struct choice *choice)
{
    cublasLtMatmulAlgo_t algo;
    struct error ignored;
    struct ids tiles;
    struct ids stages;
    bool found = false;

    if (!make_algo(listing, id, tf32, &algo, &ignored) || !check_pointers(listing, &algo, &ignored))
        return false;
    read_ids(listing, &algo, CUBLASLT_ALGO_CAP_TILE_IDS, &tiles);
    read_ids(listing, &algo, CUBLASLT_ALGO_CAP_STAGES_IDS, &stages);
    /* The ids rise with the tile's size up to this one, which suits most problems tolerably. */
    for (size_t t = 0; t < tiles.count; t++) {
        if (found && tiles.items[t] > CUBLASLT_MATMUL_TILE_128x128)
            continue;
        change(listing, &algo, LT_TILE, tiles.items[t]);
        for (size_t s = 0; s < stages.count; s++) {
            change(listing, &algo, LT_STAGES, stages.items[s]);
            found |= lt_algo_read(listing, &algo, tf32, choice, &ignored);
        }
    }
    return found;
}

bool lt_algo_configure(struct listing *listing, struct choice *choice, struct error *error)
{
    bool tf32 = choice_knob(choice, LT_TF32_KNOB, 0);
    int64_t split = choice_knob(choice, lt_settings[LT_SPLIT_K].kind.name, 1);
    bool reduces = choice_knob(choice, lt_settings[LT_REDUCTION].kind.name, 0) != 0;
    cublasLtMatmulAlgo_t algo;

    if (tf32 && !listing->graph->operations[0].matmul.allow_tf32)
        return fail(error, STATUS_UNSUPPORTED, "the problem does not allow TF32");
    if (split >= 0 && (split > 1) != reduces)
        return fail(error, STATUS_UNSUPPORTED,
                    "a split_k over 1 needs a reduction other than 0, and no other takes one");
    if (choice->state_bytes == sizeof algo)
        memcpy(&algo, choice->state, sizeof algo);
    else if (!make_algo(listing, (int)choice->algo_id, tf32, &algo, error) ||
             !check_pointers(listing, &algo, error))
        return false;
    for (size_t i = 0; i < LT_SETTING_COUNT; i++)
        change(listing, &algo, i, (int32_t)choice_knob(choice, lt_settings[i].kind.name, 0));
    return lt_algo_read(listing, &algo, tf32, choice, error);
}

static void add_ids(const struct listing *listing, const cublasLtMatmulAlgo_t *algo, size_t which,
                    cublasLtMatmulAlgoCapAttributes_t capability, Pretune__Engine *engine)
{
    struct ids ids;

    read_ids(listing, algo, capability, &ids);
    ranges_add_values(engine, lt_settings[which].kind, ids.items, ids.count);
}

/* An algo that leaves a shape at 0 has none to choose, though it would accept any. */
static void add_shapes(const struct listing *listing, const cublasLtMatmulAlgo_t *algo,
                       size_t which, int end, Pretune__Engine *engine)
{
    bool has_shape = lt_read_setting(&listing->gpu->vendor, algo, which) != 0;

    ranges_add(engine, lt_settings[which].kind, has_shape, has_shape ? end - 1 : 0);
}

void lt_algo_ranges(struct listing *listing, const struct choice *choice, Pretune__Engine *engine)
{
    static const struct knob_kind tf32 = {LT_TF32_KNOB, KNOB_BOOL, "round the inputs to TF32"};
    const cublasLtMatmulAlgo_t *algo = (const cublasLtMatmulAlgo_t *)choice->state;
    int32_t schemes = read_number(listing, algo, CUBLASLT_ALGO_CAP_REDUCTION_SCHEME_MASK);
    int32_t reductions[4] = {CUBLASLT_REDUCTION_SCHEME_NONE};
    size_t count = 1;

    for (int32_t scheme = 1; scheme <= CUBLASLT_REDUCTION_SCHEME_MASK; scheme *= 2)
        if (schemes & scheme)
            reductions[count++] = scheme;
    ranges_add(engine, lt_settings[LT_SPLIT_K].kind, 1,
               read_number(listing, algo, CUBLASLT_ALGO_CAP_SPLITK_SUPPORT) ? MAX_SPLIT : 1);
    ranges_add_values(engine, lt_settings[LT_REDUCTION].kind, reductions, count);
    add_shapes(listing, algo, LT_CLUSTER_SHAPE, CUBLASLT_CLUSTER_SHAPE_END, engine);
    ranges_add(engine, lt_settings[LT_CUSTOM].kind, 0,
               read_number(listing, algo, CUBLASLT_ALGO_CAP_CUSTOM_OPTION_MAX));
    ranges_add(engine, lt_settings[LT_SWIZZLE].kind, 0,
               read_number(listing, algo, CUBLASLT_ALGO_CAP_CTA_SWIZZLING_SUPPORT));
    add_shapes(listing, algo, LT_INNER_SHAPE, CUBLASLT_MATMUL_INNER_SHAPE_END, engine);
    add_ids(listing, algo, LT_STAGES, CUBLASLT_ALGO_CAP_STAGES_IDS, engine);
    add_ids(listing, algo, LT_TILE, CUBLASLT_ALGO_CAP_TILE_IDS, engine);
    if (listing->graph->operations[0].matmul.allow_tf32)
        ranges_add(engine, tf32, 0, 1)->has_default = true;
}
