#include "proto/problem.h"

#include <string.h>
#include <strings.h>

#include "proto/conv.h"
#include "proto/matmul.h"
#include "proto/transpose.h"

/* The first twenty are in the order of PaddlePaddle's autotune cache. */
const struct problem_type problem_types[TYPE_COUNT] = {
    {"legacy_conv_forward", &conv_builder, CLASS_LEGACY_CONV, OP_CONV_FORWARD},
    {"legacy_conv_backward_data", &conv_builder, CLASS_LEGACY_CONV, OP_CONV_BACKWARD_DATA},
    {"legacy_conv_backward_filter", &conv_builder, CLASS_LEGACY_CONV, OP_CONV_BACKWARD_FILTER},
    {"transpose", &transpose_builder, CLASS_TRANSPOSE, OP_PERMUTE},
    {"matmul", &matmul_builder, CLASS_MATMUL, OP_MATMUL},
    {.name = "gather_gemm_scatter_f16_nn"},
    {.name = "gather_gemm_scatter_f32_nn"},
    {.name = "gather_gemm_scatter_f32_tn"},
    {.name = "gather_gemm_scatter_f32_nt"},
    {"conv_forward", &conv_builder, CLASS_GRAPH, OP_CONV_FORWARD},
    {"conv_backward_data", &conv_builder, CLASS_GRAPH, OP_CONV_BACKWARD_DATA},
    {"conv_backward_filter", &conv_builder, CLASS_GRAPH, OP_CONV_BACKWARD_FILTER},
    {.name = "scale_bias_relu_conv_bnstats"},
    {.name = "bn_finalize"},
    {.name = "scale_bias_add_relu"},
    {.name = "dgrad_drelu_bn_bwd_weight"},
    {.name = "dbn_apply"},
    {.name = "bn_act_wgrad"},
    {.name = "pooling_forward"},
    {.name = "pooling_backward"},
    {.name = "conv_bias_activation"},
    {.name = "batchnorm_inference"},
    {.name = "graph"},
};

const struct problem_type *problem_type_find(const char *name, struct error *error)
{
    char list[512];

    for (int i = 0; i < TYPE_COUNT; i++)
        if (strcasecmp(problem_types[i].name, name) == 0)
            return &problem_types[i];

    struct text names = text_on(list, sizeof list);
    for (int i = 0; i < TYPE_COUNT; i++)
        if (problem_types[i].builder)
            text_add(&names, " %s", problem_types[i].name);
    error_set(error, STATUS_INVALID, "\"%.60s\" is not a problem type; choose from:%s", name, list);
    return NULL;
}

/* A sum of no terms is answered with a plain fill, which suits neither a bias nor gaps. */
static bool check_empty_sum(const struct graph *graph, struct error *error)
{
    const struct tensor *output = graph_output(graph);

    if (!graph_has_empty_tensor(graph) || tensor_elements(output) == 0)
        return true;
    if (graph_has_operation(graph, OP_ADD) || tensor_has_gaps(output))
        return fail(error, STATUS_INVALID,
                    "an input is empty, so nothing is multiplied; with a bias or a strided "
                    "output, fill the output yourself");
    return true;
}

bool problem_parse(const char *line, struct problem *problem, struct error *error)
{
    struct words words;

    if (!words_split(&words, line, error))
        return false;
    const struct problem_type *type = problem_type_find(words.type, error);
    if (!type)
        return false;
    if (!type->builder)
        return fail(error, STATUS_INVALID, "this version of pretune cannot tune the type %s",
                    type->name);
    memset(problem, 0, sizeof *problem);
    problem->type = type;
    return words_expect(&words, type->builder->required, type->builder->optional) &&
           type->builder->build(&words, type->kind, &problem->graph) &&
           graph_check(&problem->graph, error) && check_empty_sum(&problem->graph, error);
}

void problem_format(const struct problem *problem, struct problem_text *canonical)
{
    struct text text = text_on(canonical->text, sizeof canonical->text);

    text_add(&text, "%s", problem->type->name);
    problem->type->builder->describe(&problem->graph, &text);
}
