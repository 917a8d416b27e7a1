/* This is the backend of the family "pretune_rewrite", which proto/rewrites/rewrite.h describes.
 * An op owns the op of its inner problem and a step for each buffer. The workspace holds the staged
 * copies, and then the inner op's own workspace. A stored plan is the inner op's. */
#include "proto/rewrites/rewrite.h"

#include <string.h>

#include "client/gpu/families/cublaslt/cublaslt.h"
#include "client/gpu/families/rewrite/staging.h"

struct rewrite_state {
    struct rewrite rewrite;
    pretune_op *inner;
    struct staging steps[REWRITE_MAX_BUFFERS];
};

static struct choice inner_choice_of(const struct choice *outer)
{
    struct choice inner = *outer;

    inner.algo_id = choice_knob(outer, INNER_ALGO_KNOB, -1);
    inner.knob_count = 0;
    for (size_t i = 0; i < outer->knob_count; i++)
        if (strcmp(outer->knobs[i].name, INNER_FAMILY_KNOB) != 0 &&
            strcmp(outer->knobs[i].name, INNER_ALGO_KNOB) != 0)
            inner.knobs[inner.knob_count++] = outer->knobs[i];
    return inner;
}

/* Returns NULL unless the choice names a family that can run the inner problem. */
static const struct backend *inner_backend_of(const struct choice *choice,
                                              const struct problem *inner)
{
    static const struct backend *const backends[INNER_FAMILY_COUNT] = {
        [INNER_CUBLASLT] = &cublaslt_backend,
        [INNER_CUDNN] = &cudnn_backend,
        [INNER_DEPTHWISE] = &depthwise_backend,
    };
    int64_t number = choice_knob(choice, INNER_FAMILY_KNOB, -1);

    if (number < 0 || number >= INNER_FAMILY_COUNT)
        return NULL;
    const struct family *family = backends[number]->family;
    return family->supports(inner) && rewrite_inner_family(choice->algo_id, family->name) == number
               ? backends[number]
               : NULL;
}

static bool prepare_with(pretune_op *op, const ProtobufCBinaryData *plan, struct error *error)
{
    struct rewrite_state *state = op->state;
    struct choice choice = inner_choice_of(&op->choice);
    struct problem inner;

    if (!rewrite_of(&op->graph, op->choice.algo_id, &state->rewrite))
        return fail(error, STATUS_UNSUPPORTED, "%s does not apply to this problem",
                    rewrite_name(op->choice.algo_id));
    if (!problem_parse(state->rewrite.inner.text, &inner, error))
        return false;
    const struct backend *backend = inner_backend_of(&op->choice, &inner);
    if (!backend || (plan && !backend->load))
        return fail(error, STATUS_UNSUPPORTED, "its inner family cannot run %.300s",
                    state->rewrite.inner.text);
    state->inner = op_prepare(op->gpu, backend, &inner.graph, &choice, plan, error);
    if (!state->inner)
        return false;
    op->workspace_bytes = state->rewrite.staged_bytes + state->inner->workspace_bytes;
    op->runs_in_pieces = state->rewrite.pieces.count > 1;
    for (int i = 0; i < state->rewrite.buffer_count; i++)
        if (!staging_prepare(&state->steps[i], op, &state->rewrite, i, error))
            return false;
    return true;
}

static bool prepare(pretune_op *op, struct error *error)
{
    return prepare_with(op, NULL, error);
}

static bool load(pretune_op *op, ProtobufCBinaryData plan, struct error *error)
{
    return prepare_with(op, &plan, error);
}

static bool save(pretune_op *op, ProtobufCBinaryData *plan, struct error *error)
{
    pretune_op *inner = ((struct rewrite_state *)op->state)->inner;

    return inner->backend->save ? inner->backend->save(inner, plan, error)
                                : fail(error, STATUS_UNSUPPORTED, "its inner family has no plans");
}

/* Gives the inner product its part of C. With a beta of 0, C is not read. */
static bool stage_c(const pretune_op *op, const struct operands *operands, int64_t piece,
                    struct scaling *inner, struct error *error)
{
    const struct staging *step = &((const struct rewrite_state *)op->state)->steps[MATMUL_C];
    void *c = (void *)operands->scaling.c;

    if (!c)
        return true;
    *inner = operands->scaling;
    inner->c = staging_inner_address(step, c, operands->workspace, piece);
    return op_scale_is_zero(lt_scale_dtype(&op->graph), inner->beta) ||
           staging_copy(step, INTO_WORKSPACE, c, operands, piece, error);
}

static bool launch_piece(const pretune_op *op, const struct operands *operands, int64_t piece,
                         struct error *error)
{
    const struct rewrite_state *state = op->state;
    int output = graph_output_index(&op->graph);
    void *buffers[REWRITE_MAX_BUFFERS];
    struct operands inner = {buffers, operands->workspace, .stream = operands->stream};

    if (state->rewrite.staged_bytes > 0)
        inner.workspace = (char *)operands->workspace + state->rewrite.staged_bytes;
    for (int i = 0; i < state->rewrite.buffer_count; i++) {
        const struct staging *step = &state->steps[i];
        buffers[step->buffer->inner_index] =
            staging_inner_address(step, operands->buffers[i], operands->workspace, piece);
        if (i != output && (piece == 0 || staging_has_pieces(step)) &&
            !staging_copy(step, INTO_WORKSPACE, operands->buffers[i], operands, piece, error))
            return false;
    }
    return stage_c(op, operands, piece, &inner.scaling, error) &&
           op_queue(state->inner, &inner, error) &&
           staging_copy(&state->steps[output], OUT_OF_WORKSPACE, operands->buffers[output],
                        operands, piece, error);
}

static bool launch(pretune_op *op, const struct operands *operands, struct error *error)
{
    const struct rewrite_state *state = op->state;

    for (int64_t piece = 0; piece < state->rewrite.pieces.count; piece++)
        if (!launch_piece(op, operands, piece, error))
            return false;
    return true;
}

static void release(pretune_op *op)
{
    struct rewrite_state *state = op->state;

    for (size_t i = 0; i < COUNT_OF(state->steps); i++)
        staging_release(&state->steps[i]);
    pretune_op_destroy(state->inner);
}

const struct backend rewrite_backend = {
    .family = &rewrite_family,
    .takes_scaling = true,
    .state_bytes = sizeof(struct rewrite_state),
    .prepare = prepare,
    .launch = launch,
    .release = release,
    .save = save,
    .load = load,
};
