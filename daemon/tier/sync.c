#include "daemon/tier/sync.h"

#include <inttypes.h>
#include <utlist.h>
#include <uv.h>

#include "daemon/base/log.h"
#include "daemon/db/db_tasks.h"
#include "daemon/settings/settings.h"
#include "daemon/tier/redis_conn.h"
#include "daemon/tier/tier_keys.h"
#include "daemon/tier/tier_value.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

/* A sync gives up if other nodes change the record this often while it runs. */
#define MAX_ATTEMPTS 8

/* This starts a Lua script that does its work only if the node has seen the record's present
 * version, and otherwise returns the record. KEYS[2] is the record's key, ARGV[1] the version that
 * was seen, and ARGV[2] the field with the plans, if they are shared. */
#define IF_SEEN                                                     \
    "local version = redis.call('HGET', KEYS[2], 'version') or '' " \
    "if version ~= ARGV[1] then "                                   \
    "return redis.call('HMGET', KEYS[2], 'version', 'record', ARGV[2]) end "

static const char claim_script[] = IF_SEEN LEASE_SCRIPT;

/* Writes the record, and adds its key to the set of changes, KEYS[1], for other nodes to follow. It
 * does so for a new record too: the server may have evicted an earlier one, which they still
 * hold. */
static const char put_script[] =
    IF_SEEN "redis.call('HSET', KEYS[2], 'version', ARGV[3], 'record', ARGV[4]) "
            "if ARGV[5] ~= '' then redis.call('HSET', KEYS[2], 'plans', ARGV[5]) end "
            "local now = redis.call('TIME') "
            "local last = redis.call('ZREVRANGE', KEYS[1], 0, 0, 'WITHSCORES')[2] or 0 "
            "local score = math.max(now[1] * 1e6 + now[2], last + 1) "
            "redis.call('ZADD', KEYS[1], string.format('%.0f', score), ARGV[6]) "
            "return 1";

struct sync {
    struct db_task task;
    enum intent {
        TO_FETCH,
        TO_CLAIM,
        TO_PUBLISH
    } intent;
    struct slot *slot; /* held */
    Pretune__Entry *key;
    char *name;
    struct lease *lease; /* owned if it publishes, and otherwise borrowed */
    const struct requirements *requirements;
    struct sync_waiter *waiters;
    int attempts;
    struct tier_value theirs;
    struct tier_merge merge;
};

static Pretune__TierStats counts;

/* A sync goes through these steps, which follow in this order at the end of the file:
 *
 *     1. begin() sends a fetch, or a claim of the lease.
 *     2. on_reply() ends a claim that was decided, and passes a record on.
 *     3. begin_merge(), merge() and on_merged() merge the record into the database.
 *     4. on_reread() waits until the slot shows what has changed.
 *     5. send_next() sends the claim again, or our record, and then step 2 follows again.
 *     6. end() calls the waiters, once there is nothing more to send. */
static struct sync *begin(struct slot *slot, enum intent intent, struct lease *lease);
static void on_reply(void *context, const redisReply *reply);
static void begin_merge(struct sync *sync, struct tier_value theirs);
static void merge(struct db_task *task, struct db *db);
static void on_merged(struct db_task *task, const struct error *error);
static void on_reread(struct db_task *task, const struct error *error);
static void send_next(struct sync *sync);
static void end(struct sync *sync, enum sync_outcome outcome);

/* ---- Waiters ---- */

static struct sync_waiter *by_deadline;
static uv_timer_t timer;

void sync_withdraw(struct sync_waiter *waiter)
{
    if (!waiter->sync)
        return;
    DL_DELETE2(waiter->sync->waiters, waiter, previous_in_sync, next_in_sync);
    DL_DELETE(by_deadline, waiter);
    waiter->sync = NULL;
    waiter->waited_ms = (int64_t)settings.tier.timeout_ms - (waiter->deadline_ms - clock_ms());
}

static void notify(struct sync_waiter *waiter, enum sync_outcome outcome)
{
    sync_withdraw(waiter);
    waiter->done(waiter, outcome);
}

