/* See script.h. It reports three GPUs, of which the first two are the same model. */
#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/worker/base/daemon_link.h"
#include "daemon/worker/base/resources.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/libs/libraries.h"
#include "proto/problem/problem.h"
#include "proto/result/candidate.h"
#include "proto/wire/message.h"
#include "proto/wire/worker_link.h"
#include "tests/support/script.h"

#define GPU_COUNT 3

static const struct row {
    const char *algo;
    uint64_t workspace_bytes;
    uint32_t notes;
} rows[] = {
    {"bad", 0, 0},
    {"huge", 40 * GIB, 0},
    {"atomic", MIB, NOTE_NONDETERMINISTIC},
    {"tf32", 64 * KIB, NOTE_TF32},
    {"plain", 16, 0},
    {"spare", 0, 0},
};
enum {
    BAD,
    HUGE_ONE,
    ATOMIC,
    PLAIN = ATOMIC + 2,
    SPARE = COUNT_OF(rows) - 1
};

static const char *in_folder(const char *name)
{
    static char path[PATH_MAX];

    path_format(path, "%s/%s", getenv("PRETUNE_TEST_FOLDER"), name);
    return path;
}

static Pretune__Device device_at(int index)
{
    static char *const uuids[] = {"GPU-aaaa0000", "GPU-bbbb1111", "GPU-cccc2222"};
    static char *const aliases[] = {"0", "1", "2"};
    Pretune__Device device = PRETUNE__DEVICE__INIT;

    device.uuid = uuids[index];
    device.alias = aliases[index];
    device.name = index < 2 ? SCRIPTED_GPU : "Another GPU";
    device.compute_capability = 90;
    device.sm_count = 100;
    device.memory_bytes = 80 * GIB;
    return device;
}

static void report_devices(void)
{
    Pretune__Device devices[GPU_COUNT] = {device_at(0), device_at(1), device_at(2)};
    Pretune__Inventory inventory = PRETUNE__INVENTORY__INIT;

    inventory.n_devices = GPU_COUNT;
    inventory.devices = (Pretune__Device *[]){&devices[0], &devices[1], &devices[2]};
    DAEMON_LINK_REPORT(INVENTORY, inventory, &inventory);
}

/* The worker of a device profile sees no GPU, and counts as the first. */
static int own_gpu(void)
{
    const char *uuid = must(getenv("CUDA_VISIBLE_DEVICES"));

    return *uuid ? uuid[strlen(uuid) - 1] - '0' : 0;
}

#define HAS_FLAG(pattern) \
    (snprintf(flag, sizeof flag, pattern, own_gpu()), access(in_folder(flag), F_OK) == 0)
static char flag[32];

/* The outsider comes in numbers, so that the other workers need not be counted. */
static Pretune__Occupancy look(void)
{
    Pretune__Occupancy occupancy = PRETUNE__OCCUPANCY__INIT;

    occupancy.known = true;
    occupancy.processes = HAS_FLAG(OCCUPIED_FLAG) ? 100 : 0;
    occupancy.utilization = HAS_FLAG(BUSY_FLAG) ? 100 : 0;
    occupancy.exclusive = HAS_FLAG(EXCLUSIVE_FLAG);
    DAEMON_LINK_REPORT(OCCUPANCY, occupancy, &occupancy);
    return occupancy;
}

static void log_line(const char *name, const char *line)
{
    FILE *log = must(fopen(in_folder(name), "ae"));

    fprintf(log, "%s\n", line);
    fclose(log);
}

static void take_turns(void)
{
    for (int i = 0; i < 5; i++) {
        daemon_link_await_lock();
        log_line(TURN_LOG, "begin");
        usleep(2000);
        log_line(TURN_LOG, "end");
        daemon_link_release_lock();
    }
}

static void announce(char **paths)
{
    Pretune__Environment environment = PRETUNE__ENVIRONMENT__INIT;
    Pretune__Device device = device_at(own_gpu());
    struct library_set set;
    struct error error;

    if (!libraries_identify(paths[0], paths[1], &set, &error)) {
        daemon_link_report_failure(&error);
        exit(1);
    }
    environment.gpu = device.name;
    environment.compute_capability = device.compute_capability;
    environment.sm_count = device.sm_count;
    environment.cudnn_id = set.cudnn_id;
    environment.cublaslt_id = set.cublaslt_id;
    DAEMON_LINK_REPORT(READY, ready, &environment);
}

