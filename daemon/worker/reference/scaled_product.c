#include "daemon/worker/reference/scaled_product.h"

#include "client/gpu/families/cublaslt/cublaslt.h"
#include "daemon/worker/reference/views.h"

/* Every type holds these exactly. Dropping or swapping them changes a result by about its size. */
#define ALPHA 0.75F
#define BETA (-1.25F)

/* Makes the product write a virtual tensor, and puts a pointwise step on that and the buffer
 * `other` before all that followed the product. */
static void insert_step(struct graph *graph, enum operation_kind kind, int other, float own_factor,
                        float other_factor)
{
    struct operation *product = &graph->operations[0];
    int sum_index = graph->tensor_count++;
    struct tensor *sum = &graph->tensors[sum_index];

    *sum = graph->tensors[MATMUL_C];
    sum->dtype = product->compute;
    sum->is_virtual = true;
    memmove(product + 1, product, (size_t)graph->operation_count++ * sizeof *product);
    graph->operations[1] = (struct operation){
        .kind = kind,
        .input_count = 2,
        .inputs = {sum_index, other},
        .output_count = 1,
        .outputs = {product->outputs[0]},
        .factors = {own_factor, other_factor},
        .compute = product->compute == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32,
    };
    product->outputs[0] = sum_index;
}

/* Adds a buffer after the others, and returns its index. */
static int insert_buffer(struct graph *graph, struct tensor tensor)
{
    int index = graph_buffer_count(graph);
    int last = graph->tensor_count;
    int order[MAX_TENSORS];

    graph->tensors[last] = tensor;
    for (int i = 0; i <= last; i++)
        order[i] = i == index ? last : i - (i > index);
    graph_reorder(graph, order, last + 1);
    return index;
}

void scaled_product_of(const struct graph *product, struct scaled_product *scaled)
{
    static const struct tensor scale = {
        "scale",           .dtype = DTYPE_F32,   .rank = 3,
        .dims = {1, 1, 1}, .strides = {1, 1, 1}, .alignment_bytes = 16};
    struct number_format format = number_format_of(lt_scale_dtype(product));
    /* cuBLASLt takes only 0 and 1 as integer factors. */
    float alpha = format.mantissa_bits ? ALPHA : 1;
    float beta = format.mantissa_bits ? BETA : 1;

    scaled->graph = *product;
    scaled->c_index = insert_buffer(&scaled->graph, product->tensors[MATMUL_C]);
    insert_step(&scaled->graph, OP_ADD, scaled->c_index, alpha, beta);
    scaled->scale_count = matmul_takes_scales(product) ? 2 : 0;
    for (int i = 0; i < scaled->scale_count; i++)
        insert_step(&scaled->graph, OP_MUL, insert_buffer(&scaled->graph, scale), 1, 1);
    scaled->alpha_bits = number_encode(&format, alpha);
    scaled->beta_bits = number_encode(&format, beta);
}
