#include "proto/rewrites/rewrite.h"

#include <string.h>
#include <sys/param.h>

#include "proto/rewrites/conv_rewrites.h"
#include "proto/rewrites/padding.h"
#include "proto/types/conv.h"

/* A problem with fewer products takes about as long as one launch, which no rewrite can beat. */
#define LEAST_PRODUCTS 0x1p20

static const struct {
    const char *name;
    bool is_for_products;
    bool (*apply)(const struct graph *graph, struct rewrite *rewrite);
} kinds[REWRITE_KIND_COUNT] = {
    [REWRITE_PAD] = {"pretune_pad", true, padding_apply},
    [REWRITE_CHANNELS_LAST] = {"pretune_channels_last", false, conv_rewrites_channels_last},
    [REWRITE_SPACE_TO_DEPTH] = {"pretune_space_to_depth", false, conv_rewrites_space_to_depth},
    [REWRITE_PRODUCT] = {"pretune_product", false, conv_rewrites_product},
    [REWRITE_FORWARD] = {"pretune_forward", false, conv_rewrites_forward},
    [REWRITE_WIDE_WINDOWS] = {"pretune_wide_windows", false, conv_rewrites_wide_windows},
    [REWRITE_PAD_GROUPS] = {"pretune_pad_groups", false, conv_rewrites_pad_groups},
};

static bool is_kind(int64_t kind)
{
    return kind >= 0 && kind < REWRITE_KIND_COUNT;
}

static bool make_canonical(struct problem_text *line)
{
    struct problem problem;

    if (!problem_parse(line->text, &problem, &(struct error){0}))
        return false;
    problem_format(&problem, line);
    return true;
}

bool rewrite_of(const struct graph *graph, int64_t kind, struct rewrite *rewrite)
{
    if (!is_kind(kind) || kinds[kind].is_for_products != (graph->operations[0].kind == OP_MATMUL) ||
        graph->dynamic || graph_has_empty_tensor(graph) ||
        graph_product_count(graph) < LEAST_PRODUCTS)
        return false;
    *rewrite = (struct rewrite){.buffer_count = graph_buffer_count(graph),
                                .pieces = {AXIS_NONE, .count = 1}};
    return kinds[kind].apply(graph, rewrite) && make_canonical(&rewrite->inner);
}

bool supports_rewrites(const struct problem *problem)
{
    const struct problem_type *type = problem->type;
    struct rewrite rewrite;

    if (type->class != CLASS_MATMUL && (type->class != CLASS_GRAPH || type->syntax != &conv_syntax))
        return false;
    for (int kind = 0; kind < REWRITE_KIND_COUNT; kind++)
        if (rewrite_of(&problem->graph, kind, &rewrite))
            return true;
    return false;
}

const char *rewrite_name(int64_t kind)
{
    return is_kind(kind) ? kinds[kind].name : rewrite_family.name;
}

/* A padded product has to take an alpha and a beta, and must not need cuDNN. */
int64_t rewrite_inner_family(int64_t kind, const char *family)
{
    static const struct family *const families[INNER_FAMILY_COUNT] = {
        [INNER_CUBLASLT] = &cublaslt_family,
        [INNER_CUDNN] = &cudnn_family,
        [INNER_DEPTHWISE] = &depthwise_family,
    };

    for (int64_t number = 0; is_kind(kind) && number < INNER_FAMILY_COUNT; number++)
        if (strcmp(families[number]->name, family) == 0)
            return !kinds[kind].is_for_products || number == INNER_CUBLASLT ? number : -1;
    return -1;
}

void rewrite_reserve(struct rewrite *rewrite, struct rewritten_buffer *buffer, int64_t bytes)
{
    buffer->is_staged = true;
    buffer->offset_bytes = rewrite->staged_bytes;
    rewrite->staged_bytes += (uint64_t)roundup(bytes, STAGED_ALIGNMENT_BYTES);
}
