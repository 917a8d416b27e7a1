#include "client/gpu/families/cudnn/cudnn_plan.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/gpu/families/cudnn/cudnn_attention.h"
#include "client/gpu/runtime/kernel_cache.h"
#include "proto/result/candidate.h"
#include "proto/result/cudnn_knobs.h"
#include "proto/types/attention.h"

#define MAX_NOTES 32

struct plan_state {
    struct descriptors made;
    descriptor plan;
    descriptor graph;
    descriptor config;
    descriptor kernel_cache; /* NULL unless the kernel is compiled for a dynamic graph */
};

struct knob plan_knob(cudnnBackendKnobType_t type, int64_t value)
{
    struct knob knob = {.value = value};

    cudnn_knob_write_name(type, knob.name, sizeof knob.name);
    return knob;
}

int64_t plan_suggest(struct descriptors *made, descriptor graph, cudnnBackendHeurMode_t mode,
                     int64_t capacity, descriptor *configs)
{
    descriptor heuristics = descriptor_new(made, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);

    descriptor_link(made, heuristics, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
    descriptor_set(made, heuristics, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode);
    descriptor_link_profile(made, heuristics, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
    descriptor_finalize(made, heuristics, "asking the heuristics");
    int64_t count = descriptor_get(made, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                   CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, NULL);
    return descriptor_get_many(made, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                               CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, MIN(count, capacity), configs);
}

bool plan_read_engine(struct descriptors *made, descriptor config, struct choice *choice)
{
    descriptor engine = NULL;

    descriptor_get_many(made, config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR,
                        1, &engine);
    *choice = (struct choice){
        .algo_id = descriptor_get_number(made, engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX),
        .notes = plan_notes(made, engine),
    };
    return !made->failed;
}

bool plan_read_config(struct descriptors *made, descriptor config, struct choice *choice)
{
    descriptor knobs[MAX_KNOBS + 1];
    bool fits = plan_read_engine(made, config, choice);
    int64_t count =
        descriptor_get_many(made, config, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                            CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, COUNT_OF(knobs), knobs);

    for (int64_t i = 0; i < count; i++) {
        cudnnBackendKnobType_t type = 0;
        descriptor_get(made, knobs[i], CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1,
                       &type);
        struct knob knob = plan_knob(
            type, descriptor_get_number(made, knobs[i], CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE));
        fits = fits && choice_set_knob(choice, knob.name, knob.value);
    }
    return fits && !made->failed;
}

descriptor plan_engine(struct descriptors *made, descriptor graph, int64_t index)
{
    descriptor engine = descriptor_new(made, CUDNN_BACKEND_ENGINE_DESCRIPTOR);

    descriptor_link(made, engine, CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph);
    descriptor_set_number(made, engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, index);
    descriptor_link_profile(made, engine, CUDNN_ATTR_ENGINE_DEVICEPROP);
    descriptor_finalize(made, engine, "choosing the engine");
    return engine;
}

void plan_fill_config(struct descriptors *made, descriptor config, descriptor engine,
                      const struct choice *choice)
{
    descriptor knobs[MAX_KNOBS];

    for (size_t i = 0; i < choice->knob_count; i++) {
        cudnnBackendKnobType_t type = cudnn_knob_number(choice->knobs[i].name);
        knobs[i] = descriptor_new(made, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR);
        descriptor_set(made, knobs[i], CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1,
                       &type);
        descriptor_set_number(made, knobs[i], CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE,
                              choice->knobs[i].value);
        descriptor_finalize(made, knobs[i], "setting a knob");
    }
    descriptor_link(made, config, CUDNN_ATTR_ENGINECFG_ENGINE, engine);
    if (choice->knob_count > 0)
        descriptor_set(made, config, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                       CUDNN_TYPE_BACKEND_DESCRIPTOR, (int64_t)choice->knob_count, knobs);
    descriptor_finalize(made, config, "configuring the engine");
}

descriptor plan_config(struct descriptors *made, descriptor engine, const struct choice *choice)
{
    descriptor config = descriptor_new(made, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);

    plan_fill_config(made, config, engine, choice);
    return config;
}

uint32_t plan_notes(struct descriptors *made, descriptor engine)
{
    static const uint32_t meanings[] = {
        [CUDNN_NUMERICAL_NOTE_TENSOR_CORE] = NOTE_TENSOR_CORE,
        [CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS] = NOTE_DOWN_CONVERT,
        [CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION] = NOTE_REDUCED_PRECISION,
        [CUDNN_NUMERICAL_NOTE_FFT] = NOTE_FFT,
        [CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC] = NOTE_NONDETERMINISTIC,
        [CUDNN_NUMERICAL_NOTE_WINOGRAD] = NOTE_WINOGRAD,
    };
    cudnnBackendNumericalNote_t numerical[MAX_NOTES];
    cudnnBackendBehaviorNote_t behaviour[MAX_NOTES];
    uint32_t notes = 0;

    int64_t count = descriptor_get(made, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                   CUDNN_TYPE_NUMERICAL_NOTE, MAX_NOTES, numerical);
    for (int64_t i = 0; i < count; i++)
        notes |= numerical[i] < COUNT_OF(meanings) ? meanings[numerical[i]] : 0;
    count = descriptor_get(made, engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                           MAX_NOTES, behaviour);
    for (int64_t i = 0; i < count; i++)
        notes |=
            behaviour[i] == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION ? NOTE_RUNTIME_COMPILED : 0;
    return notes;
}

static descriptor new_plan(struct descriptors *made)
{
    descriptor plan = descriptor_new(made, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);

    descriptor_link_profile(made, plan, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    descriptor_set_handle(made, plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE);
    return plan;
}

descriptor plan_load(struct descriptors *made, ProtobufCBinaryData data)
{
    descriptor plan = new_plan(made);

    descriptor_set_json(made, plan, CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, data);
    descriptor_finalize(made, plan, "loading the stored plan");
    return plan;
}

descriptor plan_build(struct descriptors *made, descriptor config, descriptor kernel_cache)
{
    descriptor plan = new_plan(made);

    descriptor_link(made, plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
    if (kernel_cache)
        descriptor_link(made, plan, CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE, kernel_cache);
    descriptor_finalize(made, plan, "building the plan");
    return plan;
}

static bool finish_plan(pretune_op *op)
{
    struct plan_state *state = op->state;

    op->workspace_bytes = (uint64_t)descriptor_get_number(&state->made, state->plan,
                                                          CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
    state->made.error = NULL;
    return !state->made.failed;
}

static bool configure(pretune_op *op, const struct graph *graph)
{
    struct plan_state *state = op->state;
    struct descriptors *made = &state->made;

    made->failed = false;
    state->graph = descriptor_of_graph(made, graph);
    state->config =
        plan_config(made, plan_engine(made, state->graph, op->choice.algo_id), &op->choice);
    return !made->failed;
}

/* Most engines refuse a dynamic graph, and take the same one without the mark. */
static void configure_dynamic(pretune_op *op)
{
    struct plan_state *state = op->state;
    struct descriptors *made = &state->made;

    if (!configure(op, &op->graph)) {
        struct graph fixed = op->graph;
        fixed.dynamic = false;
        configure(op, &fixed);
    } else if (op->choice.notes & NOTE_RUNTIME_COMPILED) {
        state->kernel_cache = kernel_cache_open(made, state->graph, op->kernels);
        op->from_kernels = kernel_cache_holds(made, state->kernel_cache, state->config);
        if (!op->from_kernels && op->kernels.len > 0)
            state->kernel_cache = kernel_cache_open(made, state->graph, (ProtobufCBinaryData){0});
    }
}

static void configure_beside(pretune_op *op)
{
    struct plan_state *state = op->state;
    struct descriptors *made = &state->made;

    state->kernel_cache = ((const struct plan_state *)op->sibling->state)->kernel_cache;
    op->from_kernels = state->kernel_cache && configure(op, &op->graph) &&
                       kernel_cache_holds(made, state->kernel_cache, state->config);
    if (!op->from_kernels)
        made->failed = !fail(made->error, STATUS_UNSUPPORTED, "this size needs another kernel");
}

static bool prepare(pretune_op *op, struct error *error)
{
    struct plan_state *state = op->state;

    state->made = descriptors_for(op->gpu, error);
    if (op->sibling)
        configure_beside(op);
    else if (op->graph.dynamic)
        configure_dynamic(op);
    else
        configure(op, &op->graph);
    state->plan = plan_build(&state->made, state->config, state->kernel_cache);
    return finish_plan(op);
}

static bool load(pretune_op *op, ProtobufCBinaryData plan, struct error *error)
{
    struct plan_state *state = op->state;

    state->made = descriptors_for(op->gpu, error);
    state->plan = plan_load(&state->made, plan);
    return finish_plan(op);
}

/* The result is cuDNN's JSON with one NUL at the end. */
static ProtobufCBinaryData read_json(struct descriptors *made, descriptor source,
                                     cudnnBackendAttributeName_t name)
{
    int64_t bytes = descriptor_get(made, source, name, CUDNN_TYPE_CHAR, 0, NULL);
    char *json = calloc((size_t)bytes + 1, 1);

    if (!json)
        made->failed = !fail(made->error, STATUS_SHORTAGE, "out of memory");
    descriptor_get(made, source, name, CUDNN_TYPE_CHAR, bytes, json);
    if (json && !made->failed)
        return (ProtobufCBinaryData){strlen(json) + 1, (uint8_t *)json};
    free(json);
    return (ProtobufCBinaryData){0};
}

ProtobufCBinaryData plan_save(struct descriptors *made, descriptor plan)
{
    return read_json(made, plan, CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION);
}

static bool save(pretune_op *op, ProtobufCBinaryData *plan, struct error *error)
{
    struct descriptors made = descriptors_for(op->gpu, error);

    *plan = plan_save(&made, ((const struct plan_state *)op->state)->plan);
    return !made.failed;
}

static bool save_kernels(pretune_op *op, ProtobufCBinaryData earlier, ProtobufCBinaryData *kernels,
                         struct error *error)
{
    const struct plan_state *state = op->state;
    struct descriptors made = descriptors_for(op->gpu, error);

    if (!state->kernel_cache)
        return fail(error, STATUS_UNSUPPORTED, "the engine's kernel is for one size only");
    ProtobufCBinaryData fresh =
        read_json(&made, state->kernel_cache, CUDNN_ATTR_KERNEL_CACHE_JSON_REPRESENTATION);
    if (made.failed)
        return false;
    bool ok =
        kernel_cache_store(&made, &op->graph, state->graph, state->config, fresh, earlier, kernels);
    descriptors_free(&made);
    free(fresh.data);
    return ok;
}

static bool holds_kernel(pretune_gpu *gpu, const struct graph *graph, const struct choice *choice,
                         ProtobufCBinaryData kernels)
{
    struct error ignored;
    struct descriptors made = descriptors_for(gpu, &ignored);

    if (kernel_cache_usable(graph, kernels).len == 0)
        return false;
    descriptor described = descriptor_of_graph(&made, graph);
    descriptor config = plan_config(&made, plan_engine(&made, described, choice->algo_id), choice);
    bool holds = kernel_cache_holds(&made, kernel_cache_open(&made, described, kernels), config);
    descriptors_free(&made);
    return holds;
}

static bool launch(pretune_op *op, const struct operands *operands, struct error *error)
{
    const struct plan_state *state = op->state;
    struct descriptors made = descriptors_for(op->gpu, error);
    int count = graph_uid_count(&op->graph);
    int64_t uids[MAX_TENSORS];
    void *pointers[MAX_TENSORS];
    float constants[MAX_TENSORS];

    if (attention_is(&op->graph) && !cudnn_attention_begin_launch(op, operands, error))
        return false;
    for (int i = 0; i < count; i++) {
        bool is_constant = op->graph.tensors[i].is_virtual;
        uids[i] = op->graph.tensors[i].uid;
        constants[i] = is_constant ? cudnn_attention_constant(op, i) : 0;
        pointers[i] = is_constant ? &constants[i] : operands->buffers[i];
    }
    descriptor pack = descriptor_new(&made, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    descriptor_set(&made, pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, uids);
    descriptor_set(&made, pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count,
                   pointers);
    descriptor_set(&made, pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1,
                   &operands->workspace);
    bool ok =
        descriptor_finalize(&made, pack, "passing the buffers to cuDNN") &&
        CUDNN_CALL(&op->gpu->vendor, error, cudnnBackendExecute, op->gpu->cudnn, state->plan, pack);
    descriptors_free(&made);
    return ok;
}

static void release(pretune_op *op)
{
    descriptors_free(&((struct plan_state *)op->state)->made);
}

const struct backend cudnn_backend = {
    .family = &cudnn_family,
    .state_bytes = sizeof(struct plan_state),
    .prepare = prepare,
    .launch = launch,
    .release = release,
    .save = save,
    .load = load,
    .save_kernels = save_kernels,
    .holds_kernel = holds_kernel,
};
