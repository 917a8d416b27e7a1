#include "client/cli/commands/shard.h"

#include <inttypes.h>
#include <strings.h>
#include <sys/param.h>

#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/base/text.h"
#include "proto/problem/key.h"
#include "proto/result/candidate.h"
#include "proto/types/conv.h"

/* ---- Which shard this job is ---- */

struct shard_index {
    uint64_t index; /* from 0 */
    uint64_t count;
};

/* Reads a number from the environment. If the variable is not set, `value` stays as it is. */
static bool read_variable(const char *name, uint64_t *value, struct error *error)
{
    const char *text = path_from_environment(name);

    return !text || text_read_number(text, UINT32_MAX, value) ||
           fail(error, STATUS_INVALID, "%s is \"%.40s\", not a whole number", name, text);
}

/* Finds this job's place in a Slurm array. If the user gave the count, the task's id is the shard,
 * so that a few of the tasks can be submitted again. */
static bool read_slurm_array(struct shard_index *shard, struct error *error)
{
    uint64_t first = 0;
    uint64_t step = 1;
    uint64_t last = UINT64_MAX;

    if (!read_variable("SLURM_ARRAY_TASK_ID", &shard->index, error))
        return false;
    if (shard->count)
        return true;
    if (!read_variable("SLURM_ARRAY_TASK_COUNT", &shard->count, error) ||
        !read_variable("SLURM_ARRAY_TASK_MIN", &first, error) ||
        !read_variable("SLURM_ARRAY_TASK_STEP", &step, error) ||
        !read_variable("SLURM_ARRAY_TASK_MAX", &last, error))
        return false;
    if (!shard->count || !step || shard->index < first ||
        (last != UINT64_MAX && last != first + (shard->count - 1) * step))
        return fail(error, STATUS_INVALID,
                    "the Slurm array is not one even range, so give the number of shards as "
                    "--shard auto/N");
    shard->index = (shard->index - first) / step;
    return true;
}

/* Finds this process's place among the tasks of a job step. A batch script has a task's variables
 * too, but runs only once. */
static bool read_slurm_tasks(struct shard_index *tasks, struct error *error)
{
    if (path_from_environment("SLURM_JOB_NODELIST") && !path_from_environment("SLURM_STEP_ID"))
        return true;
    return read_variable("SLURM_PROCID", &tasks->index, error) &&
           read_variable("SLURM_NTASKS", &tasks->count, error) &&
           read_variable("SLURM_STEP_NUM_TASKS", &tasks->count, error);
}

/* In an array, each task of each job is a shard. */
static bool read_slurm(struct shard_index *shard, struct error *error)
{
    struct shard_index tasks = {0, 1};

    if (!read_slurm_tasks(&tasks, error))
        return false;
    if (!path_from_environment("SLURM_ARRAY_TASK_ID")) {
        *shard = (struct shard_index){tasks.index, shard->count ? shard->count : tasks.count};
        return true;
    }
    if (!read_slurm_array(shard, error))
        return false;
    if (shard->index == shard->count)
        shard->index = 0;
    *shard =
        (struct shard_index){shard->index * tasks.count + tasks.index, shard->count * tasks.count};
    return true;
}

static bool read_kubernetes(struct shard_index *shard, struct error *error)
{
    return read_variable("JOB_COMPLETION_INDEX", &shard->index, error) &&
           (shard->count || read_variable("JOB_COMPLETIONS", &shard->count, error)) &&
           (shard->count ||
            fail(error, STATUS_INVALID,
                 "Kubernetes does not tell a pod the number of completions; give it "
                 "as --shard auto/N or in JOB_COMPLETIONS"));
}

static bool read_scheduler(struct shard_index *shard, struct error *error)
{
    if (path_from_environment("SLURM_ARRAY_TASK_ID") || path_from_environment("SLURM_PROCID"))
        return read_slurm(shard, error);
    if (path_from_environment("JOB_COMPLETION_INDEX"))
        return read_kubernetes(shard, error);
    return fail(error, STATUS_INVALID,
                "--shard auto finds none of SLURM_ARRAY_TASK_ID, SLURM_PROCID and "
                "JOB_COMPLETION_INDEX; give --shard I/N");
}

/* Reads I/N, auto or auto/N. Shard N is shard 0, so that counting from 0 and from 1 both cover a
 * list. */
static bool read_index(const char *given, struct shard_index *shard, struct error *error)
{
    const char *slash = strchr(given, '/');
    char first[32];

    *shard = (struct shard_index){0};
    snprintf(first, sizeof first, "%.*s", (int)strcspn(given, "/"), given);
    bool is_auto = strcasecmp(first, "auto") == 0;
    if ((slash && (!text_read_number(slash + 1, UINT32_MAX, &shard->count) || !shard->count)) ||
        (!is_auto && (!slash || !text_read_number(first, UINT32_MAX, &shard->index))))
        return fail(error, STATUS_INVALID, "--shard takes I/N, auto or auto/N, not \"%.80s\"",
                    given);
    if (is_auto && !read_scheduler(shard, error))
        return false;
    if (shard->count == 0 || shard->count > MAX_SHARDS || shard->index > shard->count)
        return fail(error, STATUS_INVALID,
                    "there is no shard %" PRIu64 " of %" PRIu64
                    "; I is at most N, and N at most %d",
                    shard->index, shard->count, MAX_SHARDS);
    shard->index %= shard->count;
    return true;
}

