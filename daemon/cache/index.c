#include "daemon/cache/index.h"

#include <utlist.h>

#include "daemon/cache/missed.h"
#include "daemon/cache/store.h"
#include "daemon/log.h"
#include "daemon/settings.h"
#include "proto/frame.h"
#include "proto/memory.h"

/* What malloc adds to a small block. */
#define BLOCK_OVERHEAD 24

static struct slot *slots;
static struct slot *unheld;
static size_t total_bytes;

/* Every task here holds its slot until it is done. */
struct slot_task {
    struct task task;
    struct slot *slot;
    Pretune__Environment *environment;
    Pretune__Entry *entry;
    int64_t entry_id;
    struct candidates bans;
    char *other_libraries;
    char *origin;
    void (*done)(void *context, const struct error *error);
    void *context;
};

static size_t entry_bytes(const Pretune__Entry *entry)
{
    size_t bytes = protobuf_c_message_get_packed_size(&entry->base) + sizeof *entry +
                   sizeof *entry->environment + 12 * (size_t)BLOCK_OVERHEAD;

    for (size_t i = 0; i < entry->n_candidates; i++)
        bytes +=
            sizeof(Pretune__Candidate) + 6 * (size_t)BLOCK_OVERHEAD +
            entry->candidates[i]->n_knobs * (sizeof(Pretune__Knob) + 2 * (size_t)BLOCK_OVERHEAD);
    return bytes;
}

static void set_entry(struct slot *slot, Pretune__Entry *entry, int64_t entry_id)
{
    message_free(slot->entry);
    free(slot->other_libraries);
    slot->other_libraries = NULL;
    slot->entry = entry;
    slot->entry_id = entry_id;
    total_bytes -= slot->bytes;
    slot->bytes = sizeof *slot + strlen(slot->key) + (entry ? entry_bytes(entry) : 0);
    total_bytes += slot->bytes;
}

static void evict(struct slot *slot)
{
    DL_DELETE(unheld, slot);
    HASH_DEL(slots, slot);
    total_bytes -= slot->bytes;
    message_free(slot->entry);
    candidates_free(&slot->bans);
    free(slot->other_libraries);
    free(slot);
}

struct slot *index_hold(const Pretune__Environment *environment, const struct problem_type *type,
                        const char *problem)
{
    static char key[KIB + MAX_GRAPH_BYTES];
    struct text text = text_on(key, sizeof key);
    struct slot *slot;

    text_add(&text, "%s\n%u %u %d %s %s\n", environment->gpu, environment->compute_capability,
             environment->sm_count, environment->profile, environment->cudnn_id,
             environment->cublaslt_id);
    size_t problem_at = text.length;
    text_add(&text, "%s", problem);
    HASH_FIND(hh, slots, key, text.length, slot);
    if (slot) {
        if (slot->holders++ == 0)
            DL_DELETE(unheld, slot);
        return slot;
    }
    slot = must(calloc(1, sizeof *slot + text.length + 1));
    memcpy(slot->key, key, text.length);
    slot->type = type;
    slot->problem = slot->key + problem_at;
    slot->holders = 1;
    set_entry(slot, NULL, 0);
    HASH_ADD_KEYPTR(hh, slots, slot->key, text.length, slot);
    return slot;
}

void index_hold_again(struct slot *slot)
{
    slot->holders++;
}

void index_release(struct slot *slot)
{
    if (--slot->holders == 0)
        DL_APPEND(unheld, slot);
    while (slots && unheld && total_bytes > settings.index_bytes)
        evict(unheld);
}

static struct slot_task *new_task(struct slot *slot, struct task task)
{
    struct slot_task *made = NEW(struct slot_task);

    made->task = task;
    made->slot = slot;
    index_hold_again(slot);
    return made;
}

static void free_task(struct slot_task *task)
{
    index_release(task->slot);
    message_free(task->environment);
    message_free(task->entry);
    candidates_free(&task->bans);
    free(task->other_libraries);
    free(task->origin);
    free(task);
}

static void adopt_entry(struct slot_task *task)
{
    set_entry(task->slot, task->entry, task->entry_id);
    task->entry = NULL;
}

