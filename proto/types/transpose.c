#include "proto/types/transpose.h"

#define TRANSPOSE_ALIGNMENT_CAP 256

struct tensor transpose_source(const struct graph *graph)
{
    const struct tensor *x = &graph->tensors[TRANSPOSE_X];
    struct tensor source = *x;

    for (int i = 0; i < x->rank; i++) {
        source.dims[i] = x->dims[graph->operations[0].permutation[i]];
        source.strides[i] = x->strides[graph->operations[0].permutation[i]];
    }
    return source;
}

static void read_permutation(struct words *words, int rank, int64_t *permutation)
{
    int count = words_numbers(words, "perm", 0, MAX_RANK - 1, MAX_RANK, permutation);
    unsigned seen = 0;

    for (int i = 0; i < count; i++)
        seen |= 1U << permutation[i];
    if (count != rank || seen != (1U << rank) - 1)
        words_refuse(words, "perm=%.80s must name each of x's dimensions, 0 to %d, once",
                     words_value(words, "perm"), rank - 1);
}

static bool build(struct words *words, const struct problem_type *type, struct graph *graph)
{
    struct tensor *x = &graph->tensors[TRANSPOSE_X];
    struct tensor *y = &graph->tensors[TRANSPOSE_Y];
    struct operation *permute = &graph->operations[graph->operation_count++];

    graph->tensor_count = 2;
    x->name = "x";
    x->dtype = words_dtype(words, "dtype", DTYPES_ALL, DTYPE_F32);
    x->rank = words_numbers(words, "x", 0, MAX_DIMENSION, MAX_RANK, x->dims);
    *permute = (struct operation){.kind = type->kind,
                                  .input_count = 1,
                                  .output_count = 1,
                                  .outputs = {TRANSPOSE_Y},
                                  .compute = x->dtype};
    read_permutation(words, x->rank, permute->permutation);
    if (!words_ok(words) || !tensor_check_size(x, words->error))
        return false;
    tensor_packed_strides(x, false, x->strides);
    *y = transpose_source(graph);
    y->name = "y";
    tensor_packed_strides(y, false, y->strides);
    words_alignment(words, TRANSPOSE_ALIGNMENT_CAP, graph);
    return words_ok(words);
}

static void describe(const struct graph *graph, struct text *text)
{
    const struct tensor *x = &graph->tensors[TRANSPOSE_X];

    text_add(text, " x=");
    text_add_numbers(text, x->dims, x->rank, 'x');
    text_add(text, " perm=");
    text_add_numbers(text, graph->operations[0].permutation, x->rank, ',');
    text_add(text, " dtype=%s", dtypes[x->dtype].name);
    words_write_alignment(text, graph);
}

const struct type_syntax transpose_syntax = {
    .required = "x perm",
    .optional = "dtype align",
    .build = build,
    .describe = describe,
};
