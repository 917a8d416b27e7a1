#include "daemon/cache/index.h"

#include <utlist.h>

#include "daemon/base/heap_size.h"
#include "daemon/cache/index_limit.h"
#include "daemon/db/db_tasks.h"
#include "daemon/db/peers/notices.h"
#include "daemon/db/tables/ban_sql.h"
#include "daemon/policy/pins_and_bans.h"
#include "proto/base/memory.h"
#include "proto/problem/key.h"
#include "proto/wire/message.h"

static struct slot
    *slots; /* a hash table by the text of the key, with notices_hash() as its hash */
static struct slot *unheld; /* the slots that nobody holds, least recently used first */
static size_t total_bytes;
static uint64_t allocated_bytes; /* ever, with nothing subtracted for what was freed */

/* ---- Slots and their memory ---- */

static void count_bytes(struct slot *slot)
{
    size_t bytes = heap_size_of_block(slot) + heap_size_of_block(slot->other_libraries) +
                   heap_size_of_block(slot->bans.items) +
                   heap_size_of_message(slot->entry ? &slot->entry->base : NULL);

    for (size_t i = 0; i < slot->bans.count; i++)
        bytes += heap_size_of_message(&slot->bans.items[i]->base);
    total_bytes += bytes - slot->bytes;
    slot->bytes = bytes;
    allocated_bytes += bytes;
}

void index_set_entry(struct slot *slot, Pretune__Entry *entry, int64_t entry_id)
{
    message_free(slot->entry);
    free(slot->other_libraries);
    slot->other_libraries = NULL;
    pins_and_bans_apply(entry, &slot->bans);
    slot->entry = entry;
    slot->entry_id = entry_id;
    count_bytes(slot);
}

/* Frees a slot that nobody holds. */
static void drop_slot(struct slot *slot)
{
    DL_DELETE(unheld, slot);
    HASH_DEL(slots, slot);
    total_bytes -= slot->bytes;
    message_free(slot->entry);
    candidates_free(&slot->bans);
    free(slot->other_libraries);
    free(slot);
}

/* The text is valid until the next call. */
static struct text format_key(const Pretune__Environment *environment, const char *problem)
{
    static char key[KIB + MAX_GRAPH_BYTES];
    struct text text = text_on(key, sizeof key);

    text_add(&text, "%s\n%u %u %d %s %s\n%s", environment->gpu, environment->compute_capability,
             environment->sm_count, environment->profile, environment->cudnn_id,
             environment->cublaslt_id, problem);
    return text;
}

static struct slot *find_slot(struct text key, uint32_t hash)
{
    struct slot *slot;

    HASH_FIND_BYHASHVALUE(hh, slots, key.data, key.length, hash, slot);
    return slot;
}

struct slot *index_hold(const Pretune__Environment *environment, const struct problem_type *type,
                        const char *problem)
{
    notices_follow();

    struct text text = format_key(environment, problem);
    uint32_t hash = notices_hash(environment, problem);
    struct slot *slot = find_slot(text, hash);
    if (slot) {
        if (slot->holders++ == 0)
            DL_DELETE(unheld, slot);
        return slot;
    }
    slot = must(calloc(1, sizeof *slot + text.length + 1));
    memcpy(slot->key, text.data, text.length);
    slot->type = type;
    slot->problem = strchrnul(strchrnul(slot->key, '\n') + 1, '\n') + 1;
    slot->holders = 1;
    index_set_entry(slot, NULL, 0);
    HASH_ADD_KEYPTR_BYHASHVALUE(hh, slots, slot->key, text.length, hash, slot);
    return slot;
}

void index_hold_again(struct slot *slot)
{
    slot->holders++;
}

