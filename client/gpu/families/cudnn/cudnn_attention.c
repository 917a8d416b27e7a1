#include "client/gpu/families/cudnn/cudnn_attention.h"

#include <float.h>
#include <math.h>

#include "proto/cudnn/attention_steps.h"

#define FIRST_CUDNN_THAT_CLEARS_SUMS 90600
#define FIRST_CUDNN_THAT_TAKES_INFINITY 91000

static descriptor make_tensor(struct descriptors *made, const struct step_tensor *tensor)
{
    descriptor d = descriptor_new(made, CUDNN_BACKEND_TENSOR_DESCRIPTOR);

    descriptor_set_enum(made, d, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
                        (int32_t)tensor->dtype);
    descriptor_set(made, d, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, ATTENTION_RANK,
                   tensor->dims);
    descriptor_set(made, d, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, ATTENTION_RANK,
                   tensor->strides);
    descriptor_set_number(made, d, CUDNN_ATTR_TENSOR_UNIQUE_ID, tensor->uid);
    descriptor_set_number(made, d, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, ATTENTION_ALIGNMENT_BYTES);
    descriptor_set_if_true(made, d, CUDNN_ATTR_TENSOR_IS_VIRTUAL, tensor->is_virtual);
    descriptor_set_if_true(made, d, CUDNN_ATTR_TENSOR_IS_BY_VALUE, tensor->by_value);
    descriptor_finalize(made, d, "describing a tensor to cuDNN");
    return d;
}

static descriptor make_settings(struct descriptors *made, enum step_kind kind, double keep)
{
    const struct step_form *form = &step_forms[kind];
    descriptor d = descriptor_new(made, form->settings_type);

    for (int i = 0; i < MAX_STEP_SETTINGS && form->settings[i].type; i++) {
        const struct step_setting *setting = &form->settings[i];
        if (setting->type == CUDNN_TYPE_INT64)
            descriptor_set_number(made, d, setting->name, setting->value);
        else
            descriptor_set_enum(made, d, setting->name, setting->type, setting->value);
    }
    if (kind == STEP_RANDOM)
        descriptor_set(made, d, CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY, CUDNN_TYPE_DOUBLE, 1,
                       &keep);
    descriptor_finalize(made, d, "describing an operation's attributes to cuDNN");
    return d;
}

static descriptor make_step(struct descriptors *made, const struct step *step, double keep,
                            const descriptor *tensors)
{
    const struct step_form *form = &step_forms[step->kind];
    descriptor d = descriptor_new(made, form->type);

    if (form->settings_port)
        descriptor_link(made, d, form->settings_port, make_settings(made, step->kind, keep));
    for (int port = 0; port < MAX_STEP_PORTS; port++)
        if (step->tensors[port] != NO_STEP_TENSOR)
            descriptor_link(made, d, form->ports[port], tensors[step->tensors[port]]);
    descriptor_finalize(made, d, "describing an operation to cuDNN");
    return d;
}

descriptor descriptor_of_attention(struct descriptors *made, const struct graph *graph)
{
    descriptor tensors[MAX_STEP_TENSORS] = {0};
    descriptor operations[MAX_STEPS];
    struct steps steps;

    attention_steps_expand(graph, &steps);
    for (int i = 0; i < steps.tensor_count; i++)
        tensors[i] = make_tensor(made, &steps.tensors[i]);
    for (int i = 0; i < steps.count; i++)
        operations[i] = make_step(made, &steps.items[i], steps.keep, tensors);

    descriptor d = descriptor_new(made, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    descriptor_set(made, d, CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                   steps.count, operations);
    descriptor_set_handle(made, d, CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
    return d;
}

float cudnn_attention_constant(const pretune_op *op, int tensor)
{
    enum attention_role role = attention_role_of(&op->graph, tensor);
    float keep = 1 - op->graph.operations[0].attention.dropout;

    if (role != ATTENTION_MASKED)
        return role == ATTENTION_KEEP ? keep : 1 / keep;
    return op->gpu->vendor.cudnnGetVersion() < FIRST_CUDNN_THAT_TAKES_INFINITY ? -FLT_MAX
                                                                               : -INFINITY;
}

bool cudnn_attention_begin_launch(const pretune_op *op, const struct operands *operands,
                                  struct error *error)
{
    const struct vendor *vendor = &op->gpu->vendor;
    int sums = attention_index(&op->graph, ATTENTION_DQ_SUMS);

    return sums < 0 || vendor->cudnnGetVersion() >= FIRST_CUDNN_THAT_CLEARS_SUMS ||
           CUDA_CALL(vendor, error, cuMemsetD8Async, (CUdeviceptr)operands->buffers[sums], 0,
                     (size_t)tensor_span_bytes(&op->graph.tensors[sums]), operands->stream);
}
