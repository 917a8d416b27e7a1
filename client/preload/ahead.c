#include "client/preload/ahead.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

#include "client/gpu/cudnn_plan.h"
#include "client/preload/state.h"
#include "proto/candidate.h"
#include "proto/frame.h"

/* Past these, a program that never asks costs no more. */
#define MAX_TASKS 128
#define MAX_LOADED 64

/* The oldest that is known to run a plan which was loaded without a handle. */
#define LEAST_CUDNN 91900

struct device {
    int ordinal;
    char profile[MAX_PROFILE_BYTES]; /* empty for a real GPU */
    descriptor described;
    struct device *next;
};

struct task {
    struct question question;
    bool whole_list;
    CUcontext context;
    struct device device;
    unsigned era;
    struct task *next;
};

struct loaded {
    const struct vendor *vendor;
    int ordinal;
    descriptor plan;
    struct loaded *next;
    size_t bytes;
    uint8_t data[];
};

/* Under LOCK_AHEAD, and newest first, which is the order of a backward pass. */
static struct task *tasks;
static struct loaded *shelf;
static pid_t helped_process; /* a forked child has no helper */

static atomic_uint era; /* the tasks of an earlier one are dropped */

/* glibc's, for C++'s thread_local. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __cxa_thread_atexit_impl(void (*function)(void *), void *argument, void *library);

static void discard(struct loaded *loaded)
{
    if (loaded)
        loaded->vendor->cudnnBackendDestroyDescriptor(loaded->plan);
    free(loaded);
}

static void shelve(struct loaded *loaded)
{
    struct loaded **end = &shelf;

    state_lock(LOCK_AHEAD);
    LL_PREPEND(shelf, loaded);
    for (int i = 0; *end && i < MAX_LOADED; i++)
        end = &(*end)->next;
    struct loaded *oldest = *end;
    *end = NULL;
    state_unlock(LOCK_AHEAD);
    discard(oldest);
}

descriptor ahead_take(ProtobufCBinaryData data)
{
    int ordinal = host_ordinal();
    struct loaded *found;

    state_lock(LOCK_AHEAD);
    for (found = shelf; found; found = found->next)
        if (found->ordinal == ordinal && found->bytes == data.len &&
            memcmp(found->data, data.data, data.len) == 0)
            break;
    if (found)
        LL_DELETE(shelf, found);
    state_unlock(LOCK_AHEAD);
    descriptor plan = found ? found->plan : NULL;
    free(found);
    return plan;
}

/* Stands in for a handle, which is for one thread; making another could break a graph capture.
 * Plans refer to it, so it stays. NULL if it cannot be made. */