/* Parses what format_key() has written. */
Pretune__Entry *index_key_of(const struct slot *slot)
{
    Pretune__Environment environment = PRETUNE__ENVIRONMENT__INIT;
    Pretune__Entry key = PRETUNE__ENTRY__INIT;
    char *copy = must(strndup(slot->key, (size_t)(slot->problem - slot->key)));
    char *rest = copy;

    environment.gpu = strsep(&rest, "\n");
    environment.compute_capability = (uint32_t)strtoul(strsep(&rest, " "), NULL, 10);
    environment.sm_count = (uint32_t)strtoul(strsep(&rest, " "), NULL, 10);
    environment.profile = *strsep(&rest, " ") == '1';
    environment.cudnn_id = strsep(&rest, " ");
    environment.cublaslt_id = strsep(&rest, "\n");
    key.type = (char *)slot->type->name;
    key.problem = (char *)slot->problem;
    key.environment = &environment;
    Pretune__Entry *owned = must(message_copy(&key.base));
    free(copy);
    return owned;
}

static size_t index_bytes(void)
{
    return total_bytes + (slots ? heap_size_of_block(slots->hh.tbl->buckets) : 0);
}

static void trim(void)
{
    size_t allowed_bytes = index_limit_bytes(index_bytes(), allocated_bytes);

    while (slots && unheld && index_bytes() > allowed_bytes)
        drop_slot(unheld);
}

void index_release(struct slot *slot)
{
    if (--slot->holders == 0)
        DL_APPEND(unheld, slot);
    trim();
}

void index_apply_settings(void)
{
    trim();
    for (struct slot *slot = slots; slot; slot = slot->hh.next)
        pins_and_bans_apply(slot->entry, &slot->bans);
}

/* ---- Reading a slot from the database ----
 *
 * 1. index_load(), or one of the functions further down, calls submit_read().
 * 2. read_slot() reads the entry and the bans, on one of the database's threads.
 * 3. on_slot_read() goes back to step 1 if the result is of no use. Otherwise accept_read() puts it
 *    into the slot, and calls the waiters. */

/* A read holds its slot until it is done. */
struct slot_read {
    struct db_task task;
    struct slot *slot;
    Pretune__Entry *key;
    Pretune__Entry *entry;
    int64_t entry_id;
    struct candidates bans;
    char *other_libraries;
    enum purpose {
        TO_LOOK_UP, /* loads the slot without waiting for any write */
        TO_LOAD,    /* loads it on the writer's thread, after the writes submitted so far */
        TO_REFRESH  /* reads it there too, but the slot stays usable meanwhile */
    } purpose;
};

static void submit_read(struct slot *slot, enum purpose purpose);
static void read_slot(struct db_task *base, struct db *db);
static void on_slot_read(struct db_task *base, const struct error *error);
static void accept_read(struct slot_read *task, const struct error *error);

bool index_load(struct slot *slot, struct slot_waiter *waiter)
{
    if (slot->state == SLOT_READ)
        return true;
    DL_APPEND(slot->waiters, waiter);
    if (slot->state == SLOT_UNREAD)
        submit_read(slot, slot->was_read ? TO_LOAD : TO_LOOK_UP);
    return false;
}

void index_withdraw(struct slot *slot, struct slot_waiter *waiter)
{
    if (waiter->prev)
        DL_DELETE(slot->waiters, waiter);
    waiter->prev = NULL;
}

static void submit_read(struct slot *slot, enum purpose purpose)
{
    struct slot_read *task = NEW(struct slot_read);

    task->task = (struct db_task){read_slot, on_slot_read, .only_reads = true};
    task->slot = slot;
    task->key = index_key_of(slot);
    task->purpose = purpose;
    if (purpose != TO_REFRESH) {
        slot->state = SLOT_READING;
        slot->is_invalidated = false;
    }
    index_hold_again(slot);
    (purpose == TO_LOOK_UP ? db_tasks_look_up : db_tasks_submit)(&task->task);
}

static void read_slot(struct db_task *base, struct db *db)
{
    struct slot_read *task = (struct slot_read *)base;
    int64_t environment_id = environment_sql_find(db, task->key->environment);

    task->entry_id = entry_sql_find_entry(db, environment_id, task->slot->problem);
    task->entry = entry_sql_read_entry(db, task->entry_id, true);
    task->bans = ban_sql_read(db, environment_id, task->slot->problem);
    if (!task->entry)
        task->other_libraries =
            entry_sql_other_libraries(db, task->key->environment, task->slot->problem);
}