static void on_timer(uv_timer_t *handle)
{
    int64_t now_ms = clock_ms();

    while (by_deadline && by_deadline->deadline_ms <= now_ms) {
        counts.timeouts++;
        notify(by_deadline, SYNC_FAILED);
    }
    if (by_deadline)
        uv_timer_start(handle, on_timer, (uint64_t)(by_deadline->deadline_ms - now_ms), 0);
}

static bool may_wait(const struct sync_waiter *waiter)
{
    return redis_conn_is_prompt() && waiter->waited_ms < (int64_t)settings.tier.timeout_ms;
}

static void add_waiter(struct sync *sync, struct sync_waiter *waiter)
{
    int64_t remaining_ms = (int64_t)settings.tier.timeout_ms - waiter->waited_ms;
    struct sync_waiter *before = by_deadline ? by_deadline->prev : NULL;

    waiter->sync = sync;
    waiter->deadline_ms = clock_ms() + remaining_ms;
    DL_APPEND2(sync->waiters, waiter, previous_in_sync, next_in_sync);
    while (before && before->deadline_ms > waiter->deadline_ms)
        before = before == by_deadline ? NULL : before->prev;
    DL_APPEND_ELEM(by_deadline, before, waiter);
    if (!timer.loop)
        uv_timer_init(uv_default_loop(), &timer);
    if (by_deadline == waiter)
        uv_timer_start(&timer, on_timer, (uint64_t)remaining_ms, 0);
}

/* ---- Commands and replies ---- */

static const char *plans_field(void)
{
    return settings.tier.shares_plans ? "plans" : "none";
}

static bool send_fetch(struct sync *sync)
{
    return redis_conn_send(on_reply, sync, "HMGET %s version record %s", sync->name, plans_field());
}

static bool send_claim(struct sync *sync)
{
    return redis_conn_send(on_reply, sync, "EVAL %s 2 %s %s %s %s %s %" PRIu64, claim_script,
                           sync->lease->name, sync->name, sync->theirs.version, plans_field(),
                           sync->lease->token, settings.tier.lease_ms);
}

static bool send_put(struct sync *sync)
{
    const struct tier_value *ours = &sync->merge.ours;
    ProtobufCBinaryData key = message_pack(&sync->key->base);
    char *changes = tier_keys_of_changes();
    bool sent = redis_conn_send(on_reply, sync, "EVAL %s 2 %s %s %s %s %s %b %b %b", put_script,
                                changes, sync->name, sync->theirs.version, plans_field(),
                                ours->version, ours->record.data, ours->record.len,
                                ours->plans.data, ours->plans.len, must(key.data), key.len);

    free(changes);
    free(key.data);
    return sent;
}

static ProtobufCBinaryData copy_value(const redisReply *value)
{
    size_t bytes = value->type == REDIS_REPLY_STRING ? value->len : 0;

    return (ProtobufCBinaryData){bytes,
                                 bytes ? memcpy(must(malloc(bytes)), value->str, bytes) : NULL};
}

static struct tier_value read_value(redisReply *const *fields)
{
    struct tier_value value = {.record = copy_value(fields[1])};

    snprintf(value.version, sizeof value.version, "%s", fields[0]->str ? fields[0]->str : "");
    if (settings.tier.shares_plans)
        value.plans = copy_value(fields[2]);
    return value;
}

/* ---- The steps of a sync ---- */

bool sync_fetch(struct slot *slot, struct sync_waiter *waiter)
{
    if (!may_wait(waiter) || !(slot->fetch || (slot->fetch = begin(slot, TO_FETCH, NULL))))
        return false;
    add_waiter(slot->fetch, waiter);
    return true;
}

bool sync_claim(struct slot *slot, const struct lease *lease,
                const struct requirements *requirements, struct sync_waiter *waiter)
{
    struct sync *sync = may_wait(waiter) ? begin(slot, TO_CLAIM, (struct lease *)lease) : NULL;

    if (!sync)
        return false;
    sync->requirements = requirements;
    add_waiter(sync, waiter);
    return true;
}

bool sync_publish(struct slot *slot, struct lease *lease, struct sync_waiter *waiter)
{
    struct sync *sync = begin(slot, TO_PUBLISH, lease);

    if (!sync || !may_wait(waiter))
        return false;
    add_waiter(sync, waiter);
    return true;
}

