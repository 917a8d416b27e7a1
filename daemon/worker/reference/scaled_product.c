#include "daemon/worker/reference/scaled_product.h"

#include "client/gpu/families/cublaslt/cublaslt.h"
#include "daemon/worker/reference/views.h"

/* Every type holds these exactly. Dropping or swapping them changes a result by about its size. */
#define ALPHA 0.75F
#define BETA (-1.25F)

/* Makes the product write a virtual tensor, and adds C to that before any epilogue. */
static void insert_addition(struct graph *graph, int c_index, float alpha, float beta)
{
    struct operation *product = &graph->operations[0];
    int sum_index = graph->tensor_count++;
    struct tensor *sum = &graph->tensors[sum_index];

    *sum = graph->tensors[MATMUL_C];
    sum->dtype = product->compute;
    sum->is_virtual = true;
    memmove(product + 1, product, (size_t)graph->operation_count++ * sizeof *product);
    graph->operations[1] = (struct operation){
        .kind = OP_ADD,
        .input_count = 2,
        .inputs = {sum_index, c_index},
        .output_count = 1,
        .outputs = {product->outputs[0]},
        .factors = {alpha, beta},
        .compute = product->compute == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32,
    };
    product->outputs[0] = sum_index;
}

/* Returns the index of a copy of the output's tensor, which comes after the other buffers. */
static int insert_c(struct graph *graph)
{
    int index = graph_buffer_count(graph);
    int last = graph->tensor_count;
    int order[MAX_TENSORS];

    graph->tensors[last] = graph->tensors[MATMUL_C];
    for (int i = 0; i <= last; i++)
        order[i] = i == index ? last : i - (i > index);
    graph_reorder(graph, order, last + 1);
    return index;
}

void scaled_product_of(const struct graph *product, struct scaled_product *scaled)
{
    struct number_format format = number_format_of(lt_scale_dtype(product));
    /* cuBLASLt takes only 0 and 1 as integer factors. */
    float alpha = format.mantissa_bits ? ALPHA : 1;
    float beta = format.mantissa_bits ? BETA : 1;

    scaled->graph = *product;
    scaled->c_index = insert_c(&scaled->graph);
    insert_addition(&scaled->graph, scaled->c_index, alpha, beta);
    scaled->alpha_bits = number_encode(&format, alpha);
    scaled->beta_bits = number_encode(&format, beta);
}
