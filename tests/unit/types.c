/* The text of the fused, pooling and sparse types, and how a program's graph finds its type. */
#include <stdlib.h>
#include <string.h>

#include "proto/cudnn/captured.h"
#include "proto/problem/key.h"
#include "proto/problem/topology.h"
#include "proto/problem/type_match.h"
#include "proto/types/sparse.h"
#include "tests/support/graphs.h"
#include "tests/unit/helpers.h"

#define CONV "x=8x16x10x10 k=32 filter=3x3"
#define FULL_CONV CONV " pad=0 stride=1 dilation=1 groups=1"
#define HALF "dtype=f16 layout=nhwc"

/* These are keys in databases. */
static const char *const spellings[][2] = {
    {"scale_bias_relu_conv_bnstats " CONV,
     "scale_bias_relu_conv_bnstats " FULL_CONV " " HALF " prologue=yes"},
    {"scale_bias_relu_conv_bnstats " CONV " prologue=0 align=256",
     "scale_bias_relu_conv_bnstats " FULL_CONV " " HALF " prologue=no"},
    {"bn_finalize c=64", "bn_finalize c=64 dtype=f16"},
    {"bn_finalize c=1 align=4 dtype=bf16",
     "bn_finalize c=1 dtype=bf16 align=4,4,4,4,4,4,16,16,16,4,4,4,4,4,4"},
    {"scale_bias_add_relu x=2x8x4x4", "scale_bias_add_relu x=2x8x4x4 " HALF " dual=no"},
    {"Scale_Bias_Add_ReLU\tx=2x8x4x4 DUAL=True nan=ignore dynamic=on",
     "scale_bias_add_relu x=2x8x4x4 " HALF " dual=yes nan=ignore dynamic=yes"},
    {"dgrad_drelu_bn_bwd_weight " CONV,
     "dgrad_drelu_bn_bwd_weight " FULL_CONV " " HALF " add=no residual=no dual=no"},
    {"dgrad_drelu_bn_bwd_weight " CONV " residual=yes",
     "dgrad_drelu_bn_bwd_weight " FULL_CONV " " HALF " add=no residual=yes dual=no"},
    {"dgrad_drelu_bn_bwd_weight " CONV " add=yes",
     "dgrad_drelu_bn_bwd_weight " FULL_CONV " " HALF " add=yes residual=no dual=no"},
    {"dgrad_drelu_bn_bwd_weight " CONV " add=yes dual=yes",
     "dgrad_drelu_bn_bwd_weight " FULL_CONV " " HALF " add=yes residual=no dual=yes"},
    {"dbn_apply x=2x8x4x4", "dbn_apply x=2x8x4x4 " HALF " dual=no"},
    {"dbn_apply x=2x8x1x1 dual=yes layout=nchw",
     "dbn_apply x=2x8x1x1 dtype=f16 layout=nchw dual=yes"},
    {"bn_act_wgrad " CONV, "bn_act_wgrad " FULL_CONV " " HALF " prologue=yes"},
    {"pooling_forward x=2x8x9x9 window=2",
     "pooling_forward x=2x8x9x9 window=2x2 pad=0 stride=2 mode=max dtype=f32 layout=nhwc"},
    {"pooling_forward x=2x8x9x9 window=3x2 stride=1 index=no layout=nchw",
     "pooling_forward x=2x8x9x9 window=3x2 pad=0 stride=1 mode=max index=no dtype=f32 layout=nchw"},
    {"pooling_backward x=2x8x5x9x9 window=3 pad=1 post_pad=0 mode=avg",
     "pooling_backward x=2x8x5x9x9 window=3x3x3 pad=1 post_pad=0 stride=3 mode=average dtype=f32 "
     "layout=nhwc"},
    {"pooling_backward x=2x8x9x9 window=3 dtype=half",
     "pooling_backward x=2x8x9x9 window=3x3 pad=0 stride=3 mode=max " HALF},
    {"conv_bias_activation " CONV, "conv_bias_activation " FULL_CONV
                                   " dtype=f32 layout=nchw bias=yes residual=no activation=relu"},
    {"conv_bias_activation " CONV " " HALF " residual_scale=0.10 align=32,32,32,4,16",
     "conv_bias_activation " FULL_CONV " " HALF
     " bias=yes residual=yes residual_scale=0.1 activation=relu align=32,32,32,4,16"},
    {"conv_bias_activation " CONV " " HALF " bias=no residual_scale=-0 activation=none",
     "conv_bias_activation " FULL_CONV " " HALF
     " bias=no residual=yes residual_scale=0 activation=none"},
    {"conv_bias_activation x=2x4x9 k=4 filter=3 activation=silu residual_scale=1e2",
     "conv_bias_activation x=2x4x1x9 k=4 filter=1x3 pad=0 stride=1 dilation=1 groups=1 dtype=f32 "
     "layout=nchw bias=yes residual=yes residual_scale=100 activation=swish"},
    {"batchnorm_inference x=16x16x16x16",
     "batchnorm_inference x=16x16x16x16 dtype=f32 layout=nchw"},
    {"conv_forward " CONV " dynamic=yes",
     "conv_forward " FULL_CONV " dtype=f32 layout=nchw dynamic=yes"},
    {"gather_gemm_scatter_f16_nn rows=0 k=4 n=16", "gather_gemm_scatter_f16_nn rows=1024 k=4 n=16"},
    {"gather_gemm_scatter_f32_tn rows=65536 k=4 n=16 dtype=f32",
     "gather_gemm_scatter_f32_tn rows=65536 k=4 n=16"},
    {"gather_gemm_scatter_f32_nt rows=65537 k=4 n=16 align=8",
     "gather_gemm_scatter_f32_nt rows=131072 k=4 n=16 align=8,8,8,4,4"},
};

