#include "client/preload/cudnn/prefetch.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "client/gpu/families/cudnn/cudnn_plan.h"
#include "client/preload/core/daemon_client.h"
#include "client/preload/core/host_gpu.h"
#include "client/preload/core/mutexes.h"
#include "client/preload/core/settings.h"
#include "client/preload/core/threads.h"
#include "proto/base/clock.h"
#include "proto/result/candidate.h"
#include "proto/types/conv.h"
#include "proto/wire/frame.h"

/* These bound what prefetching costs a program that never takes the plans. */
#define MAX_READY_PLANS 128
#define MAX_UNASKED_COMPILES 96

/* This is the oldest cuDNN that is known to run a plan which was loaded without a handle. */
#define LEAST_CUDNN 91900

/* A framework's filter passes over few suggestions, and each that is fetched takes time. */
#define FIRST_SUGGESTIONS 4

struct device {
    int ordinal;
    char profile[MAX_PROFILE_BYTES]; /* empty for a real GPU */
    descriptor described;
    struct device *next;
};

struct task {
    struct threads_task base;
    struct lookup lookup;
    bool whole_list;
    bool may_compile;
    CUcontext context;
    struct device device;
};

struct ready_plan {
    const struct vendor *vendor;
    struct device_facts device;
    struct choice choice;
    struct prefetch_plan prefetched;
    struct ready_plan *next;
    char problem[];
};

/* Both lists are under MUTEX_PREFETCH, and have the newest first. */
static struct ready_plan *ready_plans;
static struct device *devices;

static atomic_int unasked_compiles;

static void run_task(struct threads_task *base);

/* ---- Step 1: the program's thread submits the tasks ---- */

static void free_task(struct threads_task *base)
{
    key_free(&((struct task *)base)->lookup.key);
    free(base);
}

/* Submits the task for one gradient, whose line is the forward one's with another type. */
static void submit(const struct task *forward, const char *type)
{
    const struct problem_key *key = &forward->lookup.key;
    struct task *task = malloc(sizeof *task);
    struct problem_text line;
    struct error ignored;

    if (!task)
        return;
    *task = *forward;
    snprintf(line.text, sizeof line.text, "%s%s", type, key_line(key) + strlen(key->type->name));
    if (!key_read(line.text, &task->lookup.key, &ignored) ||
        settings_disable_type(task->lookup.key.type)) {
        free_task(&task->base);
        return;
    }
    task->base.problem = key_line(&task->lookup.key);
    threads_submit(&task->base);
}

void prefetch_expect_gradients(const struct lookup *lookup, descriptor profile, bool whole_list)
{
    const struct problem_type *type = lookup->key.type;
    const struct vendor *vendor = &lookup->library->vendor;

    if (type->syntax != &conv_syntax || type->kind != OP_CONV_FORWARD ||
        vendor->cudnnGetVersion() < LEAST_CUDNN || (!profile && !host_gpu_context()))
        return;
    struct task forward = {{run_task, free_task, .ordinal = host_gpu_ordinal()},
                           *lookup,
                           whole_list,
                           .context = host_gpu_context(),
                           .device = {.ordinal = host_gpu_ordinal()}};
    forward.may_compile = framework_records_gradients() && !lookup->searches &&
                          !(settings_get()->waits_for_all && settings_get()->wait_ms > 0) &&
                          !settings_get()->strict && threads_have_core() &&
                          atomic_fetch_add(&unasked_compiles, 2) < MAX_UNASKED_COMPILES;
    if (profile)
        host_gpu_read_profile(vendor, profile, forward.device.profile);
    submit(&forward, "conv_backward_data");
    submit(&forward, "conv_backward_filter");
}

/* ---- Step 2: one of the preload's threads runs a task ---- */

/* Takes the plan, and destroys the oldest if there are then too many. */
static void add_ready_plan(struct ready_plan *ready)
{
    struct ready_plan **end = &ready_plans;

    mutexes_lock(MUTEX_PREFETCH);
    LL_PREPEND(ready_plans, ready);
    for (int i = 0; *end && i < MAX_READY_PLANS; i++)
        end = &(*end)->next;
    struct ready_plan *oldest = *end;
    *end = NULL;
    mutexes_unlock(MUTEX_PREFETCH);
    if (!oldest)
        return;
    oldest->vendor->cudnnBackendDestroyDescriptor(oldest->prefetched.plan);
    free(oldest->prefetched.compiled.data);
    free(oldest);
}

static descriptor find_device(const struct device *device)
{
    const struct device *each;

    mutexes_lock(MUTEX_PREFETCH);
    for (each = devices; each; each = each->next)
        if (each->ordinal == device->ordinal && strcmp(each->profile, device->profile) == 0)
            break;
    mutexes_unlock(MUTEX_PREFETCH);
    return each ? each->described : NULL;
}

/* Returns a DEVICEPROP descriptor of the device, or NULL. It takes the place of a handle, which is
 * for one thread; making another could break a graph capture. Plans refer to it, so it is never
 * destroyed. */
static descriptor describe(const struct host_library *library, const struct device *device)
{
    descriptor known = find_device(device);
    struct device *added = known ? NULL : malloc(sizeof *added);
    struct descriptors made = host_library_descriptors(library, NULL);

    if (!added)
        return known;
    *added = *device;
    added->described =
        descriptor_of_device(&made, *device->profile ? device->profile : NULL, device->ordinal);
    mutexes_lock(MUTEX_PREFETCH);
    LL_PREPEND(devices, added);
    mutexes_unlock(MUTEX_PREFETCH);
    return added->described;
}