/* Returns NULL if nothing could be sent. */
static struct sync *begin(struct slot *slot, enum intent intent, struct lease *lease)
{
    struct sync *sync = NEW(struct sync);

    *sync = (struct sync){.intent = intent,
                          .slot = slot,
                          .key = index_key_of(slot),
                          .name = tier_keys_of_slot("record", slot),
                          .lease = lease};
    index_hold_again(slot);
    if (redis_conn_is_prompt() && (intent == TO_CLAIM ? send_claim : send_fetch)(sync))
        return sync;
    end(sync, SYNC_FAILED);
    return NULL;
}

/* After a successful put, the value that was put is merged as the tier's. That marks the key as
 * published, or finds that the entry has changed meanwhile and has to be put again. */
static void on_reply(void *context, const redisReply *reply)
{
    struct sync *sync = context;
    struct tier_value put = sync->merge.ours;

    if (reply && reply->type == REDIS_REPLY_ARRAY && reply->elements == 3) {
        begin_merge(sync, read_value(reply->element));
    } else if (!reply || reply->type != REDIS_REPLY_INTEGER || sync->intent == TO_FETCH) {
        end(sync, SYNC_FAILED);
    } else if (sync->intent == TO_CLAIM) {
        end(sync, reply->integer ? SYNC_DONE : SYNC_TAKEN);
    } else {
        counts.published++;
        sync->merge.ours = (struct tier_value){0};
        begin_merge(sync, put);
    }
}

static void begin_merge(struct sync *sync, struct tier_value theirs)
{
    tier_value_free(&sync->theirs);
    tier_value_free(&sync->merge.ours);
    sync->theirs = theirs;
    sync->merge = (struct tier_merge){0};
    sync->task = (struct db_task){merge, on_merged, .durable = false};
    if (theirs.record.len > 0 || sync->intent == TO_PUBLISH)
        db_tasks_submit(&sync->task);
    else
        send_next(sync);
}

static void merge(struct db_task *task, struct db *db)
{
    struct sync *sync = (struct sync *)task;

    tier_value_merge(db, sync->key, &sync->theirs, &sync->merge);
}

static void on_merged(struct db_task *task, const struct error *error)
{
    struct sync *sync = (struct sync *)task;

    if (sync->merge.refusal.status != STATUS_OK) {
        counts.refused++;
        log_warning("the tier's %s is ignored: %s", sync->name, sync->merge.refusal.message);
    }
    if (error) {
        log_error("cannot store what the tier has: %s", error->message);
        end(sync, SYNC_FAILED);
        return;
    }
    counts.fetched += sync->merge.changed;
    if (!sync->merge.changed) {
        send_next(sync);
        return;
    }
    index_refresh_slot(sync->slot);
    sync->task = (struct db_task){.done = on_reread};
    db_tasks_submit(&sync->task);
}

static void on_reread(struct db_task *task, const struct error *error)
{
    (void)error;
    send_next((struct sync *)task);
}

static void send_next(struct sync *sync)
{
    bool puts = sync->intent == TO_PUBLISH && sync->merge.ours.record.len > 0;
    bool claims = sync->intent == TO_CLAIM && sync->waiters &&
                  !hit_check_holds(sync->slot->entry, sync->requirements);

    if (!puts && !claims)
        end(sync, SYNC_DONE);
    else if (++sync->attempts > MAX_ATTEMPTS || !(puts ? send_put : send_claim)(sync))
        end(sync, SYNC_FAILED);
}

static void end(struct sync *sync, enum sync_outcome outcome)
{
    if (sync->slot->fetch == sync)
        sync->slot->fetch = NULL;
    if (sync->intent == TO_PUBLISH)
        lease_end(sync->lease);
    while (sync->waiters)
        notify(sync->waiters, outcome);
    index_release(sync->slot);
    message_free(sync->key);
    tier_value_free(&sync->theirs);
    tier_value_free(&sync->merge.ours);
    free(sync->name);
    free(sync);
}

void sync_read_stats(Pretune__TierStats *stats)
{
    stats->fetched = counts.fetched;
    stats->published = counts.published;
    stats->refused = counts.refused;
    stats->timeouts = counts.timeouts;
}
