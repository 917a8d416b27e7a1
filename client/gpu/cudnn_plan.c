#include "client/gpu/cudnn_plan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_KNOB_TYPE 1024

/* In the order of cudnnBackendKnobType_t. A type past these is named by its number. */
/* clang-format off */
static const char *const knob_names[] = {
    "split_k", "swizzle", "tile_size", "use_tex", "edge", "kblock", "ldga", "ldgb", "chunk_k",
    "split_h", "wino_tile", "multiply", "split_k_buf", "tilek", "stages", "reduction_mode",
    "cta_split_k_mode", "split_k_slc", "idx_mode", "sliced", "split_rs", "singlebuffer", "ldgc",
    "specfilt", "kernel_cfg", "workspace", "tile_cga", "tile_cga_m", "tile_cga_n", "block_size",
    "occupancy", "array_size_per_thread", "num_c_per_block", "split_cols", "tile_rows", "tile_cols",
    "load_size", "cta_count", "stream_k", "split_p_slc", "tile_m", "tile_n", "warp_spec_cfg",
    "swap_ab",
};
/* clang-format on */

struct plan_state {
    struct descriptors made;
    descriptor plan;
};

struct knob plan_knob(cudnnBackendKnobType_t type, int64_t value)
{
    struct knob knob = {.value = value};

    if (type < COUNT_OF(knob_names))
        snprintf(knob.name, sizeof knob.name, "%s", knob_names[type]);
    else
        snprintf(knob.name, sizeof knob.name, "%u", type);
    return knob;
}

/* An unknown name gives a type that cuDNN refuses. */
static cudnnBackendKnobType_t knob_type(const char *name)
{
    uint64_t number;

    for (size_t i = 0; i < COUNT_OF(knob_names); i++)
        if (strcmp(knob_names[i], name) == 0)
            return (cudnnBackendKnobType_t)i;
    return text_read_number(name, MAX_KNOB_TYPE, &number) ? number : MAX_KNOB_TYPE;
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

descriptor plan_config(struct descriptors *made, descriptor engine, const struct choice *choice)
{
    descriptor knobs[MAX_KNOBS];

    for (size_t i = 0; i < choice->knob_count; i++) {
        cudnnBackendKnobType_t type = knob_type(choice->knobs[i].name);
        knobs[i] = descriptor_new(made, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR);
        descriptor_set(made, knobs[i], CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1,
                       &type);
        descriptor_set_number(made, knobs[i], CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE,
                              choice->knobs[i].value);
        descriptor_finalize(made, knobs[i], "setting a knob");
    }
    descriptor config = descriptor_new(made, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    descriptor_link(made, config, CUDNN_ATTR_ENGINECFG_ENGINE, engine);
    if (choice->knob_count > 0)
        descriptor_set(made, config, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                       CUDNN_TYPE_BACKEND_DESCRIPTOR, (int64_t)choice->knob_count, knobs);
    descriptor_finalize(made, config, "configuring the engine");
    return config;
}

static struct descriptors *start_plan(pretune_op *op, struct error *error)
{
    struct plan_state *state = op->state;
    struct descriptors *made = &state->made;

    made->gpu = op->gpu;
    made->error = error;
    state->plan = descriptor_new(made, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    descriptor_link_profile(made, state->plan, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    if (op->gpu->cudnn)
        descriptor_set(made, state->plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1,
                       &op->gpu->cudnn);
    return made;
}

static bool finish_plan(pretune_op *op, const char *what)
{
    struct plan_state *state = op->state;

    descriptor_finalize(&state->made, state->plan, what);
    op->workspace_bytes = (uint64_t)descriptor_get_number(&state->made, state->plan,
                                                          CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
    state->made.error = NULL;
    return !state->made.failed;
}

static bool prepare(pretune_op *op, struct error *error)
{
    struct plan_state *state = op->state;
    struct descriptors *made = start_plan(op, error);
    descriptor graph = descriptor_of_graph(made, &op->graph);
    descriptor engine = plan_engine(made, graph, op->choice.algo_id);
    descriptor config = plan_config(made, engine, &op->choice);

    descriptor_link(made, state->plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
    return finish_plan(op, "building the plan");
}

static bool load(pretune_op *op, ProtobufCBinaryData plan, struct error *error)
{
    struct plan_state *state = op->state;

    if (plan.len == 0 || plan.data[plan.len - 1] != '\0')
        return fail(error, STATUS_INVALID, "the stored plan is cut short");
    struct descriptors *made = start_plan(op, error);
    descriptor_set(made, state->plan, CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION,
                   CUDNN_TYPE_CHAR, (int64_t)plan.len, plan.data);
    return finish_plan(op, "loading the stored plan");
}

/* The result is cuDNN's JSON with one NUL at the end. */
static bool save(pretune_op *op, ProtobufCBinaryData *plan, struct error *error)
{
    const struct plan_state *state = op->state;
    struct descriptors reader = {.gpu = op->gpu, .error = error};
    int64_t bytes =
        descriptor_get(&reader, state->plan, CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION,
                       CUDNN_TYPE_CHAR, 0, NULL);
    char *json = calloc((size_t)bytes + 1, 1);

    if (!json)
        return fail(error, STATUS_SHORTAGE, "out of memory");
    descriptor_get(&reader, state->plan, CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION,
                   CUDNN_TYPE_CHAR, bytes, json);
    if (reader.failed) {
        free(json);
        return false;
    }
    *plan = (ProtobufCBinaryData){strlen(json) + 1, (uint8_t *)json};
    return true;
}

static bool launch(pretune_op *op, const struct operands *operands, struct error *error)
{
    const struct plan_state *state = op->state;
    struct descriptors made = {.gpu = op->gpu, .error = error};
    int count = graph_buffer_count(&op->graph);
    int64_t uids[MAX_TENSORS];

    for (int i = 0; i < count; i++)
        uids[i] = op->graph.tensors[i].uid;
    descriptor pack = descriptor_new(&made, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    descriptor_set(&made, pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, uids);
    descriptor_set(&made, pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count,
                   operands->buffers);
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
    .family = "cudnn",
    .library = PRETUNE__LIBRARY__CUDNN,
    .classes = CLASS_GRAPH | CLASS_MATMUL,
    .state_bytes = sizeof(struct plan_state),
    .prepare = prepare,
    .launch = launch,
    .release = release,
    .save = save,
    .load = load,
};