static Pretune__Candidate candidate_at(size_t index)
{
    Pretune__Candidate candidate = PRETUNE__CANDIDATE__INIT;

    candidate.family = "scripted";
    candidate.algo_id = (int64_t)index;
    candidate.algo = (char *)rows[index].algo;
    candidate.library = index == SPARE ? PRETUNE__LIBRARY__CUBLASLT : PRETUNE__LIBRARY__CUDNN;
    candidate.workspace_bytes = rows[index].workspace_bytes;
    candidate.notes = rows[index].notes;
    candidate.library_rank = index == PLAIN ? 1 : (uint32_t)index + 2;
    return candidate;
}

static bool is_shortage(enum cue cue)
{
    return cue >= CUE_ALLOCATION_FAILS && cue <= CUE_KILLED_WRITING;
}

static bool is_first_time(void)
{
    FILE *mark = fopen(in_folder("crashed"), "wxe");

    return mark && fclose(mark) == 0;
}

static void suffer(enum cue cue)
{
    if (cue == CUE_GPU_FILLS)
        daemon_link_report_error(
            &(struct error){STATUS_SHORTAGE, "the reference needs more memory"});
    if (cue == CUE_DISK_FILLS) {
        signal(SIGBUS, SIG_DFL);
        raise(SIGBUS);
    }
    if (cue == CUE_KILLED_WRITING && write(WORKER_FD, "\x09\0\0\0\x1a", 5) == 5)
        raise(SIGKILL);
#ifdef __SANITIZE_THREAD__
    /* TSan hides errno from a signal handler, so the shortage has to be real. TSan also allocates
     * its state for signals on first use, which the null signal brings about while it still can. */
    raise(0);
    setrlimit(RLIMIT_AS, &(struct rlimit){0, 0});
#endif
    errno = ENOMEM;
    abort();
}

static void misbehave(enum cue cue)
{
    if (is_shortage(cue))
        suffer(cue);
    if (cue == CUE_CRASH || cue == CUE_CRASH_GUESSING || cue == CUE_CRASH_BUILDING ||
        (cue == CUE_CRASH_ONCE && is_first_time()))
        abort();
    if (cue == CUE_KILLED)
        raise(SIGKILL);
    if (cue == CUE_WRONG)
        daemon_link_report_fault("wrong values", true);
    if (cue == CUE_HANG)
        pause();
}

static void await_go(void)
{
    while (access(in_folder("go"), F_OK) != 0) {
        look();
        usleep(5000);
    }
}

static void try_candidate(const Pretune__Job *job, enum cue cue, Pretune__Candidate *candidate)
{
    for (size_t i = 0; i < job->n_settled; i++) {
        if (candidate_same(job->settled[i], candidate)) {
            candidate->outcome = job->settled[i]->outcome;
            candidate->reason = job->settled[i]->reason;
            candidate->time_us = job->settled[i]->time_us;
            return;
        }
    }
    if (candidate->algo_id == BAD && cue == CUE_CRASH_BUILDING && !job->careful)
        abort();
    daemon_link_await_lock();
    Pretune__Step step = PRETUNE__STEP__INIT;
    step.candidate = candidate;
    step.prescreening = cue == CUE_CRASH_GUESSING;
    DAEMON_LINK_REPORT(STEP, step, &step);
    log_line(RUN_LOG, candidate->algo);
    if (candidate->algo_id == BAD)
        misbehave(cue);
    candidate->time_us = candidate->algo_id == BAD ? 0.5 : (double)candidate->algo_id;
    DAEMON_LINK_REPORT(SETTLED, settled, candidate);
    daemon_link_release_lock();
}