Test(types, canonical_texts_read_back_to_themselves)
{
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        cr_expect_str_eq(canonical(spellings[i][0]).text, spellings[i][1]);
        cr_expect_str_eq(canonical(spellings[i][1]).text, spellings[i][1]);
    }
}

Test(types, a_bias_and_a_residual_of_one_shape_stay_apart)
{
    const char *words = "conv_bias_activation x=1x4x1x1 k=4 filter=1 uids=1,2,3,4";
    char line[128];

    snprintf(line, sizeof line, "%s bias=no residual=yes", words);
    cr_expect_str_neq(canonical(words).text, canonical(line).text);
}

Test(types, impossible_problems_name_their_cause)
{
    static const char *const cases[][2] = {
        {"dgrad_drelu_bn_bwd_weight " CONV " residual=yes dual=yes", "not both"},
        {"dgrad_drelu_bn_bwd_weight " CONV " dual=2", "choose from: yes no"},
        {"bn_act_wgrad " CONV " dtype=f64", "choose from: f16 bf16 f32"},
        {"bn_act_wgrad x=0x8x4x4 k=8 filter=1", "an input is empty and an output is not"},
        {"bn_finalize c=0", "from 1"},
        {"dbn_apply x=8x8", "two or three spatial sizes"},
        {"dbn_apply x=1099511627776x1099511627776x8x8", "over the limit"},
        {"pooling_forward x=1x8x4x4 window=5", "the window spans 5"},
        {"pooling_forward x=1x8x4x4 window=2 pad=2", "less than the window's 2"},
        {"pooling_forward x=1x8x40x40 window=12", "144 places"},
        {"pooling_forward x=1x8x4x4x4 window=1048576", "an index tells only 128"},
        {"pooling_forward x=1x8x4x4 window=2 mode=average index=yes", "only mode=max"},
        {"pooling_backward x=1x8x4x4 window=2 index=no", "through the index"},
        {"conv_bias_activation " CONV " bias=no activation=none", "the type is conv_forward"},
        {"conv_bias_activation " CONV " residual=no residual_scale=2", "needs a residual"},
        {"conv_bias_activation " CONV " residual_scale=1e60", "not a number"},
        {"conv_bias_activation " CONV " residual_scale=0,5", "not a number"},
        {"conv_bias_activation " CONV " uids=1,2,3", "uids needs 4 numbers"},
        {"legacy_conv_forward " CONV " dynamic=yes", "cannot be dynamic"},
        {"gather_gemm_scatter_f16_nn rows=9 k=4 n=4 dtype=f32", "choose from: f16"},
        {"gather_gemm_scatter_f16_nn rows=536870913 k=4 n=4", "0 to 536870912"},
        {"gather_gemm_scatter_f32_nn rows=9 k=16385 n=4", "1 to 16384"},
    };
    struct problem problem;
    struct error error;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_assert(!problem_parse(cases[i][0], &problem, &error), "%s", cases[i][0]);
        cr_expect(strstr(error.message, cases[i][1]), "%s: %s", cases[i][0], error.message);
    }
}

Test(types, an_empty_batch_needs_no_answer)
{
    struct problem_key key;
    struct error error;

    cr_assert(key_read("dbn_apply x=0x8x4x4 dual=yes", &key, &error));
    cr_expect(key.has_empty_tensor && key.has_empty_output);
    key_free(&key);
}

Test(types, a_bucket_is_timed_in_its_middle_on_a_ragged_count)
{
    struct problem problem = parsed("gather_gemm_scatter_f16_nn rows=100000 k=16 n=16");
    struct sparse_shape shape = sparse_shape_of(&problem.graph);

    cr_expect(shape.typical_rows > 65536 && shape.typical_rows < shape.most_rows &&
              shape.typical_rows % 2);
}

/* Through cuDNN's descriptors and back. The line is empty if the graph has no named type. */
static struct problem_text name_of(const struct graph *graph, bool *is_known)
{
    char *line = graphs_capture(graph);
    struct problem captured = parsed(line);
    struct problem_text named;

