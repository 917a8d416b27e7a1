#include "proto/problem.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "proto/captured.h"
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
    {.name = CAPTURED_TYPE, .class = CLASS_CAPTURED},
};

const struct problem_type *problem_type_find(const char *name, struct error *error)
{
    char list[512];

    for (int i = 0; i < TYPE_COUNT; i++)
        if (strcasecmp(problem_types[i].name, name) == 0)
            return &problem_types[i];

    struct text names = text_on(list, sizeof list);
    for (int i = 0; i < TYPE_COUNT; i++)
        if (problem_types[i].class)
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

static bool read_uids(struct words *words, struct graph *exact)
{
    int count = graph_buffer_count(exact);
    int64_t uids[MAX_TENSORS] = {0};

    if (words_numbers(words, "uids", 0, MAX_UID, MAX_TENSORS, uids) != count)
        words_refuse(words, "uids needs %d numbers, one for each buffer", count);
    for (int i = 0; i < count; i++) {
        exact->tensors[i].uid = uids[i];
        for (int j = 0; j < i; j++)
            if (uids[j] == uids[i])
                words_refuse(words, "uids gives two buffers the same number");
    }
    return words_ok(words);
}

static bool parse_captured(const char *json, struct problem *problem, struct error *error)
{
    json_t *descriptors = captured_parse(json, error);
    json_t *type = NULL;

    for (size_t i = 0; !type && i < json_array_size(descriptors); i++)
        type = captured_attribute(json_array_get(descriptors, i), CAPTURED_DATA_TYPE);
    /* 0 is CUDNN_DATA_FLOAT. All that matters is whether tensor cores would mean TF32. */
    problem->graph.tensors[0].dtype = captured_number(type, 2) == 0 ? DTYPE_F32 : DTYPE_F16;
    problem->graph.captured = json;
    problem->exact = problem->graph;
    problem->type = problem_type_find(CAPTURED_TYPE, error);
    json_decref(descriptors);
    return descriptors;
}

static bool parse_words(struct words *words, struct problem *problem, struct error *error)
{
    const struct builder *builder = problem->type->builder;

    if (!builder)
        return fail(error, STATUS_INVALID, "this version of pretune cannot tune the type %s",
                    problem->type->name);
    if (!words_expect(words, builder->required, builder->optional) ||
        !builder->build(words, problem->type->kind, &problem->exact))
        return false;
    problem->graph = problem->exact;
    if (builder->canonicalize)
        builder->canonicalize(&problem->graph);
    if (!graph_check(&problem->graph, error) || !check_empty_sum(&problem->graph, error))
        return false;
    if (!words_value(words, "uids")) {
        problem->exact = problem->graph;
        return true;
    }
    if (problem->type->class != CLASS_GRAPH)
        return fail(error, STATUS_INVALID, "%s has no stored plans, so it takes no uids",
                    problem->type->name);
    return read_uids(words, &problem->exact);
}

bool problem_parse(const char *line, struct problem *problem, struct error *error)
{
    const char *json = captured_in_line(line);
    struct words words;

    memset(problem, 0, sizeof *problem);
    if (json)
        return parse_captured(json, problem, error);
    if (!words_split(&words, line, error))
        return false;
    problem->type = problem_type_find(words.type, error);
    if (problem->type && problem->type->class == CLASS_CAPTURED)
        return parse_captured("", problem, error);
    return problem->type && parse_words(&words, problem, error);
}

void problem_format(const struct problem *problem, struct problem_text *canonical)
{
    struct text text = text_on(canonical->text, sizeof canonical->text);

    text_add(&text, "%s", problem->type->name);
    problem->type->builder->describe(&problem->graph, &text);
}

void problem_format_exact(const struct problem_type *type, const struct graph *exact,
                          struct problem_text *line)
{
    struct text text = text_on(line->text, sizeof line->text);

    text_add(&text, "%s", type->name);
    type->builder->describe(exact, &text);
    for (int i = 0; i < graph_buffer_count(exact); i++)
        text_add(&text, "%s%" PRId64, i ? "," : " uids=", exact->tensors[i].uid);
}
