#include "daemon/worker/worker.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/worker/base/daemon_link.h"
#include "daemon/worker/base/occupancy.h"
#include "daemon/worker/base/resources.h"
#include "daemon/worker/search/search.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/wire/message.h"
#include "proto/wire/worker_link.h"

#define NO_CONTEXT_NICENESS 10 /* such a worker builds plans beside a running program */

static bool describe_device(const struct vendor *vendor, int ordinal, Pretune__Inventory *inventory,
                            struct error *error)
{
    Pretune__Device device = PRETUNE__DEVICE__INIT;
    struct device_facts facts;
    char alias[64] = "";

    if (!gpu_read_facts(vendor, ordinal, &facts, error))
        return false;
    device_name_at(getenv("CUDA_VISIBLE_DEVICES"), (unsigned)ordinal, alias, sizeof alias);
    device.uuid = facts.uuid;
    device.alias = alias;
    device.name = facts.name;
    device.compute_capability = facts.compute_capability;
    device.sm_count = facts.sm_count;
    device.memory_bytes = facts.memory_bytes;
    APPEND(inventory->devices, inventory->n_devices) = must(message_copy(&device.base));
    return true;
}

static bool probe(struct error *error)
{
    Pretune__Inventory *inventory = NEW(Pretune__Inventory);
    struct vendor vendor;
    int count = 0;

    pretune__inventory__init(inventory);
    bool ok =
        vendor_load_driver(&vendor, error) && CUDA_CALL(&vendor, error, cuDeviceGetCount, &count);
    for (int ordinal = 0; ok && ordinal < MIN(count, MAX_DEVICES); ordinal++)
        ok = describe_device(&vendor, ordinal, inventory, error);
    if (ok)
        DAEMON_LINK_REPORT(INVENTORY, inventory, inventory);
    message_free(inventory);
    return ok;
}

static bool open_gpu(struct worker *worker, char **arguments, struct error *error)
{
    struct library_set libraries;

    if (!libraries_identify(arguments[0], arguments[1], &libraries, error))
        return false;
    if (arguments[2] && strcmp(arguments[2], WORKER_NO_CONTEXT_FLAG) == 0) {
        (void)!nice(NO_CONTEXT_NICENESS);
        worker->gpu = gpu_open_without_context(&libraries, 0, error);
        return worker->gpu;
    }
    if (arguments[2]) {
        worker->gpu = gpu_open_profile(&libraries, arguments[2], error);
        return worker->gpu;
    }
    Pretune__Occupancy occupancy = occupancy_report();
    if (occupancy.exclusive && occupancy.processes > 0)
        return fail(error, STATUS_SHORTAGE,
                    "the GPU is in exclusive-process mode and another process holds it; "
                    "warm the cache before the program starts");
    worker->gpu = gpu_open(&libraries, 0, error);
    return worker->gpu && gpu_session_open(&worker->session, worker->gpu, error);
}

static void report_ready(pretune_gpu *gpu)
{
    Pretune__Environment environment = PRETUNE__ENVIRONMENT__INIT;

    environment.gpu = gpu->device.name;
    environment.compute_capability = gpu->device.compute_capability;
    environment.sm_count = gpu->device.sm_count;
    environment.profile = gpu->environment.profile;
    environment.cudnn_id = gpu->libraries.cudnn_id;
    environment.cublaslt_id = gpu->libraries.cublaslt_id;
    environment.cudnn_version = gpu->cudnn_version;
    environment.cublaslt_version = gpu->cublaslt_version;
    DAEMON_LINK_REPORT(READY, ready, &environment);
}

static _Noreturn void serve(struct worker *worker)
{
    report_ready(worker->gpu);
    for (;;) {
        Pretune__Job *job = daemon_link_await_job();
        search_run(worker, job);
        message_free(job);
    }
}

static void set_up_process(void)
{
    /* The daemon alone ends a worker: an interrupt at its terminal must not pass for a crash. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGINT, SIG_IGN);
    /* Faulty candidates crash workers, and a core with a GPU context is gigabytes. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    resources_watch_crashes();
    /* If a file of NVIDIA's JIT cache exceeds the file size limit, the write should only fail. */
    signal(SIGXFSZ, SIG_IGN);
    /* Stay out of MPS, where a worker's faults would reach every other client. */
    setenv("CUDA_MPS_PIPE_DIRECTORY", "/dev/null/no-mps", 1);
    /* Under the preload, a worker would ask the daemon about its own job. */
    setenv("PRETUNE_DISABLE", "all", 1);
}

_Noreturn static void monitor_until_killed(void)
{
    for (;; usleep(WORKER_OCCUPANCY_PAUSE_US))
        occupancy_report();
}

int worker_main(int argc, char **argv, const struct lister *const *listers)
{
    struct worker worker = {.listers = listers};
    bool probing = argc == 2 && strcmp(argv[1], WORKER_PROBE_FLAG) == 0;
    bool monitoring = argc == 2 && strcmp(argv[1], WORKER_OCCUPANCY_FLAG) == 0;
    struct error error;

    if ((!probing && !monitoring && argc != 3 && argc != 4) ||
        fcntl(WORKER_FD, F_SETFD, FD_CLOEXEC) != 0) {
        fputs(WORKER_PROGRAM " is started by pretuned, not by hand\n", stderr);
        return 2;
    }
    set_up_process();
    if (monitoring)
        monitor_until_killed();
    if (probing && probe(&error))
        return 0;
    if (!probing && open_gpu(&worker, argv + 1, &error))
        serve(&worker);
    daemon_link_report_failure(&error);
    return 1;
}