    *is_known = captured.graph.operation_count > 0;
    if (!*is_known || !type_match(&captured.graph, &named))
        *named.text = '\0';
    free(line);
    return named;
}

/* Other uids, and the operations in the opposite order. */
static void disguise(struct graph *graph)
{
    for (int i = 0; i < graph->tensor_count; i++)
        graph->tensors[i].uid = 500 - i;
    for (int i = 0, j = graph->operation_count - 1; i < j; i++, j--) {
        struct operation kept = graph->operations[i];
        graph->operations[i] = graph->operations[j];
        graph->operations[j] = kept;
    }
}

Test(types, a_program_s_graph_lands_on_its_type_with_its_own_uids)
{
    bool is_known;

    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct problem problem = parsed(spellings[i][1]);
        if (problem.type->class != CLASS_GRAPH)
            continue;
        disguise(&problem.graph);
        struct problem_text named = name_of(&problem.graph, &is_known);
        cr_assert(*named.text, "%s", spellings[i][1]);
        cr_expect_str_eq(canonical(named.text).text, spellings[i][1]);
        cr_expect(strstr(named.text, " uids=500,499"), "%s", named.text);
    }
}

Test(types, a_graph_that_differs_in_any_way_keeps_the_type_graph)
{
    const struct problem plain = parsed("scale_bias_add_relu x=2x8x4x4");
    struct graph changed[6];
    bool is_known;

    for (size_t i = 0; i < COUNT_OF(changed); i++)
        changed[i] = plain.graph;
    changed[0].operations[1].factors[1] = 2;
    changed[1].operations[2].kind = OP_SUB;
    changed[2].operations[0].compute = DTYPE_F16;
    changed[3].tensors[3].dtype = DTYPE_F32;
    changed[4].tensors[1].strides[0] *= 2;
    changed[5].operations[1].inputs[1] = changed[5].operations[0].inputs[1]; /* the scale twice */
    for (size_t i = 0; i < COUNT_OF(changed); i++) {
        cr_expect_str_eq(name_of(&changed[i], &is_known).text, "", "case %zu", i);
        cr_expect(is_known, "case %zu", i);
    }
    for (int i = 0; i < SAMPLE_COUNT; i++) {
        graphs_sample((enum sample_graph)i, changed);
        cr_expect_str_eq(name_of(changed, &is_known).text, "");
        cr_expect(is_known, "sample %d", i);
    }
}

Test(types, a_graph_that_the_reference_could_read_astray_is_never_run)
{
    const struct problem plain = parsed("conv_bias_activation " CONV " residual=yes");
    struct graph changed[8];
    bool is_known;

    for (size_t i = 0; i < COUNT_OF(changed); i++)
        changed[i] = plain.graph;
    changed[0].tensors[1].dims[1] = 5;  /* channels of the filter */
    changed[1].tensors[3].dims[1] = 31; /* and of the bias */
    changed[2].tensors[0].strides[2] = -1;
    changed[3].tensors[0].dims[0] = 7;
    changed[4].operations[0].conv.stride[0] = 0;
    changed[5].operations[1].inputs[0] = changed[5].operations[2].outputs[0]; /* a cycle */
    changed[6].tensors[4].dtype = DTYPE_I8;
    changed[7].tensors[2].strides[0] = 0; /* outputs that overlap */
    for (size_t i = 0; i < COUNT_OF(changed); i++) {
        name_of(&changed[i], &is_known);
        cr_expect(!is_known, "case %zu", i);
    }
}

static bool share_topology(const char *a, const char *b)
{
    char *first = topology_of(a);
    char *second = topology_of(b);
    bool same = strcmp(first, second) == 0;

    free(first);
    free(second);
    return same;
}

Test(types, a_topology_leaves_only_the_sizes_open)
{
    char *topology = topology_of(canonical("conv_forward " CONV " pad=10 dynamic=yes").text);
    static const char *const others[] = {"dbn_apply x=9x16x7x30 dynamic=yes",
                                         "dbn_apply x=2x8x4x4 layout=nchw dynamic=yes",
                                         "dbn_apply x=2x8x4x4x4 dynamic=yes"};
    struct problem first = parsed("dbn_apply x=2x8x4x4 dynamic=yes");
    char *captured = graphs_capture(&first.graph);

    cr_expect_str_eq(topology, "conv_forward x=?x?x?x? k=? filter=3x3 pad=10 stride=1 dilation=1 "
                               "groups=1 dtype=f32 layout=nchw dynamic=yes");
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        struct problem other = parsed(others[i]);
        char *line = graphs_capture(&other.graph);
        cr_expect_eq(share_topology(captured, line), i == 0, "%s", others[i]);
        free(line);
    }
    free(captured);
    free(topology);
}
