#include "client/preload/cudnn/prefetch.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "client/gpu/families/cudnn/cudnn_plan.h"
#include "client/preload/core/settings.h"
#include "client/preload/core/threads.h"
#include "proto/base/clock.h"
#include "proto/result/candidate.h"
#include "proto/types/conv.h"
#include "proto/wire/frame.h"

/* Past these, a program that never asks costs no more. */
#define MAX_SHELVED 128
#define MAX_UNASKED_COMPILES 96

/* The oldest that is known to run a plan which was loaded without a handle. */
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
    struct thread_task base;
    struct question question;
    bool whole_list;
    bool may_compile;
    CUcontext context;
    struct device device;
};

struct shelved {
    const struct vendor *vendor;
    struct device_facts device;
    struct choice choice;
    struct early_plan early;
    struct shelved *next;
    char problem[];
};

/* Both under LOCK_AHEAD. The shelf has the newest first. */
static struct shelved *shelf;
static struct device *devices;

static atomic_int unasked_compiles;

static void discard(struct shelved *shelved)
{
    if (!shelved)
        return;
    shelved->vendor->cudnnBackendDestroyDescriptor(shelved->early.plan);
    free(shelved->early.compiled.data);
    free(shelved);
}

static void shelve(struct shelved *shelved)
{
    struct shelved **end = &shelf;

    state_lock(LOCK_AHEAD);
    LL_PREPEND(shelf, shelved);
    for (int i = 0; *end && i < MAX_SHELVED; i++)
        end = &(*end)->next;
    struct shelved *oldest = *end;
    *end = NULL;
    state_unlock(LOCK_AHEAD);
    discard(oldest);
}

/* A profile has no UUID. */
static bool is_same_device(const struct device_facts *a, const struct device_facts *b)
{
    return strcmp(a->uuid, b->uuid) == 0 && strcmp(a->name, b->name) == 0 &&
           a->compute_capability == b->compute_capability && a->sm_count == b->sm_count;
}

struct early_plan prefetch_take(const struct question *question, const struct choice *choice)
{
    const char *problem = key_line(&question->key);
    struct early_plan early = {0};
    struct shelved *found;

    threads_settle(problem, host_ordinal());
    state_lock(LOCK_AHEAD);
    for (found = shelf; found; found = found->next)
        if (strcmp(found->problem, problem) == 0 &&
            is_same_device(&found->device, &question->device) &&
            choice_same(&found->choice, choice))
            break;
    if (found) {
        LL_DELETE(shelf, found);
        early = found->early;
        unasked_compiles = 0;
    }
    state_unlock(LOCK_AHEAD);
    free(found);
    return early;
}

static descriptor find_device(const struct device *wanted)
{
    const struct device *each;

    state_lock(LOCK_AHEAD);
    for (each = devices; each; each = each->next)
        if (each->ordinal == wanted->ordinal && strcmp(each->profile, wanted->profile) == 0)
            break;
    state_unlock(LOCK_AHEAD);
    return each ? each->described : NULL;
}

/* Stands in for a handle, which is for one thread; making another could break a graph capture.
 * Plans refer to it, so it stays. NULL if it cannot be made. */
static descriptor describe(const struct vendor *vendor, const struct device *wanted)
{
    descriptor known = find_device(wanted);
    struct device *added = known ? NULL : malloc(sizeof *added);
    struct error ignored;
    struct descriptors made = {vendor, .error = &ignored};

    if (!added)
        return known;
    *added = *wanted;
    added->described =
        descriptor_of_device(&made, *wanted->profile ? wanted->profile : NULL, wanted->ordinal);
    state_lock(LOCK_AHEAD);
    LL_PREPEND(devices, added);
    state_unlock(LOCK_AHEAD);
    return added->described;
}

static struct descriptors descriptors_of(const struct task *task, struct error *error)
{
    const struct vendor *vendor = &task->question.library->vendor;
    descriptor device = host_join(task->context) ? describe(vendor, &task->device) : NULL;

    return (struct descriptors){vendor, NULL, device, error, .failed = !device};
}

/* Takes what `early` has of a compile. */
static void load(const struct task *task, const struct choice *choice, ProtobufCBinaryData data,
                 struct early_plan early)
{
    struct error ignored;
    struct descriptors made = descriptors_of(task, &ignored);
    size_t problem_bytes = strlen(task->base.problem) + 1;

