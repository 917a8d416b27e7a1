#include "proto/problem/problem.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "proto/cudnn/captured.h"
#include "proto/cudnn/cudnn_read.h"
#include "proto/types/attention.h"
#include "proto/types/conv.h"
#include "proto/types/fused.h"
#include "proto/types/matmul.h"
#include "proto/types/pool.h"
#include "proto/types/sparse.h"
#include "proto/types/transpose.h"

/* The first twenty are in the order of PaddlePaddle's autotune cache. */
const struct problem_type problem_types[TYPE_COUNT] = {
    {"legacy_conv_forward", &conv_syntax, CLASS_LEGACY_CONV, OP_CONV_FORWARD},
    {"legacy_conv_backward_data", &conv_syntax, CLASS_LEGACY_CONV, OP_CONV_BACKWARD_DATA},
    {"legacy_conv_backward_filter", &conv_syntax, CLASS_LEGACY_CONV, OP_CONV_BACKWARD_FILTER},
    {"transpose", &transpose_syntax, CLASS_TRANSPOSE, OP_PERMUTE},
    {"matmul", &matmul_syntax, CLASS_MATMUL, OP_MATMUL},
    {"gather_gemm_scatter_f16_nn", &sparse_f16_nn_syntax, CLASS_SPARSE, OP_SPARSE_GEMM},
    {"gather_gemm_scatter_f32_nn", &sparse_f32_nn_syntax, CLASS_SPARSE, OP_SPARSE_GEMM},
    {"gather_gemm_scatter_f32_tn", &sparse_f32_tn_syntax, CLASS_SPARSE, OP_SPARSE_GEMM},
    {"gather_gemm_scatter_f32_nt", &sparse_f32_nt_syntax, CLASS_SPARSE, OP_SPARSE_GEMM},
    {"conv_forward", &conv_syntax, CLASS_GRAPH, OP_CONV_FORWARD},
    {"conv_backward_data", &conv_syntax, CLASS_GRAPH, OP_CONV_BACKWARD_DATA},
    {"conv_backward_filter", &conv_syntax, CLASS_GRAPH, OP_CONV_BACKWARD_FILTER},
    {"scale_bias_relu_conv_bnstats", &conv_bnstats_syntax, CLASS_GRAPH, OP_CONV_FORWARD},
    {"bn_finalize", &bn_finalize_syntax, CLASS_GRAPH, OP_BN_FINALIZE},
    {"scale_bias_add_relu", &scale_bias_add_relu_syntax, CLASS_GRAPH, OP_RELU},
    {"dgrad_drelu_bn_bwd_weight", &dgrad_drelu_syntax, CLASS_GRAPH, OP_CONV_BACKWARD_DATA},
    {"dbn_apply", &dbn_apply_syntax, CLASS_GRAPH, OP_MUL},
    {"bn_act_wgrad", &bn_act_wgrad_syntax, CLASS_GRAPH, OP_CONV_BACKWARD_FILTER},
    {"pooling_forward", &pool_syntax, CLASS_GRAPH, OP_POOL_FORWARD},
    {"pooling_backward", &pool_syntax, CLASS_GRAPH, OP_POOL_BACKWARD},
    {"conv_bias_activation", &conv_bias_activation_syntax, CLASS_GRAPH, OP_CONV_FORWARD},
    {"batchnorm_inference", &batchnorm_inference_syntax, CLASS_GRAPH, OP_SUB},
    {"attention_forward", &attention_forward_syntax, CLASS_GRAPH, OP_ATTENTION_FORWARD},
    {"attention_backward", &attention_backward_syntax, CLASS_GRAPH, OP_ATTENTION_BACKWARD},
    {.name = CAPTURED_TYPE, .class = CLASS_CAPTURED},
};

const struct problem_type *problem_type_find(const char *name, struct error *error)
{
    char list[640];

    for (int i = 0; i < TYPE_COUNT; i++)
        if (strcasecmp(problem_types[i].name, name) == 0)
            return &problem_types[i];

    struct text names = text_on(list, sizeof list);
    for (int i = 0; i < TYPE_COUNT; i++)
        text_add(&names, " %s", problem_types[i].name);
    error_set(error, STATUS_INVALID, "\"%.60s\" is not a problem type; choose from:%s", name, list);
    return NULL;
}

