#include "proto/types/sparse.h"

#include <inttypes.h>

#include "proto/types/graph_builder.h"

#define SPARSE_ALIGNMENT_CAP 16
#define LEAST_BUCKET 1024

struct sparse_shape sparse_shape_of(const struct graph *graph)
{
    return (struct sparse_shape){
        .form = graph->operations[0].sparse,
        .dtype = graph->tensors[SPARSE_A].dtype,
        .most_rows = graph->tensors[SPARSE_GATHER].dims[0],
        .typical_rows = graph_typical_rows(graph),
        .k = graph->tensors[SPARSE_A].dims[1],
        .n = graph->tensors[SPARSE_D].dims[1],
    };
}

static void add_matrix(struct graph_builder *builder, const char *name, int64_t rows,
                       int64_t columns, enum dtype dtype)
{
    graph_builder_buffer(
        builder, name, (struct tensor){.rank = 2, .dims = {rows, columns}, .strides = {columns, 1}},
        dtype);
}

static bool build(struct words *words, enum sparse_form form, enum dtype dtype, struct graph *graph)
{
    struct graph_builder builder = {.graph = graph};
    int64_t rows = words_number(words, "rows", 0, MAX_SPARSE_ROWS, 0);
    int64_t k = words_number(words, "k", 1, MAX_SPARSE_CHANNELS, 1);
    int64_t n = words_number(words, "n", 1, MAX_SPARSE_CHANNELS, 1);
    int64_t bucket = LEAST_BUCKET;

    words_dtype(words, "dtype", DTYPE_BIT(dtype), dtype);
    while (bucket < rows)
        bucket *= 2;
    add_matrix(&builder, "a", 2 * bucket, k, dtype);
    add_matrix(&builder, "b",
               form == SPARSE_NN   ? k
               : form == SPARSE_NT ? n
                                   : 2 * bucket,
               form == SPARSE_NT ? k : n, dtype);
    add_matrix(&builder, "d", form == SPARSE_TN ? k : 2 * bucket, n, dtype);
    add_matrix(&builder, "gather", bucket, 1, DTYPE_I32);
    add_matrix(&builder, "scatter", bucket, 1, DTYPE_I32);
    graph_builder_operation(&builder, OP_SPARSE_GEMM,
                            TENSORS(SPARSE_A, SPARSE_B, SPARSE_D, SPARSE_GATHER, SPARSE_SCATTER),
                            TENSORS(SPARSE_D))
        ->sparse = form;
    if (!graph_builder_finish(&builder, words, SPARSE_ALIGNMENT_CAP))
        return false;
    /* Index arrays are slices of a rulebook, which start anywhere. */
    graph->tensors[SPARSE_GATHER].alignment_bytes = graph->tensors[SPARSE_SCATTER].alignment_bytes =
        dtypes[DTYPE_I32].bytes;
    return true;
}

static void describe(const struct graph *graph, struct text *text)
{
    struct sparse_shape shape = sparse_shape_of(graph);
    int64_t alignments[] = {0, 0, 0, dtypes[DTYPE_I32].bytes, dtypes[DTYPE_I32].bytes};
    bool full = true;

    text_add(text, " rows=%" PRId64 " k=%" PRId64 " n=%" PRId64, shape.most_rows, shape.k, shape.n);
    for (int i = SPARSE_A; i <= SPARSE_D; i++) {
        alignments[i] = graph->tensors[i].alignment_bytes;
        full = full && alignments[i] == SPARSE_ALIGNMENT_CAP;
    }
    if (!full)
        words_write_each(text, "align", alignments, COUNT_OF(alignments), ',');
}

#define SPARSE_SYNTAX(name, form, dtype)                                                        \
    static bool build_##name(struct words *words, const struct problem_type *type,              \
                             struct graph *graph)                                               \
    {                                                                                           \
        (void)type;                                                                             \
        return build(words, form, dtype, graph);                                                \
    }                                                                                           \
    const struct type_syntax sparse_##name##_syntax = {"rows k n", "dtype align", build_##name, \
                                                       .describe = describe};

SPARSE_SYNTAX(f16_nn, SPARSE_NN, DTYPE_F16)
SPARSE_SYNTAX(f32_nn, SPARSE_NN, DTYPE_F32)
SPARSE_SYNTAX(f32_tn, SPARSE_TN, DTYPE_F32)
SPARSE_SYNTAX(f32_nt, SPARSE_NT, DTYPE_F32)
