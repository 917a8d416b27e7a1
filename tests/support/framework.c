/* A stand-in for a framework, which knows nothing of the daemon: it asks cuDNN or cuBLASLt about
 * each problem as PyTorch does, and prints what it got as a line of JSON.
 *
 *     framework PROFILE|gpu STEP...
 *
 * A step is a problem, "!COMMAND" for the shell, "alone" to wait until no other thread is left, or
 * one of these, which hold for the later ones:
 *
 *     one         ask for one result only
 *     fallback    ask for cuDNN's fallback list too, and build its first plan
 *     last_resort ask for the fallback list alone
 *     position=N  build the first plan, and then the one at that position, as XLA does
 *     results=N   ask cuBLASLt for that many
 *     set=N       set that 4-byte attribute of cuBLASLt's operation to 1
 *     for_stream  ask cuBLASLt through the heuristic that takes a stream, or exit with 77
 *     limit=N     set that 4-byte attribute of cuDNN's last heuristics query to 64
 *     workspace   add what cudnnGetExecutionPlanWorkspaceSize() says to each plan, or exit with 77
 *     kernels     print only the kernel cache of a dynamic problem's first suggestion
 *     benchmark   ask for both lists, and build every plan
 *     threads     ask on eight threads at once
 *     parallel    first build the first four plans on a thread each
 *     fork        ask in a forked child too
 *     torch=WORDS be PyTorch, with the settings that tests/support/pretend_torch.c names; with
 *                 "beside" among them, be another library in its process
 *     attention=N as PyTorch, print whether cuDNN is to run attention of that length
 *     load=FILE   load a shared library
 *     calls=N     run each first plan N times, which fails without a GPU
 *     shapes=N    ask for N batch sizes, of "%d" in the problem, and print only the peak memory
 *
 * It finds the libraries with dlopen() and dlsym(). Built with LINKED, it is linked to them. */
#include <dlfcn.h>
#include <glob.h>
#include <jansson.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/gpu/families/cublaslt/cublaslt.h"
#include "client/gpu/families/cublaslt/cublaslt_settings.h"
#include "client/gpu/families/cudnn/cudnn_graph.h"
#include "client/gpu/families/cudnn/cudnn_plan.h"
#include "client/gpu/families/cudnn/legacy_conv.h"
#include "client/preload/core/hooks.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"

#define THREADS 8
#define MAX_RESULTS 128
#define EXIT_TOO_OLD 77

static pretune_gpu *gpu;
static bool fallback, last_resort, benchmark, one, threads, parallel, forks, for_stream, workspace,
    kernels;
static uint64_t shapes, calls, position, attribute, limit, results = 1;

/* For functions that only newer libraries have. */
#define NEWER(path, name) ((__typeof__(name) *)find_newer(path, #name))

static void *find_newer(const char *path, const char *name)
{
    void *function = dlsym(must(dlopen(path, RTLD_LAZY | RTLD_NOLOAD)), name);

    if (!function)
        _exit(EXIT_TOO_OLD);
    return function;
}

