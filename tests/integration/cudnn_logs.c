/* cuDNN's log, as the real library writes it here, and cudnn-frontend's JSON. */
#include "tests/support/lists.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(cudnn_logs, 120);

#define FUSED "conv_bias_activation x=8x32x8x8 k=32 filter=3 pad=1 dtype=f16 layout=nhwc"
#define POOLING "pooling_forward x=8x32x8x8 window=3 stride=2 pad=1 dtype=f16"

/* select(x, b, mask), which has no named type, and whose B the log does not print. */
#define TENSOR(type, uid) \
    "[17,[900,3,16],[901,1," type "],[902,3,2,8,8],[903,3,64,8,1],[906,3," uid "]],"
#define SELECT                                                                                  \
    "graph [[0,[0,14,601],[1,1,0]]," TENSOR("0", "7") TENSOR("0", "8") TENSOR("0", "9") TENSOR( \
        "11", "5") "[13,[750,15,0],[751,15,1],[752,15,2],[753,15,3],[758,15,4]],[15,[801,15,5]]]"

/* The program may fail after it has made its graph, where cuDNN needs a GPU to compile for it. */
static const char *log_of(const char *problem)
{
    return RUN("env", "CUDNN_LOGLEVEL_DBG=3", "CUDNN_LOGDEST_DBG=stdout", FRAMEWORK, "one", problem)
        .out;
}

Test(cudnn_logs, every_named_graph_reads_back)
{
    char *types = strdup(CLI("problems", in_build("share/pretune/problems/types.txt")).out);
    char *rest = NULL;
    int count = 0;

    for (const char *line = strtok_r(types, "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        if (strstr(line, " dtype=") && !strstr(line, "legacy_") && !strstr(line, "matmul ") &&
            !strstr(line, "transpose ")) {
            expect_problems(log_of(line), line);
            count++;
        }
    }
    cr_expect_eq(count, 15);
    free(types);
}

Test(cudnn_logs, a_log_gives_what_the_preload_asks_for)
{
    static const char *const problems[] = {
        "conv_backward_data x=8x32x9 k=16 filter=3 pad=0 post_pad=1 stride=2 align=16 uids=3,1,2",
        FUSED " residual_scale=0.3",
        SELECT,
    };

    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    for (size_t i = 0; i < sizeof problems / sizeof problems[0]; i++) {
        const char *record = in_folder(format("record%zu", i));
        PRELOADED("--frozen", "--record", record, FRAMEWORK, problems[i]);
        cr_assert_eq(count_lines(read_text(record)), 1);
        expect_problems(log_of(problems[i]), read_text(record));
    }
}

Test(cudnn_logs, processes_may_be_mixed_by_record_or_by_prefixed_line)
{
    const char *first = write_text("first", log_of(FUSED));
    const char *second = write_text("second", log_of(POOLING));
    const char *one_a_line = "awk -v RS= '{ gsub(/\\n/, \"|\"); print }'";

    expect_only(
        SHELL(format("%s $1 >$1.x; %s $2 | paste -d '\\n' $1.x - | tr '|' '\\n' | $0 problems -",
                     one_a_line, one_a_line),
              first, second),
        POOLING "\n" FUSED);
    expect_only(SHELL("sed 's/^/[rank0]: /' $1 >$1.x; sed 's/^/[rank1]: /' $2 | paste -d '\\n' "
                      "$1.x - | $0 problems -",
                      first, second),
                POOLING "\n" FUSED);
    expect_only(SHELL("awk '{ print NR \"s \" $0 \"\\r\"; if (NR % 7 == 0) print \"loss 0.3\" }' "
                      "$1 | $0 problems -",
                      first),
                FUSED);
}

Test(cudnn_logs, a_graph_that_the_log_does_not_hold_is_named)
{
    const char *log = log_of(FUSED);

    assert_refused(CLI("problems", write_text("tail", strstr(log, "CUDNN_ATTR_POINTWISE_MODE"))), 2,
                   "the log lacks the calls that made this graph");
    assert_refused(CLI("problems", write_text("third", log_of(FUSED " residual_scale=0.33333334"))),
                   2, "the log rounds a constant");
}