static struct descriptors descriptors_of(const struct task *task)
{
    const struct host_library *library = task->lookup.library;
    descriptor device =
        host_gpu_enter_context(task->context) ? describe(library, &task->device) : NULL;
    struct descriptors made = host_library_descriptors(library, device);

    made.failed = !device;
    return made;
}

/* Loads a serialized plan and adds it to the ready ones. Takes `prefetched.compiled`. */
static void load(const struct task *task, const struct choice *choice, ProtobufCBinaryData data,
                 struct prefetch_plan prefetched)
{
    struct descriptors made = descriptors_of(task);
    size_t problem_bytes = strlen(task->base.problem) + 1;

    prefetched.plan = plan_load(&made, data);
    struct ready_plan *ready = made.failed ? NULL : malloc(sizeof *ready + problem_bytes);
    descriptors_keep(&made, ready ? prefetched.plan : NULL);
    if (!ready) {
        free(prefetched.compiled.data);
        return;
    }
    *ready =
        (struct ready_plan){made.vendor, task->lookup.device, *choice, .prefetched = prefetched};
    memcpy(ready->problem, task->base.problem, problem_bytes);
    add_ready_plan(ready);
}

static void load_stored(const struct task *task, const Pretune__Entry *entry)
{
    bool loads_all = task->whole_list || task->lookup.takes_library_choice;

    for (size_t i = 0; i < entry->n_plans; i++) {
        const Pretune__Plan *plan = entry->plans[i];
        struct choice choice;
        if (plan->candidate >= (loads_all ? entry->n_candidates : 1) ||
            !choice_from_message(entry->candidates[plan->candidate], &choice) ||
            !(choice.notes & NOTE_RUNTIME_COMPILED) || !plan_is_intact(plan) ||
            strcmp(plan->graph, task->lookup.key.exact) != 0 || !threads_enter(&task->base))
            continue;
        load(task, &choice, plan->data, (struct prefetch_plan){0});
        threads_leave();
    }
}

/* Returns the config that PyTorch will build, or NULL. */
static descriptor find_first_choice(const struct task *task, struct descriptors *made,
                                    const struct bans *bans, struct choice *choice)
{
    uint32_t filtered =
        NOTE_DOWN_CONVERT | (task->lookup.framework.deterministic ? NOTE_NONDETERMINISTIC : 0);
    descriptor configs[FIRST_SUGGESTIONS];
    struct problem problem;

    if (made->failed || !problem_parse(task->base.problem, &problem, made->error))
        return NULL;
    int64_t count = plan_suggest(made, descriptor_of_graph(made, &problem.exact), CUDNN_HEUR_MODE_A,
                                 FIRST_SUGGESTIONS, configs);
    for (int64_t i = 0; i < count && plan_read_config(made, configs[i], choice); i++)
        if (!(choice->notes & filtered) && !bans_find(bans, cudnn_family.name, choice))
            return configs[i];
    return NULL;
}

/* Compiles the first choice, and then loads it from its serialized form, so that the program gets
 * the plan as later runs will. */
static void compile(const struct task *task, const struct bans *bans)
{
    struct descriptors made = descriptors_of(task);
    struct prefetch_plan prefetched = {0};
    struct choice choice;
    descriptor config = find_first_choice(task, &made, bans, &choice);

    if (config && (choice.notes & NOTE_RUNTIME_COMPILED)) {
        double started_us = clock_thread_us();
        descriptor plan = plan_build(&made, config, NULL);
        prefetched.building_us = clock_thread_us() - started_us;
        prefetched.compiled = plan_save(&made, plan);
    }
    descriptors_free(&made);
    if (prefetched.compiled.len > 0)
        load(task, &choice, prefetched.compiled, prefetched);
}

/* Failures are ignored, since the program's own call meets them again and reports them. */
static void run_task(struct threads_task *base)
{
    const struct task *task = (struct task *)base;
    struct daemon_reply reply = {0};

    daemon_client_ask_speculatively(&task->lookup, &reply);
    bool is_left_to_library =
        !reply.entry || (task->lookup.takes_library_choice && reply.entry->n_plans == 0);
    if (!is_left_to_library) {
        load_stored(task, reply.entry);
    } else if (task->may_compile && threads_enter(base)) {
        compile(task, &reply.bans);
        threads_leave();
    }
    daemon_client_free_reply(&reply);
}

/* ---- Step 3: the program's thread takes a plan ---- */

/* A profile has no UUID, so the other facts are compared too. */
static bool is_same_device(const struct device_facts *a, const struct device_facts *b)
{
    return strcmp(a->uuid, b->uuid) == 0 && strcmp(a->name, b->name) == 0 &&
           a->compute_capability == b->compute_capability && a->sm_count == b->sm_count;
}

struct prefetch_plan prefetch_take(const struct lookup *lookup, const struct choice *choice)
{
    const char *problem = key_line(&lookup->key);
    struct prefetch_plan prefetched = {0};
    struct ready_plan *found;

    threads_drop_or_await(problem, host_gpu_ordinal());
    mutexes_lock(MUTEX_PREFETCH);
    for (found = ready_plans; found; found = found->next)
        if (strcmp(found->problem, problem) == 0 &&
            is_same_device(&found->device, &lookup->device) && choice_same(&found->choice, choice))
            break;
    if (found) {
        LL_DELETE(ready_plans, found);
        prefetched = found->prefetched;
        unasked_compiles = 0;
    }
    mutexes_unlock(MUTEX_PREFETCH);
    free(found);
    return prefetched;
}
