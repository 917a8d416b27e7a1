/* This lister has each algo of cuDNN's legacy convolution API, with each math type. */
#include "client/gpu/families/cudnn/legacy_conv.h"
#include "daemon/worker/trials/trial.h"
#include "proto/types/conv.h"

#define MAX_SUGGESTIONS 32

struct algo {
    const char *name;
    uint32_t notes;
};

/* By direction, in the order of cudnnConvolution*Algo_t. */
static const struct direction {
    const char *prefix;
    struct algo algos[8];
} directions[] = {
    [OP_CONV_FORWARD] = {"FWD",
                         {{"IMPLICIT_GEMM", 0},
                          {"IMPLICIT_PRECOMP_GEMM", 0},
                          {"GEMM", 0},
                          {"DIRECT", 0},
                          {"FFT", NOTE_FFT},
                          {"FFT_TILING", NOTE_FFT},
                          {"WINOGRAD", NOTE_WINOGRAD},
                          {"WINOGRAD_NONFUSED", NOTE_WINOGRAD}}},
    [OP_CONV_BACKWARD_DATA] = {"BWD_DATA",
                               {{"0", NOTE_NONDETERMINISTIC},
                                {"1", 0},
                                {"FFT", NOTE_FFT},
                                {"FFT_TILING", NOTE_FFT},
                                {"WINOGRAD", NOTE_WINOGRAD},
                                {"WINOGRAD_NONFUSED", NOTE_WINOGRAD}}},
    [OP_CONV_BACKWARD_FILTER] = {"BWD_FILTER",
                                 {{"0", NOTE_NONDETERMINISTIC},
                                  {"1", 0},
                                  {"FFT", NOTE_FFT},
                                  {"3", NOTE_NONDETERMINISTIC},
                                  {"WINOGRAD", NOTE_WINOGRAD},
                                  {"WINOGRAD_NONFUSED", NOTE_WINOGRAD},
                                  {"FFT_TILING", NOTE_FFT}}},
};

static const struct algo *find_algo(const struct graph *graph, int64_t id)
{
    const struct direction *direction = &directions[graph->operations[0].kind];

    return id >= 0 && id < (int64_t)COUNT_OF(direction->algos) && direction->algos[id].name
               ? &direction->algos[id]
               : NULL;
}

/* The API does not say what an algo does, so these are what the math type permits it. */
static uint32_t notes_of(const struct graph *graph, const struct algo *algo, cudnnMathType_t math)
{
    enum dtype dtype = graph->tensors[CONV_X].dtype;
    uint32_t notes = algo->notes;

    if (math != CUDNN_FMA_MATH)
        notes |= NOTE_TENSOR_CORE | (dtype == DTYPE_F32 ? NOTE_TF32 : 0);
    if (math == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION && dtype == DTYPE_F32)
        notes |= NOTE_DOWN_CONVERT;
    /* The nondeterministic algos add into the output with atomics. */
    if ((notes & NOTE_NONDETERMINISTIC) && dtypes[dtype].bytes == 2)
        notes |= NOTE_REDUCED_PRECISION;
    return notes;
}

static bool configure(struct listing *listing, struct choice *choice, struct error *error)
{
    const struct algo *algo = find_algo(listing->graph, choice->algo_id);

    if (!algo)
        return fail(error, STATUS_UNSUPPORTED, "there is no such algo");
    if (!listing_prepares(listing, choice, error))
        return false;
    choice->notes =
        notes_of(listing->graph, algo, (cudnnMathType_t)choice_knob(choice, LEGACY_MATH_KNOB, 0));
    return true;
}

/* True if cuDNN accepts the pair. */
static bool add_candidate(struct listing *listing, struct choice choice, int id,
                          cudnnMathType_t math, struct error *error)
{
    choice.algo_id = id;
    choice_set_knob(&choice, LEGACY_MATH_KNOB, math);
    if (!find_algo(listing->graph, id) || !configure(listing, &choice, error))
        return false;
    listing_add(listing, &choice)->is_usual = math == CUDNN_DEFAULT_MATH;
    return true;
}