/* Returns the record that finalizes a convolution's graph, after a script of sed's. */
static const char *one_record(const char *problem, const char *edits)
{
    return SHELL("awk -v RS= '/cudnnBackendFinalize\\(.*descriptor: "
                 "type=CUDNN_BACKEND_OPERATIONGRAPH/' $1 | sed \"$2\"",
                 write_text("log", log_of(problem)), edits)
        .out;
}

Test(cudnn_logs, one_record_gives_a_convolution_if_all_its_fields_are_known)
{
    const char *conv = "conv_forward x=8x32x8x8 k=32 filter=3 dtype=f16";

    expect_problems(one_record(conv, ""), conv);
    expect_problems(one_record(conv, "s/ operation: / convForwardOp: /"), conv); /* cuDNN 9.1 */
    expect_named(one_record(conv, "s/isByVal/vectorCount/"), 1, "the log lacks the calls");
    expect_problems(one_record(conv, "s/isByVal/isRagged/"), conv); /* cuDNN 9.29 */
    expect_named(one_record(conv, "s/isByVal\\(.*\\)false/isRagged\\1true/"), 1,
                 "the log lacks the calls");
    expect_named(one_record(conv, "/isVirtual/s/false/true/"), 1, "the log lacks the calls");
}

Test(cudnn_logs, a_long_log_fits_in_less_memory_than_its_size)
{
    if (is_sanitized())
        SKIP("needs a cap on the address space, which sanitizers do not allow");
    /* 200 MB, with a new process for each copy. */
    const char *copies =
        "awk '{ log_[NR] = $0; size += length } END { for (n = 0; n * size < 2e8; n++)"
        "for (i = 1; i <= NR; i++) print (log_[i] ~ /^i! Process/ ? \"i! Process=\" n \"; "
        "Thread=1;\" : log_[i]) }'";

    expect_only(SHELL(format("%s $1 | (ulimit -v 97656; $0 problems -)", copies),
                      write_text("log", log_of(POOLING))),
                POOLING);
}

/* ---- The legacy API, which needs a GPU to be called ---- */

static const char *legacy_tensor(const char *name, const char *dims, const char *strides)
{
    return format("i!     %s: type=cudnnTensorDescriptor_t:\n"
                  "i!         dataType: type=cudnnDataType_t; val=CUDNN_DATA_HALF (2);\n"
                  "i!         dimA: type=int; val=[%s];\ni!         strideA: type=int; val=[%s];\n",
                  name, dims, strides);
}

static const char *legacy_data_gradient(const char *compute)
{
    return format(
        "I! CuDNN (v91900) function cudnnFindConvolutionBackwardDataAlgorithmEx() called:\n"
        "i!     wDesc: type=cudnnFilterDescriptor_t:\n"
        "i!         dataType: type=cudnnDataType_t; val=CUDNN_DATA_HALF (2);\n"
        "i!         dimA: type=int; val=[6,2,3,1];\n"
        "i!         format: type=cudnnTensorFormat_t; val=CUDNN_TENSOR_NHWC (1);\n%s"
        "i!     convDesc: type=cudnnConvolutionDescriptor_t:\n"
        "i!         mode: type=cudnnConvolutionMode_t; val=CUDNN_CONVOLUTION (0);\n"
        "i!         dataType: type=cudnnDataType_t; val=%s;\n"
        "i!         padA: type=int; val=[1,0];\ni!         strideA: type=int; val=[2,1];\n"
        "i!         dilationA: type=int; val=[1,1];\ni!         groupCount: type=int; val=2;\n%s"
        "i! Process=1; Thread=2; GPU=0.\n\n",
        legacy_tensor("dyDesc", "2,6,4,5", "120,1,30,6"), compute,
        legacy_tensor("dxDesc", "2,4,8,5", "160,1,20,4"));
}