    early.plan = plan_load(&made, data);
    struct shelved *shelved = made.failed ? NULL : malloc(sizeof *shelved + problem_bytes);
    descriptors_keep(&made, shelved ? early.plan : NULL);
    if (!shelved) {
        free(early.compiled.data);
        return;
    }
    *shelved = (struct shelved){made.vendor, task->question.device, *choice, .early = early};
    memcpy(shelved->problem, task->base.problem, problem_bytes);
    shelve(shelved);
}

static void load_stored(const struct task *task, const Pretune__Entry *entry)
{
    bool loads_all = task->whole_list || task->question.takes_library_choice;

    for (size_t i = 0; i < entry->n_plans; i++) {
        const Pretune__Plan *plan = entry->plans[i];
        struct choice choice;
        if (plan->candidate >= (loads_all ? entry->n_candidates : 1) ||
            !choice_from_message(entry->candidates[plan->candidate], &choice) ||
            !(choice.notes & NOTE_RUNTIME_COMPILED) || !plan_is_intact(plan) ||
            strcmp(plan->graph, task->question.key.exact) != 0 || !threads_enter(&task->base))
            continue;
        load(task, &choice, plan->data, (struct early_plan){0});
        threads_leave();
    }
}

/* The config that PyTorch will build, or NULL. */
static descriptor find_first_choice(const struct task *task, struct descriptors *made,
                                    const struct bans *bans, struct choice *choice)
{
    uint32_t filtered =
        NOTE_DOWN_CONVERT | (task->question.framework.deterministic ? NOTE_NONDETERMINISTIC : 0);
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

/* The program gets the plan as it loads from its stored form, which later runs will use too. */
static void compile(const struct task *task, const struct bans *bans)
{
    struct error ignored;
    struct descriptors made = descriptors_of(task, &ignored);
    struct early_plan early = {0};
    struct choice choice;
    descriptor config = find_first_choice(task, &made, bans, &choice);

    if (config && (choice.notes & NOTE_RUNTIME_COMPILED)) {
        double started_us = clock_thread_us();
        descriptor plan = plan_build(&made, config, NULL);
        early.building_us = clock_thread_us() - started_us;
        early.compiled = plan_save(&made, plan);
    }
    descriptors_free(&made);
    if (early.compiled.len > 0)
        load(task, &choice, early.compiled, early);
}

/* The program's own request meets whatever fails here again, and reports it. */
static void carry_out(struct thread_task *base)
{
    const struct task *task = (struct task *)base;
    struct reply reply = {0};

    ask_ahead(&task->question, &reply);
    bool is_left_to_library =
        !reply.entry || (task->question.takes_library_choice && reply.entry->n_plans == 0);
    if (!is_left_to_library) {
        load_stored(task, reply.entry);
    } else if (task->may_compile && threads_enter(base)) {
        compile(task, &reply.bans);
        threads_leave();
    }
    ask_free_reply(&reply);
}

static void free_task(struct thread_task *base)
{
    key_free(&((struct task *)base)->question.key);
    free(base);
}

/* The backward types take the same words. */
static void expect(const struct task *forward, const char *type)
{
    const struct problem_key *key = &forward->question.key;
    struct task *task = malloc(sizeof *task);
    struct problem_text line;
    struct error ignored;

    if (!task)
        return;
    *task = *forward;
    snprintf(line.text, sizeof line.text, "%s%s", type, key_line(key) + strlen(key->type->name));
    if (!key_read(line.text, &task->question.key, &ignored) ||
        state_disables(task->question.key.type)) {
        free_task(&task->base);
        return;
    }
    task->base.problem = key_line(&task->question.key);
    threads_submit(&task->base);
}

void prefetch_expect_gradients(const struct question *question, descriptor profile, bool whole_list)
{
    const struct problem_type *type = question->key.type;
    const struct vendor *vendor = &question->library->vendor;

    if (type->syntax != &conv_syntax || type->kind != OP_CONV_FORWARD ||
        vendor->cudnnGetVersion() < LEAST_CUDNN || (!profile && !host_context()))
        return;
    struct task forward = {{carry_out, free_task, .ordinal = host_ordinal()},
                           *question,
                           whole_list,
                           .context = host_context(),
                           .device = {.ordinal = host_ordinal()}};
    forward.may_compile = framework_records_gradients() && !question->searches &&
                          !(state_get()->waits_for_all && state_get()->wait_ms > 0) &&
                          !state_get()->strict && threads_have_core() &&
                          atomic_fetch_add(&unasked_compiles, 2) < MAX_UNASKED_COMPILES;
    if (profile)
        host_read_profile(vendor, profile, forward.device.profile);
    expect(&forward, "conv_backward_data");
    expect(&forward, "conv_backward_filter");
}