static void read_slot(struct task *base, struct db *db)
{
    struct slot_task *task = (struct slot_task *)base;
    int64_t environment_id = rows_find_environment(db, task->environment);

    task->entry_id = rows_find_entry(db, environment_id, task->slot->problem);
    task->entry = rows_read_entry(db, task->entry_id, true);
    task->bans = rows_read_bans(db, environment_id, task->slot->problem);
    if (!task->entry)
        task->other_libraries = rows_other_libraries(db, task->environment, task->slot->problem);
}

static void on_slot_read(struct task *base, const struct error *error)
{
    struct slot_task *task = (struct slot_task *)base;
    struct slot *slot = task->slot;

    slot->state = error ? SLOT_UNREAD : SLOT_READ;
    if (!error) {
        adopt_entry(task);
        slot->bans = task->bans;
        task->bans = (struct candidates){0};
        slot->other_libraries = task->other_libraries;
        task->other_libraries = NULL;
    }
    while (slot->waiters) {
        struct slot_waiter *waiter = slot->waiters;
        index_withdraw(slot, waiter);
        waiter->on_loaded(waiter, error);
    }
    free_task(task);
}

bool index_load(struct slot *slot, const Pretune__Environment *environment,
                struct slot_waiter *waiter)
{
    if (slot->state == SLOT_READ)
        return true;
    DL_APPEND(slot->waiters, waiter);
    if (slot->state == SLOT_UNREAD) {
        struct slot_task *task =
            new_task(slot, (struct task){read_slot, on_slot_read, .durable = false});
        task->environment = must(message_copy(&environment->base));
        slot->state = SLOT_READING;
        store_submit(&task->task);
    }
    return false;
}

void index_withdraw(struct slot *slot, struct slot_waiter *waiter)
{
    if (waiter->prev)
        DL_DELETE(slot->waiters, waiter);
    waiter->prev = NULL;
}

static void write_entry(struct task *base, struct db *db)
{
    struct slot_task *task = (struct slot_task *)base;

    task->entry_id = rows_write_entry(db, task->entry);
    missed_settle(db, task->entry, task->entry_id);
}

static void on_entry_written(struct task *base, const struct error *error)
{
    struct slot_task *task = (struct slot_task *)base;

    if (!error)
        adopt_entry(task);
    task->done(task->context, error);
    free_task(task);
}

void index_commit(struct slot *slot, Pretune__Entry *entry,
                  void (*done)(void *context, const struct error *error), void *context)
{
    struct slot_task *task =
        new_task(slot, (struct task){write_entry, on_entry_written, .durable = true});

    task->entry = entry;
    task->done = done;
    task->context = context;
    store_submit(&task->task);
}

static void write_ban(struct task *base, struct db *db)
{
    struct slot_task *task = (struct slot_task *)base;

    rows_write_ban(db, task->entry, task->origin);
}

static void on_ban_written(struct task *base, const struct error *error)
{
    struct slot_task *task = (struct slot_task *)base;
    struct candidates *bans = &task->slot->bans;

    if (error)
        log_error("cannot store a ban: %s", error->message);
    else
        APPEND(bans->items, bans->count) = must(message_copy(&task->entry->candidates[0]->base));
    free_task(task);
}

void index_ban(struct slot *slot, Pretune__Environment *environment, Pretune__Candidate *candidate,
               const char *origin)
{
    struct slot_task *task =
        new_task(slot, (struct task){write_ban, on_ban_written, .durable = true});
    Pretune__Entry key = PRETUNE__ENTRY__INIT;

    key.type = (char *)slot->type->name;
    key.problem = (char *)slot->problem;
    key.environment = environment;
    key.n_candidates = 1;
    key.candidates = &candidate;
    task->entry = must(message_copy(&key.base));
    task->origin = must_strdup(origin);
    store_submit(&task->task);
}

void index_forget(const char *type, bool bans)
{
    for (struct slot *slot = slots; slot; slot = slot->hh.next) {
        if (*type && strcmp(type, slot->type->name) != 0)
            continue;
        set_entry(slot, NULL, 0);
        if (bans)
            candidates_free(&slot->bans);
    }
}