Test(cudnn_logs, a_legacy_call_is_a_legacy_problem)
{
    const char *call = legacy_data_gradient("CUDNN_DATA_FLOAT (0)");
    const char *half = legacy_data_gradient("CUDNN_DATA_HALF (2)");

    expect_problems(call, "legacy_conv_backward_data x=2x4x8x5 k=6 filter=3x1 pad=1x0 stride=2x1 "
                          "groups=2 dtype=f16 layout=nhwc mode=convolution");
    expect_named(format("\n%s%s", half, half), 2, "the convolution sums in f16");
    expect_named(format("%.*s", (int)(strstr(call, "20,4]") - call), call), 1, "cut short");
}

/* ---- cudnn-frontend ---- */

/* The frontend has not yet filled in the outputs' sizes, nor any type. */
#define FRONTEND_GRAPH                                                                             \
    "{'context':{'compute_data_type':'FLOAT','intermediate_data_type':'FLOAT','io_data_type':'"    \
    "HALF','name':'} {'},"                                                                         \
    "'nodes':[{'tag':'CONV_FPROP','compute_data_type':null,'inputs':{'W':2,'X':1},'outputs':{'Y':" \
    "5},"                                                                                          \
    "'pre_padding':[1,1],'post_padding':[1,1],'stride':[1,1],'dilation':[1,1]},"                   \
    "{'tag':'POINTWISE','mode':'ADD','inputs':{'IN_0':5,'IN_1':4},'outputs':{'OUT_0':6}},"         \
    "{'tag':'POINTWISE','mode':'RELU_FWD','relu_upper_clip':null,'inputs':{'IN_0':6},'outputs':{'" \
    "OUT_0':3}}],"                                                                                 \
    "'tensors':[{'uid':1,'dim':[8,32,8,8],'stride':[2048,1,256,32]},"                              \
    "{'uid':2,'dim':[32,32,3,3],'stride':[288,1,96,32]},{'uid':3,'name':'out','dim':[],'stride':[" \
    "]},"                                                                                          \
    "{'uid':4,'dim':[1,32,1,1],'stride':[32,1,32,32]},{'uid':5,'is_virtual':true},{'uid':6,'is_"   \
    "virtual':true}]}"
#define FRONTEND_WORDS FUSED " align=16 uids=1,2,3,4"

/* The graph above as JSON, after a script of sed's. */
static const char *frontend_graph(const char *edits)
{
    return SHELL("sed \"$2\" $1 | tr \\' '\"'", write_text("graph", FRONTEND_GRAPH "\n"), edits)
        .out;
}

Test(cudnn_logs, a_frontend_graph_on_one_line_or_many_and_inside_its_log)
{
    const char *graph = frontend_graph("");
    json_t *json = json_loads(graph, 0, NULL);
    char *pretty = json_dumps(json, JSON_INDENT(4));
    const char *other = frontend_graph("s/RELU_FWD/TANH_FWD/");

    expect_problems(graph, FRONTEND_WORDS);
    expect_problems(format("epoch {\n[cudnn_frontend] INFO: a\n%s\n{\"engineId\":1}\n", pretty),
                    FRONTEND_WORDS);
    expect_only(SHELL("sed 's/^/0: /' $1 | $0 problems -", write_text("ranked", pretty)),
                FRONTEND_WORDS);
    expect_only(SHELL("sed 's/$/ \t/' $1 | $0 problems -", write_text("spaced", pretty)),
                FRONTEND_WORDS);
    expect_problems(format("[%s,%s]", pretty, other),
                    FRONTEND_WORDS "\n" FRONTEND_WORDS " activation=tanh");
    free(pretty);
    json_decref(json);
}