static int64_t engine_of(struct descriptors *made, descriptor config)
{
    descriptor engine = NULL;

    descriptor_get_many(made, config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR,
                        1, &engine);
    return descriptor_get_number(made, engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
}

static int64_t suggest(struct descriptors *early, struct descriptors *made, descriptor graph,
                       cudnnBackendHeurMode_t mode, descriptor *configs)
{
    descriptor heuristics = descriptor_new(early, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);

    descriptor_link(early, heuristics, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
    descriptor_set(early, heuristics, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode);
    descriptor_link_profile(early, heuristics, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
    if (limit && (mode == CUDNN_HEUR_MODE_FALLBACK || !(fallback || benchmark)))
        descriptor_set_enum(early, heuristics, (cudnnBackendAttributeName_t)limit, CUDNN_TYPE_INT32,
                            64);
    descriptor_finalize(early, heuristics, "the heuristics");
    int64_t count = descriptor_get(early, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                   CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, NULL);
    made->failed |= early->failed;
    return descriptor_get_many(made, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                               CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                               one ? 1 : MIN(count, MAX_RESULTS), configs);
}

/* Returns NULL if cuDNN refuses. A profile has no handle, and cuDNN asks only that there be one. */
static json_t *ask_workspace(struct descriptors *made, descriptor plan)
{
    static int64_t no_handle[4096];
    descriptor pack = descriptor_new(made, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    size_t bytes;

    descriptor_set(made, pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, 3,
                   (int64_t[]){'x', 'w', 'y'});
    descriptor_set(made, pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, 3,
                   (void *[]){no_handle, no_handle, no_handle});
    descriptor_finalize(made, pack, "the buffers");
    return NEWER(gpu->libraries.cudnn_path, cudnnGetExecutionPlanWorkspaceSize)(
               gpu->cudnn ? gpu->cudnn : (cudnnHandle_t)no_handle, plan, pack, &bytes)
               ? NULL
               : json_integer((json_int_t)bytes);
}

/* The plan as cuDNN describes it, or NULL if it is refused. */
static json_t *build_plan(descriptor config, struct error *error)
{
    static _Thread_local char text[MIB];
    struct descriptors made = descriptors_for(gpu, error);
    descriptor plan = descriptor_new(&made, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);

    descriptor_link(&made, plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
    descriptor_link_profile(&made, plan, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    descriptor_finalize(&made, plan, "the plan");
    text[descriptor_get(&made, plan, CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                        sizeof text - 1, text)] = '\0';
    for (uint64_t i = 0; i < calls && !made.failed; i++)
        gpu->vendor.cudnnBackendExecute(gpu->cudnn, plan, NULL);
    json_t *described = json_loads(text, 0, NULL);
    if (workspace)
        json_object_set_new(described, "workspace_bytes", ask_workspace(&made, plan));
    descriptors_free(&made);
    return described;
}

static void *build_and_drop(void *config)
{
    struct error error;

    json_decref(must(build_plan(config, &error)));
    return NULL;
}

static void build_in_parallel(const descriptor *configs)
{
    pthread_t builders[4];

    for (size_t i = 0; i < COUNT_OF(builders); i++)
        pthread_create(&builders[i], NULL, build_and_drop, configs[i]);
    for (size_t i = 0; i < COUNT_OF(builders); i++)
        pthread_join(builders[i], NULL);
}

/* The graph and the heuristics are gone by the time that the configs are used. */
static int64_t list_configs(struct descriptors *made, const struct graph *graph,
                            descriptor *configs, int64_t *suggested)
{
    struct descriptors early = descriptors_for(gpu, made->error);
    descriptor described = descriptor_of_graph(&early, graph);
    int64_t count =
        suggest(&early, made, described,
                last_resort ? CUDNN_HEUR_MODE_FALLBACK : CUDNN_HEUR_MODE_INSTANT, configs);

    *suggested = count;
    if (fallback || benchmark)
        count += suggest(&early, made, described, CUDNN_HEUR_MODE_FALLBACK, configs + count);
    descriptors_free(&early);
    return count;
}

static json_t *ask_graph(const struct graph *graph, struct error *error)
{
    struct descriptors made = descriptors_for(gpu, error);
    descriptor configs[2 * MAX_RESULTS] = {0};
    int64_t suggested;
    int64_t count = list_configs(&made, graph, configs, &suggested);
    json_t *result = json_pack("{s[] s[] s[]}", "algos", "fallback", "built");
    int64_t first = fallback ? suggested : (int64_t)position;

    if (parallel)
        build_in_parallel(configs);
    for (int64_t i = 0; i < count; i++) {
        json_int_t engine = engine_of(&made, configs[i]);
        json_t *plan =
            benchmark || i == first || (position && i == 0) ? build_plan(configs[i], error) : NULL;
        json_array_append_new(json_object_get(result, i < suggested ? "algos" : "fallback"),
                              json_integer(engine));
        if (plan)
            json_array_append_new(json_object_get(result, "built"), json_integer(engine));
        if (i == first)
            json_object_set(result, "plan", plan);
        json_decref(plan);
    }
    descriptors_free(&made);
    if (!made.failed && json_object_get(result, "plan"))
        return result;
    json_decref(result);
    return NULL;
}

/* Compiles the first suggestion for a dynamic graph, and returns its engine and kernel cache. */
static json_t *ask_kernels(const struct graph *graph, struct error *error)
{
    struct descriptors made = descriptors_for(gpu, error);
    ProtobufCBinaryData saved = {0};
    descriptor config = NULL;
    struct choice first;
    json_t *result = NULL;

    plan_suggest(&made, descriptor_of_graph(&made, graph), CUDNN_HEUR_MODE_INSTANT, 1, &config);
    pretune_op *op = plan_read_config(&made, config, &first)
                         ? op_prepare(gpu, &cudnn_backend, graph, &first, NULL, error)
                         : NULL;
    if (op && cudnn_backend.save_kernels(op, (ProtobufCBinaryData){0}, &saved, error))
        result = json_pack("{sI ss}", "engine", (json_int_t)first.algo_id, "kernels", saved.data);
    free(saved.data);
    pretune_op_destroy(op);
    descriptors_free(&made);
    return result;
}

static json_t *ask_legacy(const struct graph *graph, struct error *error)
{
    cudnnConvolutionFwdAlgoPerf_t found[MAX_RESULTS] = {0};
    struct legacy_conv l = {0};
    struct choice choice = {0};
    json_t *result = NULL;
    int count = 0;

    choice_set_knob(&choice, LEGACY_MATH_KNOB, CUDNN_TENSOR_OP_MATH);
    if (legacy_describe(gpu, graph, &choice, &l, error) &&
        CUDNN_CALL(&gpu->vendor, error, cudnnGetConvolutionForwardAlgorithm_v7, gpu->cudnn, l.x,
                   l.w, l.conv, l.y, one ? 1 : MAX_RESULTS, &count, found))
        result = json_pack("{s[] si}", "algos", "math_type", (int)found[0].mathType);
    for (int i = 0; result && i < count; i++)
        json_array_append_new(json_object_get(result, "algos"), json_integer(found[i].algo));
    int unfilled = 0;
    for (int i = count; i < MAX_RESULTS; i++)
        unfilled += found[i].status == CUDNN_STATUS_SUCCESS;
    json_object_set_new(result, "unfilled", json_integer(unfilled));
    legacy_free(gpu, &l);
    return result;
}

static json_t *describe_algos(const cublasLtMatmulHeuristicResult_t *found, int count)
{
    struct choice first = lt_read_choice(&gpu->vendor, &found->algo);
    json_t *algos = json_array();
    json_t *tiles = json_array();

    for (int i = 0; i < count; i++) {
        struct choice choice = lt_read_choice(&gpu->vendor, &found[i].algo);
        json_array_append_new(algos, json_integer(choice.algo_id));
        json_array_append_new(tiles, json_integer(choice_knob(&choice, "tile", 0)));
    }
    return json_pack("{so so sI sI}", "algos", algos, "tiles", tiles, "tile",
                     (json_int_t)choice_knob(&first, "tile", 0), "workspace_bytes",
                     (json_int_t)found->workspaceSize);
}

static cublasStatus_t suggest_algos(const struct lt_matmul *m,
                                    cublasLtMatmulPreference_t preference,
                                    cublasLtMatmulHeuristicResult_t *found, int *count)
{
    int room = (int)MIN(results, MAX_RESULTS);

    if (for_stream)
        return NEWER(gpu->libraries.cublaslt_path, cublasLtMatmulAlgoGetHeuristicForStream)(
            gpu->cublaslt, m->operation, m->a, m->b, m->c, m->c, preference, room, found, count,
            NULL);
    return gpu->vendor.cublasLtMatmulAlgoGetHeuristic(gpu->cublaslt, m->operation, m->a, m->b, m->c,
                                                      m->c, preference, room, found, count);
}

static json_t *ask_matmul(const struct graph *graph, struct error *error)
{
    const struct vendor *vendor = &gpu->vendor;
    cublasLtMatmulHeuristicResult_t found[MAX_RESULTS];
    cublasLtMatmulPreference_t preference;
    uint64_t workspace_bytes = MIB;
    struct lt_matmul m = {0};
    json_t *result = NULL;
    int count = 0;

    vendor->cublasLtMatmulPreferenceCreate(&preference);
    vendor->cublasLtMatmulPreferenceSetAttribute(preference,
                                                 CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                 &workspace_bytes, sizeof workspace_bytes);
    if (lt_describe(gpu, graph, graph->operations[0].matmul.allow_tf32, &m, error) &&
        (!attribute || CUBLASLT_CALL(vendor, error, cublasLtMatmulDescSetAttribute, m.operation,
                                     (cublasLtMatmulDescAttributes_t)attribute, &(int32_t){1},
                                     sizeof(int32_t))) &&
        cublaslt_ok(vendor, suggest_algos(&m, preference, found, &count),
                    "cublasLtMatmulAlgoGetHeuristic", error))
        result = describe_algos(found, count);
    vendor->cublasLtMatmulPreferenceDestroy(preference);
    lt_free(gpu, &m);
    return result;
}

static void *ask(void *line)
{
    struct problem problem;
    struct error error;
    json_t *result = NULL;

    if (problem_parse(line, &problem, &error) && gpu_enter(gpu, &error)) {
        result = problem.type->class == CLASS_MATMUL        ? ask_matmul(&problem.graph, &error)
                 : problem.type->class == CLASS_LEGACY_CONV ? ask_legacy(&problem.graph, &error)
                 : kernels                                  ? ask_kernels(&problem.graph, &error)
                                                            : ask_graph(&problem.exact, &error);
        gpu_leave(gpu);
    }
    if (!result) {
        fprintf(stderr, "framework: %s\n", error.message);
        _exit(1);
    }
    char *text = must(json_dumps(result, JSON_COMPACT));
    if (!shapes)
        puts(text);
    free(text);
    json_decref(result);
    return NULL;
}

static void ask_shapes(const char *pattern)
{
    const char *mark = must(strstr(pattern, "%d"));
    char line[MAX_PROBLEM_BYTES];
    struct rusage usage;

    for (uint64_t batch = 1; batch <= shapes; batch++) {
        snprintf(line, sizeof line, "%.*s%d%s", (int)(mark - pattern), pattern, (int)batch,
                 mark + 2);
        ask(line);
    }
    getrusage(RUSAGE_SELF, &usage);
    printf("{\"peak_kib\":%ld}\n", usage.ru_maxrss);
}

static void ask_everywhere(char *line)
{
    pthread_t others[THREADS - 1];
    pid_t child = forks ? fork() : -1;
    int status = 0;

    for (size_t i = 0; threads && i < COUNT_OF(others); i++)
        pthread_create(&others[i], NULL, ask, line);
    ask(line);
    for (size_t i = 0; threads && i < COUNT_OF(others); i++)
        pthread_join(others[i], NULL);
    if (child == 0)
        _exit(0);
    if (child > 0 && (waitpid(child, &status, 0) != child || status != 0))
        _exit(1);
}

#ifdef __SANITIZE_THREAD__
#define LASTING_THREADS 2 /* TSan has one of its own */
#else
#define LASTING_THREADS 1
#endif

static void await_being_alone(void)
{
    for (size_t count = SIZE_MAX; count > LASTING_THREADS; usleep(1000)) {
        glob_t tasks = {0};
        glob("/proc/self/task/*", 0, NULL, &tasks);
        count = tasks.gl_pathc;
        globfree(&tasks);
    }
}

static void become_torch(const char *words)
{
    char path[PATH_MAX];

    setenv("PRETEND_TORCH", words, 1);
    path_beside_program(path, "pretend/libtorch_cpu.so");
    must(dlopen(path, RTLD_LAZY | RTLD_LOCAL));
    benchmark = strstr(words, "benchmark");
    if (strstr(words, "beside"))
        return;
    path_beside_program(path, "pretend/libtorch_cuda.so");
    void *library = must(dlopen(path, RTLD_LAZY | RTLD_LOCAL));
    *(void **)must(dlsym(library, "pretend_real_finalize")) =
        (void *)gpu->vendor.cudnnBackendFinalize;
    gpu->vendor.cudnnBackendFinalize =
        (__typeof__(cudnnBackendFinalize) *)dlsym(library, "pretend_finalize");
}

static void ask_attention(const char *length)
{
    void *library = must(dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD));
    bool (*is_cudnns)(int64_t) = (bool (*)(int64_t))must(dlsym(library, "pretend_attention"));

    puts(is_cudnns(strtol(length, NULL, 10)) ? "true" : "false");
}

static bool take_setting(const char *step)
{
    static const struct {
        const char *name;
        bool *value;
    } switches[] = {{"fallback", &fallback},
                    {"benchmark", &benchmark},
                    {"one", &one},
                    {"last_resort", &last_resort},
                    {"threads", &threads},
                    {"parallel", &parallel},
                    {"fork", &forks},
                    {"for_stream", &for_stream},
                    {"workspace", &workspace},
                    {"kernels", &kernels}};
    static const struct {
        const char *start;
        uint64_t *value;
    } numbers[] = {{"shapes=", &shapes},   {"calls=", &calls}, {"position=", &position},
                   {"results=", &results}, {"limit=", &limit}, {"set=", &attribute}};

    for (size_t i = 0; i < COUNT_OF(switches); i++)
        if (strcmp(step, switches[i].name) == 0)
            return *switches[i].value = true;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (strstr(step, numbers[i].start) == step)
            return text_read_number(step + strlen(numbers[i].start), UINT32_MAX, numbers[i].value);
    return false;
}

static void take_step(char *step)
{
    if (take_setting(step))
        return;
    if (strncmp(step, "torch=", strlen("torch=")) == 0)
        become_torch(step + strlen("torch="));
    else if (strncmp(step, "load=", strlen("load=")) == 0)
        must(dlopen(step + strlen("load="), RTLD_LAZY | RTLD_LOCAL));
    else if (strncmp(step, "attention=", strlen("attention=")) == 0)
        ask_attention(step + strlen("attention="));
    else if (strcmp(step, "alone") == 0)
        await_being_alone();
    else if (*step != '!')
        shapes ? ask_shapes(step) : ask_everywhere(step);
    else if (system(step + 1) != 0) /* NOLINT(cert-env33-c) */
        _exit(1);
}

static pretune_gpu *open_device(const char *name, struct error *error)
{
    static char profile[4096];
    struct library_set set;

    if (!vendor_find_loaded(&set) &&
        !libraries_choose(getenv("PRETUNE_TEST_LIBS"), NULL, &set, error))
        return NULL;
    if (strcmp(name, "gpu") == 0)
        return gpu_open(&set, 0, error);
    FILE *file = must(fopen(name, "re"));
    profile[fread(profile, 1, sizeof profile - 1, file)] = '\0';
    fclose(file);
    return gpu_open_profile(&set, profile, error);
}

int main(int argc, char **argv)
{
    struct error error;

    setvbuf(stdout, NULL, _IOLBF, MIB);
    gpu = open_device(argv[1], &error);
    if (!gpu) {
        fprintf(stderr, "framework: %s\n", error.message);
        return 1;
    }
#ifdef LINKED
#define USE_LINKED(name) gpu->vendor.name = name;
    CUDNN_FUNCTIONS(USE_LINKED)
#endif
    for (int i = 2; i < argc; i++)
        take_step(argv[i]);
    pretune_gpu_close(gpu);
    return 0;
}
