#include "client/gpu/families/sparse/sparse_separate.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "client/gpu/families/cublaslt/cublaslt.h"

#define PART_ALIGNMENT 256

EMBED_KERNELS(move_kernels, "client/gpu/families/sparse/sparse_move.fatbin");

/* The workspace holds A's rows, then B's or D's, then what cuBLASLt needs. */
struct separate_state {
    CUmodule module;
    uint64_t second_offset;
    uint64_t library_offset;
    uint64_t library_bytes;
    struct lt_matmul matmul;
    int64_t asked_rows;
    int64_t described_rows; /* more, if the algo does not take that many */
};

struct sparse_matrix sparse_matrix_of(const struct graph *graph, const struct operands *operands,
                                      enum sparse_input which)
{
    const struct tensor *tensor = &graph->tensors[which];
    enum sparse_input scattered = graph->operations[0].sparse == SPARSE_TN ? SPARSE_B : SPARSE_D;

    return (struct sparse_matrix){
        .data = operands->buffers[which],
        .index = which == SPARSE_A    ? operands->buffers[SPARSE_GATHER]
                 : which == scattered ? operands->buffers[SPARSE_SCATTER]
                                      : NULL,
        .columns = (int32_t)tensor->dims[1],
        .is_wide = tensor->alignment_bytes >= SPARSE_VECTOR_BYTES &&
                   tensor->dims[1] * dtypes[tensor->dtype].bytes % SPARSE_VECTOR_BYTES == 0,
    };
}

/* In BLAS's terms each matrix is transposed, so the operands change places. */
void separate_product(const struct graph *graph, int64_t rows, struct problem *product)
{
    static const char *const flags[] = {[SPARSE_NN] = "nn", [SPARSE_NT] = "tn", [SPARSE_TN] = "nt"};
    struct sparse_shape shape = sparse_shape_of(graph);
    bool sums_rows = shape.form == SPARSE_TN;
    struct error ignored;
    char line[160];

    snprintf(line, sizeof line,
             "matmul m=%" PRId64 " n=%" PRId64 " k=%" PRId64 " trans=%s dtype=%s align=%" PRId64
             ",256,%" PRId64,
             shape.n, sums_rows ? shape.k : rows, sums_rows ? rows : shape.k, flags[shape.form],
             dtypes[shape.dtype].name,
             sums_rows ? PART_ALIGNMENT : graph->tensors[SPARSE_B].alignment_bytes,
             sums_rows ? graph->tensors[SPARSE_D].alignment_bytes : PART_ALIGNMENT);
    problem_parse(line, product, &ignored);
}

static bool describe(pretune_op *op, int64_t rows, uint64_t *library_bytes, struct error *error)
{
    struct separate_state *state = op->state;
    struct problem product;

    lt_free(op->gpu, &state->matmul);
    state->matmul = (struct lt_matmul){0};
    state->asked_rows = 0;
    state->described_rows = rows;
    separate_product(&op->graph, rows, &product);
    return lt_describe(op->gpu, &product.graph, choice_knob(&op->choice, LT_TF32_KNOB, 0),
                       &state->matmul, error) &&
           lt_check(op->gpu, &state->matmul, (const cublasLtMatmulAlgo_t *)op->choice.state,
                    library_bytes, error);
}

static bool prepare(pretune_op *op, struct error *error)
{
    struct sparse_shape shape = sparse_shape_of(&op->graph);
    struct separate_state *state = op->state;
    uint64_t column_bytes = (uint64_t)(shape.most_rows * dtypes[shape.dtype].bytes);

    if (op->choice.state_bytes != sizeof(cublasLtMatmulAlgo_t))
        return fail(error, STATUS_INVALID, "the candidate holds no cuBLASLt algo");
    state->module = gpu_module(op->gpu, move_kernels, error);
    if (!state->module || !describe(op, shape.most_rows, &state->library_bytes, error))
        return false;
    state->second_offset = column_bytes * (uint64_t)shape.k;
    state->library_offset = state->second_offset + column_bytes * (uint64_t)shape.n;
    op->workspace_bytes = state->library_offset + state->library_bytes;
    return true;
}

static bool fit_rows(pretune_op *op, int64_t rows, struct error *error)
{
    struct separate_state *state = op->state;
    uint64_t bytes;

    if (rows != state->asked_rows &&
        !(describe(op, rows, &bytes, error) && bytes <= state->library_bytes) &&
        !describe(op, sparse_shape_of(&op->graph).most_rows, &bytes, error))
        return false;
    state->asked_rows = rows;
    return true;
}

/* Gathers A or B, or scatters into D. */
static bool move(const pretune_op *op, const struct operands *operands, enum sparse_input which,
                 char *packed, struct error *error)
{
    const struct separate_state *state = op->state;
    const struct dtype_info *dtype = &dtypes[op->graph.tensors[which].dtype];
    struct sparse_matrix matrix = sparse_matrix_of(&op->graph, operands, which);
    struct move_arguments arguments = {
        matrix, packed, operands->rows, state->described_rows,
        matrix.columns / (matrix.is_wide ? SPARSE_VECTOR_BYTES / dtype->bytes : 1)};
    int64_t blocks = howmany(arguments.padded_rows * arguments.row_units, KERNEL_THREADS);
    char name[24];

    snprintf(name, sizeof name, "%s_%s%s", which == SPARSE_D ? "scatter" : "gather", dtype->name,
             matrix.is_wide ? "_wide" : "");
    if (blocks > INT32_MAX)
        return fail(error, STATUS_UNSUPPORTED, "%" PRId64 " blocks do not fit in one grid", blocks);
    return gpu_launch(
        op->gpu,
        (struct kernel_launch){state->module, name, (uint32_t)blocks, .stream = operands->stream},
        &arguments, error);
}

static bool multiply(const pretune_op *op, const struct operands *operands, const void *left,
                     void *result, bool adds, struct error *error)
{
    const struct separate_state *state = op->state;
    const struct lt_matmul *m = &state->matmul;
    const void *one = op_scale_one(DTYPE_F32);

    return CUBLASLT_CALL(&op->gpu->vendor, error, cublasLtMatmul, op->gpu->cublaslt, m->operation,
                         one, left, m->a, operands->workspace, m->b, adds ? one : op_scale_zero(),
                         result, m->c, result, m->c, (const cublasLtMatmulAlgo_t *)op->choice.state,
                         (char *)operands->workspace + state->library_offset, state->library_bytes,
                         operands->stream);
}

static bool launch(pretune_op *op, const struct operands *operands, struct error *error)
{
    char *second =
        (char *)operands->workspace + ((const struct separate_state *)op->state)->second_offset;

    if (!fit_rows(op, operands->rows, error) ||
        !move(op, operands, SPARSE_A, operands->workspace, error))
        return false;
    if (op->graph.operations[0].sparse == SPARSE_TN)
        return move(op, operands, SPARSE_B, second, error) &&
               multiply(op, operands, second, operands->buffers[SPARSE_D], true, error);
    return multiply(op, operands, operands->buffers[SPARSE_B], second, false, error) &&
           move(op, operands, SPARSE_D, second, error);
}

static void release(pretune_op *op)
{
    lt_free(op->gpu, &((struct separate_state *)op->state)->matmul);
}

const struct backend sparse_separate_backend = {
    .family = &sparse_separate_family,
    .state_bytes = sizeof(struct separate_state),
    .prepare = prepare,
    .launch = launch,
    .release = release,
};