static descriptor describe(const struct vendor *vendor, const struct device *wanted)
{
    static struct device *known;
    struct error ignored;
    struct descriptors made = {vendor, .error = &ignored};

    for (const struct device *each = known; each; each = each->next)
        if (each->ordinal == wanted->ordinal && strcmp(each->profile, wanted->profile) == 0)
            return each->described;
    descriptor described = descriptor_new(&made, CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    if (*wanted->profile)
        descriptor_set(&made, described, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                       (int64_t)strlen(wanted->profile) + 1, wanted->profile);
    else
        descriptor_set(&made, described, CUDNN_ATTR_DEVICEPROP_DEVICE_ID, CUDNN_TYPE_INT32, 1,
                       &wanted->ordinal);
    struct device *added =
        descriptor_finalize(&made, described, "the device") ? malloc(sizeof *added) : NULL;
    if (added) {
        *added = *wanted;
        added->described = described;
        LL_PREPEND(known, added);
    }
    return descriptors_keep(&made, added ? described : NULL);
}

static void load(const struct task *task, ProtobufCBinaryData data)
{
    const struct vendor *vendor = &task->question.library->vendor;
    struct error ignored;
    struct descriptors made = {vendor, NULL, describe(vendor, &task->device), .error = &ignored};
    descriptor plan = made.profile ? plan_load(&made, data) : NULL;
    struct loaded *loaded = plan && !made.failed ? malloc(sizeof *loaded + data.len) : NULL;

    descriptors_keep(&made, loaded ? plan : NULL);
    if (!loaded)
        return;
    *loaded = (struct loaded){vendor, task->device.ordinal, plan, .bytes = data.len};
    memcpy(loaded->data, data.data, data.len);
    shelve(loaded);
}

/* The program's own request meets whatever fails here again, and reports it. */
static void carry_out(const struct task *task)
{
    struct reply reply;

    ask_ahead(&task->question, &reply);
    for (size_t i = 0; reply.entry && i < reply.entry->n_plans; i++) {
        const Pretune__Plan *plan = reply.entry->plans[i];
        if (plan->candidate >= (task->whole_list ? reply.entry->n_candidates : 1) ||
            !(reply.entry->candidates[plan->candidate]->notes & NOTE_RUNTIME_COMPILED) ||
            !plan_is_intact(plan))
            continue;
        state_lock(LOCK_LOADING);
        if (task->era == era && host_join(task->context))
            load(task, plan->data);
        state_unlock(LOCK_LOADING);
    }
    message_free(reply.response);
}

static void free_task(struct task *task)
{
    key_free(&task->question.key);
    free(task);
}

static void *help(void *unused)
{
    for (;;) {
        state_lock(LOCK_AHEAD);
        struct task *task = tasks;
        if (task)
            tasks = task->next;
        else
            helped_process = 0;
        state_unlock(LOCK_AHEAD);
        if (!task)
            return unused;
        if (task->era == era)
            carry_out(task);
        free_task(task);
    }
}

/* The program's signals are for its own threads. */
static bool start_helper(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all;

    sigfillset(&all);
    pthread_attr_init(&attributes);
    bool started = pthread_attr_setsigmask_np(&attributes, &all) == 0 &&
                   pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED) == 0 &&
                   pthread_create(&thread, &attributes, help, NULL) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

static void stop_loading(void *unused)
{
    (void)unused;
    era++;
    state_lock(LOCK_LOADING);
    state_unlock(LOCK_LOADING);
}

static void stop_at_exit(void)
{
    stop_loading(NULL);
}

/* cuDNN's static objects must outlive a load. exit() runs its own thread's destructors before any
 * of theirs, and atexit() is next best if another thread calls it. */
static bool stop_before_cudnn_does(void)
{
    static atomic_flag process_knows = ATOMIC_FLAG_INIT;
    static _Thread_local bool thread_knows;

    thread_knows = thread_knows || __cxa_thread_atexit_impl(stop_loading, NULL, &era) == 0;
    return thread_knows && (atomic_flag_test_and_set(&process_knows) || atexit(stop_at_exit) == 0);
}

/* False if the task is not taken. */
static bool queue(struct task *task)
{
    const struct task *each;
    size_t count;

    state_lock(LOCK_AHEAD);
    LL_COUNT(tasks, each, count);
    if (helped_process != getpid() && start_helper())
        helped_process = getpid();
    bool taken = helped_process == getpid() && count < MAX_TASKS;
    if (taken)
        LL_PREPEND(tasks, task);
    state_unlock(LOCK_AHEAD);
    return taken;
}

/* The backward types take the same words. */
static void expect(const struct question *forward, const char *type, descriptor profile,
                   bool whole_list)
{
    struct task *task = malloc(sizeof *task);
    struct problem_text line;
    struct error ignored;

    if (!task)
        return;
    *task = (struct task){
        *forward, whole_list, host_context(), {.ordinal = host_ordinal()}, .era = era};
    task->question.key = (struct problem_key){0};
    if (profile)
        host_read_profile(&forward->library->vendor, profile, task->device.profile);
    snprintf(line.text, sizeof line.text, "%s%s", type,
             key_line(&forward->key) + strlen(forward->key.type->name));
    if (!key_read(line.text, &task->question.key, &ignored) ||
        state_disables(task->question.key.type) || !queue(task))
        free_task(task);
}

void ahead_expect_gradients(const struct question *forward, descriptor profile, bool whole_list)
{
    if (forward->library->vendor.cudnnGetVersion() < LEAST_CUDNN || (!profile && !host_context()) ||
        !stop_before_cudnn_does())
        return;
    expect(forward, "conv_backward_filter", profile, whole_list);
    expect(forward, "conv_backward_data", profile, whole_list);
}