Test(cudnn_logs, an_older_frontend_names_its_tensors_and_has_no_uids_yet)
{
    expect_problems(
        "{\"context\": {\"compute_data_type\": \"FLOAT\", \"io_data_type\": \"BFLOAT16\"},\n"
        " \"nodes\": [{\"tag\": \"CONV_WGRAD\", \"inputs\": {\"X\": \"x\", \"DY\": \"dy\"}, "
        "\"outputs\": {\"DW\": \"dw\"},\n"
        "   \"pre_padding\": [0, 0], \"post_padding\": [0, 0], \"stride\": [2, 2], \"dilation\": "
        "[1, 1]}],\n"
        " \"tensors\": {\"x\": {\"dim\": [2, 4, 8, 8], \"stride\": [256, 1, 32, 4], \"uid\": 0, "
        "\"uid_assigned\": false},\n"
        "   \"dw\": {\"dim\": [6, 4, 2, 2], \"stride\": [], \"uid\": 0, \"uid_assigned\": false},\n"
        "   \"dy\": {\"dim\": [2, 6, 4, 4], \"stride\": [96, 1, 24, 6], \"uid\": 1, "
        "\"uid_assigned\": true}}}",
        "conv_backward_filter x=2x4x8x8 k=6 filter=2 stride=2 dtype=bf16 layout=nhwc align=16");
}

/* Version 1.0, with tensors that are named `a`, `b` and "c". */
static const char *older_product(const char *a, const char *b, bool has_uids)
{
    return SHELL(
               "tr \\' '\"' <$1",
               write_text("graph",
                          format("{'context':{'compute_data_type':'FLOAT','io_data_type':'HALF'},'"
                                 "json_version':'1.0',"
                                 "'nodes':[{'tag':'MATMUL','inputs':{'A':'%s','B':'%s'},'outputs':{"
                                 "'C':'c'}}],'tensors':{"
                                 "'%s':{'dim':[1,8,8],'stride':[64,8,1],'uid':2,'uid_assigned':%s},"
                                 "'%s':{'dim':[1,8,8],'stride':[64,8,1],'uid':1,'uid_assigned':"
                                 "true},'c':{}}}",
                                 a, b, a, has_uids ? "true" : "false", b)))
        .out;
}

Test(cudnn_logs, an_older_frontends_graph_is_not_guessed)
{
    assert_contains(CLI("problems", write_text("whole", older_product("", "b", true))).out,
                    "graph [");
    expect_named(older_product("a", "b", false), 1, "lacks the tensors' uids");
    expect_named(older_product("", "", true), 1, "several tensors have no name");
    expect_named(older_product("x", "x", true), 1, "several tensors are named 'x'");
}

Test(cudnn_logs, a_frontend_graph_with_no_named_type_is_a_graph_line)
{
    struct run run =
        CLI("problems", write_text("relu6", frontend_graph("s/clip':null/clip':'40C00000'/")));

    assert_exit(run, 0);
    assert_contains(run.out, "graph [");
    assert_contains(run.out, "[4,5,4618441417868443648]"); /* the bits of 6.0 */
}

Test(cudnn_logs, a_frontend_graph_that_cannot_be_used_is_named)
{
    static const char *const cases[][2] = {
        {"s/CONV_FPROP/SDPA/", "what it makes of a SDPA node"},
        {"s/'W':2/'W':9/", "\"tensors\" lacks the W"},
        {"s/'HALF'/null/", "a \"data_type\" of null"},
        {"s/'dim':\\[\\]/'dim':[-1]/", "'out' has no valid \"dim\""},
        {"s/'uid':1,/&'ragged_offset_uid':9,/", "a tensor has \"ragged_offset_uid\""},
        {"s/'uid':1,/&'reordering_type':'INT8x32',/", "a reordered tensor"},
        {"s/'mode':'ADD',/&'stride':[1],/", "a node has \"stride\""},
        {"s/'context':{/&'sm_count':64,/", "a target number of SMs"},
        {"s/'context':{/&'is_override_shape_enabled':true,/", "sizes that are overridden"},
        {"s/'context':{/&'later':1,/", "the context has \"later\""},
        {"s/'nodes'/'later':1,&/", "the graph has \"later\""},
        {"s/'nodes'/'json_version':'3.0',&/", "of version 3.0"},
        {"s/'tensors.*//", "JSON is cut short"},
        {"s/null,/null/", "JSON is malformed"},
    };

    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const char *graph = frontend_graph(cases[i][0]);
        expect_named(format("starting\n%s", graph), 2, cases[i][1]);
    }
}
