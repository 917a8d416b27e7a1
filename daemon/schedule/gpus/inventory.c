#include "daemon/schedule/gpus/inventory.h"

#include <glob.h>
#include <strings.h>
#include <sys/param.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/base/json_file.h"
#include "daemon/base/log.h"
#include "daemon/db/db_tasks.h"
#include "daemon/schedule/workers/backoff.h"
#include "daemon/schedule/workers/process.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/base/text.h"
#include "proto/wire/worker_link.h"

#define COPY_TEXT(array, text) snprintf(array, sizeof(array), "%s", text)

struct devices {
    size_t count;
    struct device items[MAX_DEVICES];
};

struct devices_task {
    struct db_task task;
    char node[2048];
    struct devices devices;
};

static struct devices known; /* empty while unknown */
static struct inventory_waiter *waiters;
static struct process *probe;
static struct error probe_failure;

static void on_probe_report(void *context, const Pretune__Report *report);
static void on_probe_end(void *context, const struct process_end *end);

bool inventory_use_profile(const char *path, struct error *error)
{
    json_error_t flaw;
    json_t *profile = json_file_load(path, &flaw);
    json_int_t memory_bytes;
    const char *name;
    int version;
    int sm_count;

    if (!profile || json_unpack_ex(profile, &flaw, 0, "{ss si si sI}", "deviceName", &name,
                                   "deviceVer", &version, "multiProcessorCount", &sm_count,
                                   "totalGlobalMem", &memory_bytes) != 0) {
        char shipped[PATH_MAX] = "";
        json_decref(profile);
        path_beside_program(shipped, "../share/pretune/devices");
        return fail(error, STATUS_INVALID,
                    "%s is not a cuDNN device profile: %s; there are some in %s", path, flaw.text,
                    shipped);
    }
    known.count = 1;
    known.items[0] = (struct device){
        .uuid = "profile",
        .alias = "0",
        .compute_capability = (uint32_t)version / 10,
        .sm_count = (uint32_t)sm_count,
        .memory_bytes = (uint64_t)memory_bytes,
        .profile_json = must(json_dumps(profile, JSON_COMPACT)),
    };
    COPY_TEXT(known.items[0].name, name);
    json_decref(profile);
    log_info("using the profile of %s and no GPU: answers are unmeasured", known.items[0].name);
    return true;
}

static bool uses_profile(void)
{
    return known.count > 0 && known.items[0].profile_json;
}

/* Writes a text that changes whenever the GPUs that a worker sees might have changed. The stored
 * devices count only under the same text. */
static void describe_node(struct text *node)
{
    static const char *const variables[] = {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER",
                                            "NVIDIA_VISIBLE_DEVICES"};
    FILE *boot = fopen("/proc/sys/kernel/random/boot_id", "re");
    char boot_id[40] = "";
    glob_t files = {0};

    if (boot) {
        boot_id[fread(boot_id, 1, 36, boot)] = '\0';
        fclose(boot);
    }
    text_add(node, "%s", boot_id);
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value)
            text_add(node, " %s=%s", variables[i], value);
    }
    glob("/dev/nvidia[0-9]*", 0, NULL, &files);
    /* A job's cgroup denies it the other jobs' GPUs, whose files it still sees. */
    for (size_t i = 0; i < files.gl_pathc; i++)
        if (access(files.gl_pathv[i], R_OK | W_OK) == 0)
            text_add(node, " %s", files.gl_pathv[i]);
    globfree(&files);
}

static void read_devices(struct db_task *base, struct db *db)
{
    struct devices_task *task = (struct devices_task *)base;
    sqlite3_stmt *row =
        DB_QUERY(db,
                 "SELECT uuid, alias, name, compute_capability, sm_count, memory_bytes "
                 "FROM devices WHERE node = ? ORDER BY ordinal",
                 DB_TEXT(task->node));

    while (task->devices.count < MAX_DEVICES && db_step(db, row)) {
        struct device *device = &task->devices.items[task->devices.count++];
        COPY_TEXT(device->uuid, db_peek(row, 0));
        COPY_TEXT(device->alias, db_peek(row, 1));
        COPY_TEXT(device->name, db_peek(row, 2));
        device->compute_capability = (uint32_t)sqlite3_column_int(row, 3);
        device->sm_count = (uint32_t)sqlite3_column_int(row, 4);
        device->memory_bytes = (uint64_t)sqlite3_column_int64(row, 5);
    }
}

static void write_devices(struct db_task *base, struct db *db)
{
    const struct devices_task *task = (struct devices_task *)base;

    DB_ASK(db, "DELETE FROM devices");
    for (size_t i = 0; i < task->devices.count; i++) {
        const struct device *device = &task->devices.items[i];
        DB_RUN(db, "INSERT INTO devices VALUES (?, ?, ?, ?, ?, ?, ?, ?)", DB_INT(i),
               DB_TEXT(task->node), DB_TEXT(device->uuid), DB_TEXT(device->alias),
               DB_TEXT(device->name), DB_INT(device->compute_capability), DB_INT(device->sm_count),
               DB_INT(device->memory_bytes));
    }
}

static void on_task_done(struct db_task *task, const struct error *error)
{
    if (!error && task->only_reads)
        known = ((struct devices_task *)task)->devices;
    free(task);
}