/* A sum of no terms is answered with a plain fill, which suits neither a bias nor gaps. */
static bool check_empty_sum(const struct problem *problem, struct error *error)
{
    const struct graph *graph = &problem->graph;
    const struct tensor *output = graph_output(graph);

    if (!graph_has_empty_tensor(graph) || graph_has_empty_outputs(graph))
        return true;
    if (!problem->type->syntax->fills_empty_sums)
        return fail(error, STATUS_INVALID,
                    "an input is empty and an output is not; %s has no answer for that",
                    problem->type->name);
    if (graph_has_operation(graph, OP_ADD) || tensor_has_gaps(output))
        return fail(error, STATUS_INVALID,
                    "an input is empty, so nothing is multiplied; with a bias or a strided "
                    "output, fill the output yourself");
    return true;
}

static bool read_uids(struct words *words, struct graph *exact)
{
    int count = graph_uid_count(exact);
    int64_t uids[MAX_TENSORS] = {0};

    if (words_numbers(words, "uids", 0, MAX_UID, MAX_TENSORS, uids) != count)
        words_refuse(words, "uids needs %d numbers, one for each buffer%s", count,
                     exact->constant_count ? " and constant" : "");
    for (int i = 0; i < count; i++) {
        exact->tensors[i].uid = uids[i];
        for (int j = 0; j < i; j++)
            if (uids[j] == uids[i])
                words_refuse(words, "uids gives two buffers the same number");
    }
    for (int i = count; i < exact->tensor_count; i++)
        for (int j = 0; j < count; j++)
            if (exact->tensors[i].uid == uids[j])
                exact->tensors[i].uid = MAX_UID + i;
    return words_ok(words);
}

static bool parse_captured(const char *json, struct problem *problem, struct error *error)
{
    json_t *descriptors = captured_parse(json, error);
    json_t *type = NULL;

    for (size_t i = 0; !type && i < json_array_size(descriptors); i++)
        type = captured_attribute(json_array_get(descriptors, i), CAPTURED_DATA_TYPE);
    /* 0 is CUDNN_DATA_FLOAT. All that matters is whether tensor cores would mean TF32. */
    if (!cudnn_read_captured(descriptors, &problem->graph))
        problem->graph.tensors[0].dtype = captured_number(type, 2) == 0 ? DTYPE_F32 : DTYPE_F16;
    problem->graph.captured = json;
    problem->exact = problem->graph;
    problem->type = problem_type_find(CAPTURED_TYPE, error);
    json_decref(descriptors);
    return descriptors;
}

static bool parse_words(struct words *words, struct problem *problem, struct error *error)
{
    const struct type_syntax *syntax = problem->type->syntax;

    if (!words_expect(words, syntax->required, syntax->optional) ||
        !syntax->build(words, problem->type, &problem->exact))
        return false;
    problem->exact.dynamic = words_flag(words, "dynamic", false);
    if (problem->exact.dynamic && problem->type->class != CLASS_GRAPH)
        words_refuse(words, "%s compiles nothing, so it cannot be dynamic", problem->type->name);
    if (!words_ok(words))
        return false;
    problem->graph = problem->exact;
    if (syntax->canonicalize)
        syntax->canonicalize(&problem->graph);
    if (!graph_check(&problem->graph, error) || !check_empty_sum(problem, error))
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

static void describe(const struct problem_type *type, const struct graph *graph, struct text *text)
{
    text_add(text, "%s", type->name);
    type->syntax->describe(graph, text);
    if (graph->dynamic)
        words_write_flag(text, "dynamic", true);
}

void problem_format(const struct problem *problem, struct problem_text *canonical)
{
    struct text text = text_on(canonical->text, sizeof canonical->text);

    describe(problem->type, &problem->graph, &text);
}

void problem_format_exact(const struct problem_type *type, const struct graph *exact,
                          struct problem_text *line)
{
    struct text text = text_on(line->text, sizeof line->text);

    describe(type, exact, &text);
    for (int i = 0; i < graph_uid_count(exact); i++)
        text_add(&text, "%s%" PRId64, i ? "," : " uids=", exact->tensors[i].uid);
}