/* ---- How long a problem takes to tune ---- */

/* These figures come from tuning the shipped lists on an H100. */
#define BASE_MS 40
#define COMPILING_MS 900
#define BYTES_PER_MS 4e6
#define PRODUCTS_PER_MS 2e9
#define EXHAUSTIVE_MS 2000
#define EXHAUSTIVE_HALF_CONV_MS 12000 /* its compiled engines have large grids of knobs */
#define EXHAUSTIVE_RUNS 8
#define MOST_MS 1e7

/* Says whether cuDNN's first suggestions for the problem are compiled at run time, as they are for
 * fused graphs and depthwise convolutions. */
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

/* The estimate is rough, since only the ratios between problems matter. It comes from the problem
 * alone, and so is the same on every machine. */
static uint64_t tuning_cost_ms(const struct problem_key *key, Pretune__Effort effort)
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

/* ---- Which problems are in that shard ---- */

struct costed_line {
    size_t line; /* its place in the list */
    char *canonical;
    uint64_t cost;
};

/* The cost of what has been assigned to a shard so far. */
struct load {
    uint64_t cost;
    uint64_t shard;
};

/* Orders the costliest first. The exact graphs of one problem compare equal, and so come side by
 * side. */
static int compare_lines(const void *left, const void *right)
{
    const struct costed_line *a = left;
    const struct costed_line *b = right;

    return a->cost != b->cost ? (a->cost < b->cost) - (a->cost > b->cost)
                              : strcmp(a->canonical, b->canonical);
}

/* Returns the list's lines in the order of compare_lines(). The caller frees the array and each
 * `canonical`. */
static struct costed_line *estimate_costs(const struct problem_list *list, Pretune__Effort effort)
{
    struct costed_line *lines = NEW_ARRAY(struct costed_line, list->count);

    for (size_t i = 0; i < list->count; i++) {
        struct problem_key key;
        struct error ignored;
        if (!key_read(list->items[i]->text, &key, &ignored))
            must(NULL);
        lines[i] = (struct costed_line){i, key.canonical, tuning_cost_ms(&key, effort)};
        free(key.exact);
    }
    qsort(lines, list->count, sizeof *lines, compare_lines);
    return lines;
}

static bool is_lighter(struct load a, struct load b)
{
    return a.cost != b.cost ? a.cost < b.cost : a.shard < b.shard;
}

/* Adds the cost to the shard that has the least, and returns that shard. `loads` is a binary heap
 * with the lightest first. */
static uint64_t add_to_lightest(struct load *loads, size_t count, uint64_t cost)
{
    struct load grown = {loads[0].cost + cost, loads[0].shard};
    size_t at = 0;

    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_lighter(loads[child + 1], loads[child]);
        if (!is_lighter(loads[child], grown))
            break;
        loads[at] = loads[child];
    }
    loads[at] = grown;
    return grown.shard;
}

/* Assigns each problem, with all of its exact graphs, to the shard with the least load so far.
 * Returns for each line whether it is in `shard`. The caller frees the array. */
static bool *assign_lines(const struct problem_list *list, struct shard_index shard,
                          Pretune__Effort effort)
{
    struct costed_line *lines = estimate_costs(list, effort);
    size_t count = MIN(shard.count, list->count);
    struct load *loads = NEW_ARRAY(struct load, count);
    bool *is_ours = NEW_ARRAY(bool, list->count);
    uint64_t assigned = 0;

    for (size_t i = 0; i < count; i++)
        loads[i].shard = i;
    for (size_t i = 0; i < list->count; i++) {
        if (i == 0 || compare_lines(&lines[i - 1], &lines[i]) != 0)
            assigned = add_to_lightest(loads, count, lines[i].cost);
        is_ours[lines[i].line] = assigned == shard.index;
    }
    for (size_t i = 0; i < list->count; i++)
        free(lines[i].canonical);
    free(lines);
    free(loads);
    return is_ours;
}

bool shard_read_lists(struct problem_list *list, const struct options *options, struct error *error)
{
    struct problem_list whole = {0};
    struct shard_index shard;

    if (options->shard && !read_index(options->shard, &shard, error))
        return false;
    lists_read(options->shard ? &whole : list, options->arguments, options->argument_count,
               options->format);
    if (!options->shard)
        return true;
    bool *is_ours = assign_lines(&whole, shard, (Pretune__Effort)options->request.effort);
    for (size_t i = 0; i < whole.count; i++)
        if (is_ours[i])
            problem_list_add(list, whole.items[i]->file, whole.items[i]->line,
                             whole.items[i]->text);
    list->bad_count = whole.bad_count;
    /* The problems point at their files' names, so the new list takes those over. */
    list->names = whole.names;
    list->name_count = whole.name_count;
    whole.names = NULL;
    whole.name_count = 0;
    free(is_ours);
    problem_list_free(&whole);
    return true;
}