static void rank(const Pretune__Job *job, enum cue cue, Pretune__Candidate *candidates)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        candidates[i] = candidate_at(i);
    for (size_t i = HUGE_ONE; i < COUNT_OF(rows); i++) {
        if (i == PLAIN && cue == CUE_LONG_SEARCH && job->effort == EFFORT_EXHAUSTIVE)
            await_go();
        if (candidates[i].workspace_bytes > job->workspace_cap_bytes)
            candidates[i].outcome = OUTCOME_NO_MEMORY;
        else if (i == ATOMIC && getenv(FUSSY_VARIABLE))
            candidates[i].outcome = OUTCOME_REJECTED;
        else if (i == SPARE && job->constraints->libraries != PRETUNE__LIBRARY__CUBLASLT)
            candidates[i].outcome = OUTCOME_DEFERRED;
        else
            try_candidate(job, cue, &candidates[i]);
    }
    if ((cue >= CUE_CRASH && cue <= CUE_KILLED) || is_shortage(cue))
        try_candidate(job, cue, &candidates[BAD]);
    else
        candidates[BAD].outcome = OUTCOME_REJECTED;
}

static void report_ranking(const Pretune__Job *job, enum cue cue)
{
    Pretune__Candidate candidates[COUNT_OF(rows)];
    Pretune__Candidate *order[COUNT_OF(rows)];
    Pretune__Entry entry = PRETUNE__ENTRY__INIT;
    Pretune__Plan plan = PRETUNE__PLAN__INIT;
    Pretune__Plan *plans[] = {&plan};

    rank(job, cue, candidates);
    for (int ranked = 1; ranked >= 0; ranked--) {
        for (size_t i = 0; i < COUNT_OF(rows); i++) {
            if ((candidates[i].outcome == OUTCOME_RANKED) != ranked)
                continue;
            if (i == ATOMIC)
                plan.candidate = (uint32_t)entry.n_candidates;
            order[entry.n_candidates++] = &candidates[i];
            candidates[i].standing = ranked ? (uint32_t)entry.n_candidates : 0;
        }
    }
    plan_set_data(&plan, (ProtobufCBinaryData){sizeof SCRIPTED_PLAN, (uint8_t *)SCRIPTED_PLAN});
    entry.candidates = order;
    entry.n_plans = candidates[ATOMIC].outcome != OUTCOME_REJECTED;
    entry.plans = plans;
    entry.effort = job->effort;
    entry.measured = entry.verified = job->effort != EFFORT_HEURISTIC;
    entry.exhaustive = job->effort == EFFORT_EXHAUSTIVE;
    entry.noisy = HAS_FLAG(BUSY_FLAG);
    DAEMON_LINK_REPORT(RESULT, result, &entry);
}

static void run_job(const Pretune__Job *job)
{
    Pretune__Entry refusal = PRETUNE__ENTRY__INIT;
    struct problem problem;
    struct error error;

    if (!problem_parse(job->problem, &problem, &error))
        abort();
    enum cue cue = (enum cue)graph_term_count(&problem.graph, problem.graph.operations);
    char line[256];
    snprintf(line, sizeof line, "%d %.200s %zu", own_gpu(), job->problem, job->n_hints);
    log_line(JOB_LOG, line);
    snprintf(line, sizeof line, "%s %zu", job->rotating ? "rotating" : "warm", job->n_retried);
    log_line(MODE_LOG, line);
    look();
    if (cue == CUE_TURNS)
        take_turns();
    if (cue == CUE_HELD)
        await_go();
    if (cue == CUE_DIE)
        _exit(7);
    if (cue == CUE_BABBLE && write(WORKER_FD, "\x03\0\0\0\xff\xff\xff", 7) == 7)
        pause();
    refusal.effort = job->effort;
    refusal.refusal = "nothing supports it";
    if (cue == CUE_SHORTAGE || (cue == CUE_SHORTAGE_LATER && job->n_settled > 0))
        daemon_link_report_failure(&(struct error){STATUS_SHORTAGE, "the GPU is full"});
    else if (cue == CUE_NO_CANDIDATE)
        DAEMON_LINK_REPORT(RESULT, result, &refusal);
    else
        report_ranking(job, cue);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], WORKER_PROBE_FLAG) == 0)
        report_devices();
    else
        look();
    for (; argc == 2 && strcmp(argv[1], WORKER_OCCUPANCY_FLAG) == 0;
         usleep(WORKER_OCCUPANCY_PAUSE_US))
        look();
    if (argc == 2)
        return 0;
    if (access(in_folder(BROKEN_FLAG), F_OK) == 0)
        abort();
    resources_watch_crashes();
    announce(argv + 1);
    for (;;) {
        Pretune__Job *job = daemon_link_await_job();
        run_job(job);
        message_free(job);
    }
}
