#include "proto/problem/type_match.h"

#include <string.h>
#include <sys/param.h>

#include "proto/types/conv.h"
#include "proto/types/graph_builder.h"

static const struct problem_type *conv_type(enum problem_class class, enum operation_kind kind)
{
    const struct problem_type *type = problem_types;

    while (type->class != class || type->kind != kind)
        type++;
    return type;
}

bool type_match_conv(enum problem_class class, const struct graph *graph, struct problem_text *line)
{
    const struct tensor *x = &graph->tensors[CONV_X];
    enum operation_kind kind = graph->operations[0].kind;
    struct problem again;
    struct error ignored;

    for (int i = CONV_X; i <= CONV_Y; i++)
        if (graph->tensors[i].rank != x->rank || !tensor_check_size(&graph->tensors[i], &ignored))
            return false;
    if (x->rank < 3 || x->rank > 2 + MAX_SPATIAL)
        return false;
    problem_format_exact(conv_type(CLASS_GRAPH, kind), graph, line);
    if (!problem_parse(line->text, &again, &ignored) || !graph_same_tensors(&again.exact, graph) ||
        again.exact.operations[0].compute != graph->operations[0].compute)
        return false;
    if (class != CLASS_GRAPH) {
        again.type = conv_type(class, kind);
        problem_format(&again, line);
    }
    return true;
}

bool type_match_legacy(struct graph *graph, bool filter_is_channels_last, struct problem_text *line)
{
    struct conv_attributes *conv = &graph->operations[0].conv;
    struct tensor *w = &graph->tensors[CONV_W];
    struct error ignored;

    if (!tensor_check_size(w, &ignored))
        return false;
    tensor_packed_strides(w, filter_is_channels_last, w->strides);
    memcpy(conv->post_pad, conv->pad, sizeof conv->pad);
    /* This API picks its kernels by the pointers when it runs, so any alignment will do. */
    for (int i = CONV_X; i <= CONV_Y; i++) {
        graph->tensors[i].uid = i;
        graph->tensors[i].alignment_bytes = CUDNN_ALIGNMENT_CAP;
    }
    return type_match_conv(CLASS_LEGACY_CONV, graph, line);
}

/* `ours` is a named type's graph, and `theirs` the program's. partners[i] is the index of their
 * tensor that stands for our tensor i, or NO_TENSOR. */
struct match {
    const struct graph *ours;
    const struct graph *theirs;
    int partners[MAX_TENSORS];
};

static bool same_attributes(const struct operation *a, const struct operation *b)
{
    const struct conv_attributes *x = &a->conv;
    const struct conv_attributes *y = &b->conv;

    if (a->kind != b->kind || a->input_count != b->input_count ||
        a->output_count != b->output_count || a->compute != b->compute ||
        a->propagates_nan != b->propagates_nan)
        return false;
    if (operation_is_pointwise(a->kind))
        return a->factors[0] == b->factors[0] && a->factors[1] == b->factors[1];
    return memcmp(x, y, offsetof(struct conv_attributes, flip)) == 0 && x->flip == y->flip &&
           x->pool == y->pool && memcmp(x->window, y->window, sizeof x->window) == 0;
}

static bool pair(struct match *match, const int *ours, const int *theirs, int count)
{
    for (int port = 0; port < count; port++) {
        const struct tensor *a = &match->ours->tensors[ours[port]];
        const struct tensor *b = &match->theirs->tensors[theirs[port]];
        for (int i = 0; i < match->ours->tensor_count; i++)
            if (i == ours[port]
                    ? match->partners[i] != NO_TENSOR && match->partners[i] != theirs[port]
                    : match->partners[i] == theirs[port])
                return false;
        if (a->dtype != b->dtype || a->is_virtual != b->is_virtual || a->by_value != b->by_value ||
            !tensor_same_dims(a, b))
            return false;
        match->partners[ours[port]] = theirs[port];
    }
    return true;
}

/* Pairs each of our operations, from `last` down, with one of theirs. Going backwards, every
 * operation but those that write the outputs has a tensor that is already paired, which leaves few
 * to try. */
static bool pair_operations(struct match *match, int last) /* NOLINT(misc-no-recursion) */
{
    for (int i = 0; last >= 0 && i < match->theirs->operation_count; i++) {
        const struct operation *ours = &match->ours->operations[last];
        const struct operation *theirs = &match->theirs->operations[i];
        struct match tried = *match;
        if (same_attributes(ours, theirs) &&
            pair(&tried, ours->outputs, theirs->outputs, ours->output_count) &&
            pair(&tried, ours->inputs, theirs->inputs, ours->input_count) &&
            pair_operations(&tried, last - 1)) {
            *match = tried;
            return true;
        }
    }
    return last < 0;
}

static bool find_match(const struct graph *ours, const struct graph *theirs, struct match *match)
{
    *match = (struct match){.ours = ours, .theirs = theirs};
    for (int i = 0; i < MAX_TENSORS; i++)
        match->partners[i] = NO_TENSOR;
    return ours->operation_count == theirs->operation_count &&
           pair_operations(match, ours->operation_count - 1);
}

static bool same_memory(const struct tensor *a, const struct tensor *b)
{
    for (int d = 0; d < a->rank; d++)
        if (a->dims[d] > 1 && a->strides[d] != b->strides[d])
            return false;
    return true;
}

static bool is_of_type(const struct problem_type *type, const struct graph *graph,
                       struct problem_text *line)
{
    struct problem guess = {type, .graph = *graph};
    struct error ignored;
    struct match match;

    /* Alignments are written in the order of the type's buffers, which is not known yet. */
    guess.graph.full_alignment_bytes = 0;
    problem_format(&guess, line);
    if (!problem_parse(line->text, &guess, &ignored) || !find_match(&guess.graph, graph, &match))
        return false;
    for (int i = 0; i < graph_buffer_count(&guess.graph); i++) {
        struct tensor *ours = &guess.graph.tensors[i];
        const struct tensor *theirs = &graph->tensors[match.partners[i]];
        if (!same_memory(ours, theirs))
            return false;
        ours->uid = theirs->uid;
        if (!ours->by_value)
            ours->alignment_bytes = MIN(theirs->alignment_bytes, ours->alignment_bytes);
    }
    problem_format_exact(type, &guess.graph, line);
    return problem_parse(line->text, &guess, &ignored);
}

bool type_match(const struct graph *graph, struct problem_text *line)
{
    if (graph->operation_count == 1 && operation_is_conv(graph->operations[0].kind)) {
        struct graph plain;
        conv_extract(graph, &graph->operations[0], &plain);
        return type_match_conv(CLASS_GRAPH, &plain, line);
    }
    for (const struct problem_type *type = problem_types; type < problem_types + TYPE_COUNT; type++)
        if (type->class == CLASS_GRAPH && type->syntax != &conv_syntax &&
            graph_has_operation(graph, type->kind) && is_of_type(type, graph, line))
            return true;
    return false;
}
