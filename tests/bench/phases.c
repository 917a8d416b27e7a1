/* Builds a plan for one size of a dynamic problem, phase by phase, and prints the milliseconds.
 *
 *     bench-phases SOCKET PROBLEM cached|plain
 *
 * Both build the same engine and knobs: the best of the sizes that the daemon has tuned. `cached`
 * has the daemon's answer for heuristics, and its kernel cache. `plain` asks cuDNN's heuristics,
 * and starts with an empty kernel cache. */
#include <jansson.h>

#include "client/gpu/families/cudnn/cudnn_graph.h"
#include "client/gpu/families/cudnn/cudnn_plan.h"
#include "client/gpu/runtime/kernel_cache.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/result/candidate.h"

static json_t *figures;
static double phase_started_us;

static void check(bool ok, const char *why)
{
    if (!ok) {
        fprintf(stderr, "bench-phases: %s\n", why);
        exit(1);
    }
}

static void end_phase(const char *name)
{
    double now_us = clock_us();

    if (name)
        json_object_set_new(figures, name, json_real((now_us - phase_started_us) / 1e3));
    phase_started_us = now_us;
}

static pretune_answer *ask(pretune_client *client, const char *line)
{
    pretune_request request = PRETUNE_REQUEST_INIT;
    pretune_answer *answer;

    request.mode = PRETUNE_MODE_LOOKUP;
    request.any_size = true;
    check(pretune_ask(client, line, &request, &answer) == PRETUNE_OK, pretune_error());
    return answer;
}

static void ask_heuristics(struct descriptors *made, descriptor graph)
{
    descriptor configs[MAX_SUGGESTIONS];

    plan_suggest(made, graph, CUDNN_HEUR_MODE_A, MAX_SUGGESTIONS, configs);
}

static void build(pretune_gpu *gpu, pretune_client *client, const char *line, bool cached)
{
    pretune_answer *answer = ask(client, line);
    struct problem problem;
    struct error error;
    struct descriptors made = descriptors_for(gpu, &error);

    end_phase(NULL);
    check(problem_parse(line, &problem, &error), error.message);
    /* A precompiled engine takes the graph only without the mark. */
    problem.graph.dynamic = answer->candidates[0]->kernel_cache;
    end_phase("validate");
    descriptor graph = descriptor_of_operations(&made, &problem.graph);
    end_phase("create");
    descriptor_finalize(&made, graph, "building the graph");
    end_phase("build graph");
    if (cached)
        pretune_answer_free(ask(client, line));
    else
        ask_heuristics(&made, graph);
    end_phase("heuristics");

    const pretune_candidate *best = answer->candidates[0];
    struct choice choice = {.algo_id = best->algo_id};
    for (size_t i = 0; i < best->knob_count; i++)
        choice_set_knob(&choice, best->knobs[i].name, best->knobs[i].value);
    descriptor config = plan_config(&made, plan_engine(&made, graph, choice.algo_id), &choice);
    end_phase("check support");
    ProtobufCBinaryData stored = {cached ? best->kernel_cache_bytes : 0,
                                  (uint8_t *)best->kernel_cache};
    plan_build(&made, config,
               problem.graph.dynamic ? kernel_cache_open(&made, graph, stored) : NULL);
    end_phase("build plan");

    check(!made.failed, error.message);
    json_object_set_new(figures, "engine", json_integer(best->algo_id));
    json_object_set_new(figures, "cache_bytes", json_integer((json_int_t)best->kernel_cache_bytes));
    descriptors_free(&made);
    pretune_answer_free(answer);
}

int main(int argc, char **argv)
{
    pretune_client_options options = PRETUNE_CLIENT_OPTIONS_INIT;
    pretune_client *client;
    struct error error;
    pretune_gpu *gpu;

    check(argc == 4, "give a socket, a problem, and cached or plain");
    check(pretune_gpu_open(NULL, &gpu) == PRETUNE_OK, pretune_gpu_error());
    check(gpu_enter(gpu, &error), error.message);
    options.socket_path = argv[1];
    options.cudnn_path = pretune_gpu_get_info(gpu)->cudnn_path;
    options.cublaslt_path = pretune_gpu_get_info(gpu)->cublaslt_path;
    check(pretune_client_open(&options, &client) == PRETUNE_OK, pretune_error());
    figures = json_object();
    build(gpu, client, argv[2], strcmp(argv[3], "cached") == 0);
    json_dumpf(figures, stdout, 0);
    pretune_client_close(client);
    return 0;
}