static void ranges(struct listing *listing, const struct choice *choice, Pretune__Engine *engine)
{
    static const struct knob_kind math = {
        LEGACY_MATH_KNOB, KNOB_CHOICE,
        "0 default, 1 tensor cores, 2 tensor cores with conversion, 3 no tensor cores"};

    (void)listing;
    (void)choice;
    ranges_add(engine, math, CUDNN_DEFAULT_MATH, CUDNN_FMA_MATH);
}

/* The three result structs differ only in the type of their algo. */
union suggestions {
    cudnnConvolutionFwdAlgoPerf_t forward[MAX_SUGGESTIONS];
    cudnnConvolutionBwdDataAlgoPerf_t data[MAX_SUGGESTIONS];
    cudnnConvolutionBwdFilterAlgoPerf_t filter[MAX_SUGGESTIONS];
};

static bool ask_heuristics(const struct listing *listing, const struct legacy_conv *l, int *count,
                           union suggestions *suggestions, struct error *error)
{
    const struct vendor *vendor = &listing->gpu->vendor;
    cudnnHandle_t handle = listing->gpu->cudnn;

    switch (listing->graph->operations[0].kind) {
    case OP_CONV_FORWARD:
        return CUDNN_CALL(vendor, error, cudnnGetConvolutionForwardAlgorithm_v7, handle, l->x, l->w,
                          l->conv, l->y, MAX_SUGGESTIONS, count, suggestions->forward);
    case OP_CONV_BACKWARD_DATA:
        return CUDNN_CALL(vendor, error, cudnnGetConvolutionBackwardDataAlgorithm_v7, handle, l->w,
                          l->y, l->conv, l->x, MAX_SUGGESTIONS, count, suggestions->data);
    default:
        return CUDNN_CALL(vendor, error, cudnnGetConvolutionBackwardFilterAlgorithm_v7, handle,
                          l->x, l->y, l->conv, l->w, MAX_SUGGESTIONS, count, suggestions->filter);
    }
}

static bool list_with(struct listing *listing, struct choice base, struct error *error)
{
    static const cudnnMathType_t maths[] = {CUDNN_TENSOR_OP_MATH, CUDNN_FMA_MATH,
                                            CUDNN_DEFAULT_MATH,
                                            CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION};
    struct legacy_conv legacy = {0};
    union suggestions suggestions;
    bool any = false;
    int count = 0;

    choice_set_knob(&base, LEGACY_MATH_KNOB, CUDNN_TENSOR_OP_MATH);
    bool ok = legacy_describe(listing->gpu, listing->graph, &base, &legacy, error) &&
              ask_heuristics(listing, &legacy, &count, &suggestions, error);
    legacy_free(listing->gpu, &legacy);
    if (!ok)
        return false;
    for (int i = 0; i < count; i++)
        if (suggestions.forward[i].status == CUDNN_STATUS_SUCCESS)
            any |= add_candidate(listing, base, suggestions.forward[i].algo,
                                 suggestions.forward[i].mathType, error);
    for (size_t i = 0; i < COUNT_OF(maths); i++)
        for (int id = 0; id < (int)COUNT_OF(directions[0].algos); id++)
            any |= add_candidate(listing, base, id, maths[i], error);
    return any;
}

/* Repacking is no part of the API, so it is offered only where the API takes the problem no other
 * way. */
static bool list(struct listing *listing, struct error *error)
{
    struct choice repacked = {0};

    choice_set_knob(&repacked, LEGACY_REPACK_KNOB, 1);
    return list_with(listing, (struct choice){0}, error) ||
           (error->status == STATUS_UNSUPPORTED && list_with(listing, repacked, error));
}

static void name(const struct graph *graph, const struct choice *choice, struct text *text)
{
    const struct algo *algo = find_algo(graph, choice->algo_id);

    text_add(text, "CUDNN_CONVOLUTION_%s_ALGO_%s", directions[graph->operations[0].kind].prefix,
             algo ? algo->name : "UNKNOWN");
}

const struct lister legacy_lister = {
    .backend = &legacy_backend,
    .needs_compiler = true,
    .needs_gpu = true,
    .quick_count = INT_MAX,
    .list = list,
    .ranges = ranges,
    .configure = configure,
    .name = name,
};