/* A lookup that has failed is repeated on the writer's thread, which first repairs a damaged file.
 * A load is also repeated if the slot was invalidated meanwhile. */
static void on_slot_read(struct db_task *base, const struct error *error)
{
    struct slot_read *task = (struct slot_read *)base;
    struct slot *slot = task->slot;
    bool must_repeat =
        error ? task->purpose == TO_LOOK_UP : task->purpose != TO_REFRESH && slot->is_invalidated;

    if (must_repeat)
        submit_read(slot, error ? TO_LOAD : task->purpose);
    else
        accept_read(task, error);
    if (must_repeat || error) {
        message_free(task->entry);
        candidates_free(&task->bans);
        free(task->other_libraries);
    }
    index_release(slot);
    message_free(task->key);
    free(task);
}

/* Takes ownership of `stored`. While any ban is not committed, the slot keeps its old bans too. */
static void replace_bans(struct slot *slot, struct candidates stored)
{
    for (size_t i = 0; slot->unwritten_bans > 0 && i < slot->bans.count; i++) {
        candidates_remove(&stored, slot->bans.items[i]);
        APPEND(stored.items, stored.count) = must(message_copy(&slot->bans.items[i]->base));
    }
    candidates_free(&slot->bans);
    slot->bans = stored;
}

static void accept_read(struct slot_read *task, const struct error *error)
{
    struct slot *slot = task->slot;

    if (!error) {
        replace_bans(slot, task->bans);
        index_set_entry(slot, task->entry, task->entry_id);
        slot->other_libraries = task->other_libraries;
        if (slot->other_libraries)
            count_bytes(slot);
    }
    if (task->purpose == TO_REFRESH)
        return;
    slot->state = error ? SLOT_UNREAD : SLOT_READ;
    slot->was_read |= !error;
    /* A waiter may find that the slot has to be loaded again, and the rest then wait for that. */
    while (slot->waiters && slot->state != SLOT_READING) {
        struct slot_waiter *waiter = slot->waiters;
        index_withdraw(slot, waiter);
        waiter->on_loaded(waiter, error);
    }
}

/* ---- Following writes ---- */

void index_refresh_slot(struct slot *slot)
{
    if (slot->was_read)
        submit_read(slot, TO_REFRESH);
    else
        slot->is_invalidated = true;
}

static void refresh(struct slot *slot)
{
    if (slot->holders > 0)
        index_refresh_slot(slot);
    else
        drop_slot(slot);
}

void index_refresh_key(const Pretune__Entry *key)
{
    struct slot *slot = find_slot(format_key(key->environment, key->problem),
                                  notices_hash(key->environment, key->problem));

    if (slot)
        refresh(slot);
}

void index_refresh_problems(const uint32_t *hashes, size_t count)
{
    for (struct slot *next, *slot = slots; slot; slot = next) {
        uint32_t hash = key_hash(slot->problem);
        next = slot->hh.next;
        if (bsearch(&hash, hashes, count, sizeof hash, key_compare_hashes))
            refresh(slot);
    }
}

static void invalidate(struct slot *slot)
{
    if (slot->holders == 0)
        drop_slot(slot);
    else if (slot->state == SLOT_READ)
        submit_read(slot, TO_LOAD);
    else
        slot->is_invalidated = true;
}

/* uthash has no call that finds items by their hash alone, so this searches the bucket. */
void index_invalidate(uint32_t key_hash)
{
    UT_hash_table *table = slots ? slots->hh.tbl : NULL;
    unsigned bucket;

    if (!table)
        return;
    HASH_TO_BKT(key_hash, table->num_buckets, bucket);
    for (UT_hash_handle *next, *item = table->buckets[bucket].hh_head; item; item = next) {
        next = item->hh_next;
        if (item->hashv == key_hash)
            invalidate(ELMT_FROM_HH(table, item));
    }
}

void index_invalidate_type(const char *type)
{
    for (struct slot *next, *slot = slots; slot; slot = next) {
        next = slot->hh.next;
        if (!*type || strcmp(type, slot->type->name) == 0)
            invalidate(slot);
    }
}

void index_invalidate_all(void)
{
    index_invalidate_type("");
}