static void submit(void (*work)(struct db_task *task, struct db *db))
{
    struct devices_task *made = NEW(struct devices_task);
    struct text node = text_on(made->node, sizeof made->node);

    describe_node(&node);
    made->task = (struct db_task){work, on_task_done, .only_reads = work == read_devices};
    made->devices = known;
    db_tasks_submit(&made->task);
}

void inventory_recall(void)
{
    if (!uses_profile())
        submit(read_devices);
}

/* ---- Probing for the GPUs ---- */

void inventory_await(struct inventory_waiter *waiter)
{
    if (known.count > 0) {
        waiter->on_known(waiter, NULL);
        return;
    }
    DL_APPEND(waiters, waiter);
    inventory_probe();
}

void inventory_withdraw(struct inventory_waiter *waiter)
{
    if (waiter->prev)
        DL_DELETE(waiters, waiter);
    waiter->prev = NULL;
}

static void wake_waiters(const struct error *error)
{
    while (waiters) {
        struct inventory_waiter *waiter = waiters;
        inventory_withdraw(waiter);
        waiter->on_known(waiter, error);
    }
}

void inventory_probe(void)
{
    static const char *const arguments[] = {WORKER_PROBE_FLAG, NULL};
    struct error error;

    if (known.count > 0 || probe)
        return;
    probe_failure.status = STATUS_OK;
    if (backoff_allows(backoff_of(NULL, NULL), &error))
        probe = process_start(arguments, NULL,
                              (struct process_owner){on_probe_report, on_probe_end, NULL, false},
                              &error);
    if (!probe)
        wake_waiters(&error);
}

static void adopt(const Pretune__Inventory *inventory)
{
    known.count = MIN(inventory->n_devices, MAX_DEVICES);
    for (size_t i = 0; i < known.count; i++) {
        const Pretune__Device *reported = inventory->devices[i];
        struct device *device = &known.items[i];
        COPY_TEXT(device->uuid, reported->uuid);
        COPY_TEXT(device->alias, reported->alias);
        COPY_TEXT(device->name, reported->name);
        device->compute_capability = reported->compute_capability;
        device->sm_count = reported->sm_count;
        device->memory_bytes = reported->memory_bytes;
        log_info("GPU %s is %s, %s", device->alias, device->name, device->uuid);
    }
    submit(write_devices);
}

static void on_probe_report(void *context, const Pretune__Report *report)
{
    (void)context;
    if (report->body_case == PRETUNE__REPORT__BODY_INVENTORY)
        adopt(report->inventory);
    else if (report->body_case == PRETUNE__REPORT__BODY_FAILURE)
        error_set(&probe_failure, STATUS_FAILED, "%s", report->failure->message);
    process_kill(probe, "found none");
}

static void on_probe_end(void *context, const struct process_end *end)
{
    struct error error;

    (void)context;
    probe = NULL;
    if (known.count > 0) {
        backoff_note(backoff_of(NULL, NULL), NULL);
        wake_waiters(NULL);
        return;
    }
    if (probe_failure.status == STATUS_OK)
        error_set(&probe_failure, STATUS_FAILED, "the worker that looked %s", end->cause);
    error_set(&error, STATUS_FAILED,
              "the daemon has no GPU: %s; for unmeasured answers, start it with --device-profile",
              probe_failure.message);
    log_warning("%s", error.message);
    backoff_note(backoff_of(NULL, NULL), &error);
    wake_waiters(&error);
}

void inventory_invalidate(void)
{
    if (uses_profile())
        return;
    known.count = 0;
    submit(write_devices);
}

/* ---- Using the list ---- */

bool inventory_is_named(const struct device *device, const char *name)
{
    size_t length = strlen(name);

    /* A profile stands for whichever GPU is asked about. */
    return device->profile_json || length == 0 || strcmp(name, device->alias) == 0 ||
           (length > strlen("GPU-") && strncasecmp(name, device->uuid, length) == 0);
}

bool inventory_find(const char *name, struct device *device, struct error *error)
{
    char list[512];

    for (size_t i = 0; i < known.count; i++) {
        if (inventory_is_named(&known.items[i], name)) {
            *device = known.items[i];
            return true;
        }
    }
    if (strcmp(name, "none") == 0)
        return fail(error, STATUS_INVALID, "CUDA_VISIBLE_DEVICES hides every GPU from the client");
    struct text aliases = text_on(list, sizeof list);
    for (size_t i = 0; i < known.count; i++)
        text_add(&aliases, "%s%s (%s)", i ? ", " : "", known.items[i].alias, known.items[i].name);
    return fail(error, STATUS_INVALID, "the daemon has no GPU \"%.64s\"; it has %s", name, list);
}

const struct device *inventory_at(size_t index)
{
    return index < known.count ? &known.items[index] : NULL;
}

const char *inventory_cuda_name(const struct device *device)
{
    if (device->profile_json)
        return "";
    /* CUDA takes a MIG instance only by its own name. */
    return strncmp(device->alias, "MIG-", 4) == 0 ? device->alias : device->uuid;
}

Pretune__Environment inventory_environment(const struct device *device,
                                           const Pretune__LibrarySet *libraries)
{
    Pretune__Environment environment = PRETUNE__ENVIRONMENT__INIT;

    environment.gpu = (char *)device->name;
    environment.compute_capability = device->compute_capability;
    environment.sm_count = device->sm_count;
    environment.profile = device->profile_json != NULL;
    environment.cudnn_id = libraries->cudnn_id;
    environment.cublaslt_id = libraries->cublaslt_id;
    return environment;
}
