#include "proto/cudnn/attention_read.h"

#include <string.h>

#include "proto/cudnn/attr_reader.h"
#include "proto/cudnn/captured.h"

/* cuDNN's headers have names for these from versions 9.11 and 9.22. Both are 0 by default. */
#define REDUCTION_IS_DETERMINISTIC 1602
#define RESHAPE_MODE 2202

static void read_four(struct attr_reader *reader, int32_t name, int64_t *values)
{
    attr_reader_require(reader, attr_reader_numbers(reader, name, ATTENTION_RANK, values) ==
                                    ATTENTION_RANK);
}

static bool read_tensor(const struct node *node, struct step_tensor *tensor)
{
    struct attr_reader reader = {.node = node};
    int64_t alignment = attr_reader_number(&reader, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);

    *tensor = (struct step_tensor){0};
    tensor->uid = attr_reader_number(&reader, CUDNN_ATTR_TENSOR_UNIQUE_ID);
    tensor->dtype = attr_reader_number(&reader, CUDNN_ATTR_TENSOR_DATA_TYPE);
    read_four(&reader, CUDNN_ATTR_TENSOR_DIMENSIONS, tensor->dims);
    read_four(&reader, CUDNN_ATTR_TENSOR_STRIDES, tensor->strides);
    tensor->is_virtual = attr_reader_optional(&reader, CUDNN_ATTR_TENSOR_IS_VIRTUAL, false);
    tensor->by_value = attr_reader_optional(&reader, CUDNN_ATTR_TENSOR_IS_BY_VALUE, false);
    attr_reader_expect(&reader, CUDNN_ATTR_TENSOR_VECTOR_COUNT, 1);
    attr_reader_expect(&reader, CUDNN_ATTR_TENSOR_VECTORIZED_DIMENSION, -1);
    attr_reader_expect(&reader, CUDNN_ATTR_TENSOR_REORDERING_MODE, CUDNN_TENSOR_REORDERING_NONE);
    return node_type(node) == CAPTURED_TENSOR && attr_reader_took_all(&reader) && alignment > 0 &&
           (tensor->is_virtual || tensor->by_value || alignment % ATTENTION_ALIGNMENT_BYTES == 0);
}

static bool is_same_tensor(const struct step_tensor *a, const struct step_tensor *b)
{
    return a->dtype == b->dtype && a->is_virtual == b->is_virtual && a->by_value == b->by_value &&
           memcmp(a->dims, b->dims, sizeof a->dims) == 0 &&
           memcmp(a->strides, b->strides, sizeof a->strides) == 0;
}

/* Returns the tensor's index, and adds it to the steps if its uid is new. Returns NO_STEP_TENSOR if
 * it cannot be read, or differs from an earlier tensor with that uid. */
static int find_tensor(const struct node *node, struct steps *steps)
{
    struct step_tensor tensor;

    if (!read_tensor(node, &tensor))
        return NO_STEP_TENSOR;
    for (int i = 0; i < steps->tensor_count; i++)
        if (steps->tensors[i].uid == tensor.uid)
            return is_same_tensor(&steps->tensors[i], &tensor) ? i : NO_STEP_TENSOR;
    if (steps->tensor_count == MAX_STEP_TENSORS)
        return NO_STEP_TENSOR;
    steps->tensors[steps->tensor_count] = tensor;
    return steps->tensor_count++;
}

/* Says whether the descriptor has just the settings of that kind of step. */
static bool read_settings(const struct node *node, enum step_kind kind, struct steps *steps)
{
    const struct step_form *form = &step_forms[kind];
    struct attr_reader reader = {.node = node};

    for (int i = 0; i < MAX_STEP_SETTINGS && form->settings[i].type && !reader.failed; i++)
        attr_reader_require(&reader, attr_reader_number(&reader, form->settings[i].name) ==
                                         form->settings[i].value);
    if (kind == STEP_MAX || kind == STEP_SUM)
        attr_reader_expect(&reader, REDUCTION_IS_DETERMINISTIC, false);
    if (kind == STEP_RANDOM)
        steps->keep = attr_reader_real(&reader, CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY, -1);
    return node_type(node) == form->settings_type && attr_reader_took_all(&reader);
}

static bool is_of_kind(const struct node *node, enum step_kind kind, struct steps *steps)
{
    const struct step_form *form = &step_forms[kind];
    struct attr_reader reader = {.node = node};

    return node_type(node) == form->type &&
           (!form->settings_port ||
            read_settings(attr_reader_node(&reader, form->settings_port), kind, steps));
}

static bool read_step(const struct node *node, struct step *step, struct steps *steps)
{
    struct attr_reader reader = {.node = node};

    for (step->kind = STEP_ATTENTION; !is_of_kind(node, step->kind, steps);)
        if (++step->kind == STEP_KIND_COUNT)
            return false;

    const struct step_form *form = &step_forms[step->kind];
    for (int port = 0; port < MAX_STEP_PORTS; port++) {
        const struct node *tensor =
            form->ports[port] ? attr_reader_node(&reader, form->ports[port]) : NULL;
        step->tensors[port] = tensor ? find_tensor(tensor, steps) : NO_STEP_TENSOR;
        attr_reader_require(&reader, !tensor || step->tensors[port] != NO_STEP_TENSOR);
    }
    if (form->settings_port)
        attr_reader_take(&reader, form->settings_port);
    if (form->type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) {
        attr_reader_expect_real(&reader, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1);
        attr_reader_expect_real(&reader, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1);
    }
    if (step->kind == STEP_RESHAPE)
        attr_reader_expect(&reader, RESHAPE_MODE, 0);
    return attr_reader_took_all(&reader);
}

bool attention_read(const struct node *node, struct steps *steps)
{
    struct attr_reader reader = {.node = node};
    const struct attribute *list = attr_reader_take(&reader, CUDNN_ATTR_OPERATIONGRAPH_OPS);

    steps->count = steps->tensor_count = 0;
    steps->keep = 0;
    attr_reader_expect(&reader, CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED, false);
    if (!list || list->type != CAPTURED_LINK || list->count > MAX_STEPS ||
        !attr_reader_took_all(&reader))
        return false;
    for (; steps->count < list->count; steps->count++)
        if (!read_step(list->values[steps->count].part, &steps->items[steps->count], steps))
            return false;
    return true;
}
