#include "client/cli/commands/shard_index.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "proto/base/limits.h"
#include "proto/base/paths.h"
#include "proto/base/text.h"

/* An unset one leaves the value as it is. */
static bool read_variable(const char *name, uint64_t *value, struct error *error)
{
    const char *text = path_from_environment(name);

    return !text || text_read_number(text, UINT32_MAX, value) ||
           fail(error, STATUS_INVALID, "%s is \"%.40s\", not a whole number", name, text);
}

/* With a count given, the task's number is the shard, so that some can be submitted again. */
static bool read_array(struct shard_index *shard, struct error *error)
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

/* A batch script has a task's variables too, but runs once. */
static bool read_tasks(struct shard_index *tasks, struct error *error)
{
    if (path_from_environment("SLURM_JOB_NODELIST") && !path_from_environment("SLURM_STEP_ID"))
        return true;
    return read_variable("SLURM_PROCID", &tasks->index, error) &&
           read_variable("SLURM_NTASKS", &tasks->count, error) &&
           read_variable("SLURM_STEP_NUM_TASKS", &tasks->count, error);
}

static bool read_slurm(struct shard_index *shard, struct error *error)
{
    struct shard_index tasks = {0, 1};

    if (!read_tasks(&tasks, error))
        return false;
    if (!path_from_environment("SLURM_ARRAY_TASK_ID")) {
        *shard = (struct shard_index){tasks.index, shard->count ? shard->count : tasks.count};
        return true;
    }
    if (!read_array(shard, error))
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

bool shard_index_read(const char *given, struct shard_index *shard, struct error *error)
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
