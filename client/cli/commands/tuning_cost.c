#include "client/cli/commands/tuning_cost.h"

#include "proto/result/candidate.h"
#include "proto/types/conv.h"

/* From tuning the shipped lists on an H100. */
#define BASE_MS 40
#define COMPILING_MS 900
#define BYTES_PER_MS 4e6
#define PRODUCTS_PER_MS 2e9
#define EXHAUSTIVE_MS 2000
#define EXHAUSTIVE_HALF_CONV_MS 12000 /* its compiled engines have large grids of knobs */
#define EXHAUSTIVE_RUNS 8
#define MOST_MS 1e7

/* cuDNN's first suggestions for these are compiled at run time. */
static bool is_compiled(const struct problem *problem)
{
    const struct graph *graph = &problem->graph;

    if (problem->type->class != CLASS_GRAPH)
        return false;
    if (problem->type->syntax != &conv_syntax)
        return true;
    return conv_groups(graph) > 1 && graph->tensors[CONV_W].dims[1] == 1;
}

static double knob_search_ms(const struct problem *problem)
{
    const struct graph *graph = &problem->graph;

    return problem->type->class == CLASS_GRAPH && problem->type->syntax == &conv_syntax &&
                   conv_groups(graph) == 1 &&
                   (DTYPE_BIT(graph->tensors[CONV_X].dtype) & DTYPES_HALF)
               ? EXHAUSTIVE_HALF_CONV_MS
               : EXHAUSTIVE_MS;
}

static double running_ms(const struct graph *graph)
{
    double bytes = 0;

    for (int i = 0; i < graph_buffer_count(graph); i++)
        bytes += (double)tensor_span_bytes(&graph->tensors[i]);
    double ms = bytes / BYTES_PER_MS + graph_product_count(graph) / PRODUCTS_PER_MS;
    return ms < MOST_MS ? ms : MOST_MS;
}

uint64_t cost_of(const struct problem_key *key, Pretune__Effort effort)
{
    bool exhaustive = effort == EFFORT_EXHAUSTIVE;
    struct problem problem;
    struct error ignored;

    if (key->has_empty_tensor)
        return 1;
    if (key->type->class == CLASS_CAPTURED || !problem_parse(key->canonical, &problem, &ignored))
        return BASE_MS + COMPILING_MS + (exhaustive ? EXHAUSTIVE_MS : 0);
    double ms = BASE_MS + (is_compiled(&problem) ? COMPILING_MS : 0);
    if (exhaustive)
        ms += knob_search_ms(&problem);
    if (effort != EFFORT_HEURISTIC)
        ms += running_ms(&problem.graph) * (exhaustive ? EXHAUSTIVE_RUNS : 1);
    return (uint64_t)ms;
}
