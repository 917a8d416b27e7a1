#include "daemon/tier/tier.h"

#include <inttypes.h>
#include <sys/param.h>
#include <uv.h>

#include "daemon/db/db_tasks.h"
#include "daemon/db/tables/tier_sql.h"
#include "daemon/tier/redis_conn.h"
#include "daemon/tier/sync.h"
#include "daemon/tier/tier_keys.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

#define PAGE_CHANGES 256

/* The state of the present round, of which one step is under way at a time. */
static struct {
    struct db_task task;
    struct sync_waiter waiter;
    uv_timer_t pause;
    char *changes_name;
    char *server;   /* as redis_conn.h has identified it */
    char *identity; /* of the tier that the round is with */
    bool is_connection_new;
    bool knows_tier;
    int64_t last_change;
    Pretune__Entry *changed[PAGE_CHANGES];
    size_t changed_count;
    struct tier_sql_cursor last_unpublished, last_checked;
    bool has_checked; /* a published key, in this round */
    Pretune__Entry *next_key;
} rounds;

/* A round has three parts, which follow in this order. A failed step skips to end_round(), which
 * starts the timer for the next round.
 *
 *     1. Identify the tier. If it is another than before, or may have lost its data, everything
 *        has to be published again.
 *     2. Follow the changes, a page at a time. Each key that another node has written is marked
 *        as unpublished, since publishing a key first merges the tier's record.
 *     3. Publish the unpublished keys, one after the other. */
static void on_epoch(void *context, const redisReply *reply);
static void on_newest_change(void *context, const redisReply *reply);
static void store_identity(struct db_task *task, struct db *db);
static void on_identity_stored(struct db_task *task, const struct error *error);
static void follow_changes(void);
static void on_changes(void *context, const redisReply *reply);
static void mark_changed(struct db_task *task, struct db *db);
static void on_marked(struct db_task *task, const struct error *error);
static void publish_next(void);
static void find_next_key(struct db_task *task, struct db *db);
static void on_key_found(struct db_task *task, const struct error *error);
static void on_published(struct sync_waiter *waiter, enum sync_outcome outcome);
static void end_round(void);

static void submit(void (*work)(struct db_task *task, struct db *db),
                   void (*done)(struct db_task *task, const struct error *error))
{
    rounds.task = (struct db_task){work, done, .durable = false};
    db_tasks_submit(&rounds.task);
}

/* Returns the score of the last member in a reply WITHSCORES, or `otherwise` if it is empty. */
static int64_t last_score(const redisReply *reply, int64_t otherwise)
{
    const char *score = reply->elements > 0 ? reply->element[reply->elements - 1]->str : NULL;

    return score ? strtoll(score, NULL, 10) : otherwise;
}

/* ---- 1. Identifying the tier ---- */

/* The epoch is a random member of the set of changes, so it is lost with them, as by FLUSHALL.
 * Trying to add it is a write, which also shows redis_conn.c when the server has become a
 * replica. */
static void begin_round(uv_timer_t *timer)
{
    uint32_t random = 0;

    (void)timer;
    rounds.is_connection_new = false;
    uv_random(NULL, NULL, &random, sizeof random, 0, NULL);
    if (!redis_conn_is_up() ||
        !redis_conn_send(NULL, NULL, "ZADD %s NX %" PRId64 " epoch", rounds.changes_name,
                         -1 - (int64_t)random) ||
        !redis_conn_send(on_epoch, NULL, "ZRANGEBYSCORE %s -inf (0 WITHSCORES LIMIT 0 1",
                         rounds.changes_name))
        end_round();
}

/* A server that has restarted, or has another epoch, may have lost anything. Whether plans are
 * shared is part of the identity too, since sharing them leaves more to publish. */
static void on_epoch(void *context, const redisReply *reply)
{
    (void)context;
    if (!reply) {
        end_round();
        return;
    }
    char *identity = must_format("%s %" PRId64 " %s %d", rounds.server, last_score(reply, 0),
                                 rounds.changes_name, settings.tier.shares_plans);
    rounds.knows_tier = rounds.knows_tier && strcmp(identity, rounds.identity) == 0;
    free(rounds.identity);
    rounds.identity = identity;
    if (rounds.knows_tier)
        follow_changes();
    else if (!redis_conn_send(on_newest_change, NULL, "ZREVRANGE %s 0 0 WITHSCORES",
                              rounds.changes_name))
        end_round();
}

static void on_newest_change(void *context, const redisReply *reply)
{
    (void)context;
    if (!reply) {
        end_round();
        return;
    }
    rounds.last_change = MAX(last_score(reply, 0), 0);
    submit(store_identity, on_identity_stored);
}

static void store_identity(struct db_task *task, struct db *db)
{
    (void)task;
    rounds.last_change = tier_sql_identify(db, rounds.identity, rounds.last_change);
}

static void on_identity_stored(struct db_task *task, const struct error *error)
{
    (void)task;
    rounds.knows_tier = !error;
    if (error)
        end_round();
    else
        follow_changes();
}

/* ---- 2. Following the changes of other nodes ---- */

static void follow_changes(void)
{
    if (!redis_conn_send(on_changes, NULL,
                         "ZRANGEBYSCORE %s (%" PRId64 " +inf WITHSCORES LIMIT 0 %d",
                         rounds.changes_name, rounds.last_change, PAGE_CHANGES))
        end_round();
}

static void on_changes(void *context, const redisReply *reply)
{
    (void)context;
    if (!reply || reply->elements / 2 > PAGE_CHANGES) {
        end_round();
        return;
    }
    rounds.changed_count = reply->elements / 2;
    for (size_t i = 0; i < rounds.changed_count; i++) {
        const redisReply *key = reply->element[2 * i];
        struct wire packed = wire_of((ProtobufCBinaryData){key->len, (uint8_t *)key->str});
        rounds.changed[i] = message_unpack(&pretune__entry__descriptor, packed, MAX_REQUEST_FIELDS,
                                           &(struct error){0});
    }
    rounds.last_change = last_score(reply, rounds.last_change);
    submit(mark_changed, on_marked);
}

static void mark_changed(struct db_task *task, struct db *db)
{
    (void)task;
    for (size_t i = 0; i < rounds.changed_count; i++)
        if (rounds.changed[i] && rounds.changed[i]->environment)
            tier_sql_mark(db, rounds.changed[i], SHARING_UNPUBLISHED);
    if (rounds.changed_count > 0)
        tier_sql_note_change(db, rounds.last_change);
}

static void on_marked(struct db_task *task, const struct error *error)
{
    (void)task;
    for (size_t i = 0; i < rounds.changed_count; i++)
        message_free(rounds.changed[i]);
    rounds.knows_tier = !error;
    rounds.last_unpublished = (struct tier_sql_cursor){0};
    rounds.has_checked = false;
    if (error)
        end_round();
    else if (rounds.changed_count == PAGE_CHANGES)
        follow_changes();
    else
        publish_next();
}

/* ---- 3. Publishing ---- */

static void publish_next(void)
{
    rounds.task = (struct db_task){find_next_key, on_key_found, .only_reads = true};
    db_tasks_submit(&rounds.task);
}

/* The server does not say when it evicts a record, and a node that misses would then not hear of
 * its bans. So each round also checks one key whose bans and lifts have been published. */
static void find_next_key(struct db_task *task, struct db *db)
{
    (void)task;
    rounds.next_key = tier_sql_next_unpublished(db, &rounds.last_unpublished);
    if (rounds.next_key || rounds.has_checked)
        return;
    rounds.has_checked = true;
    rounds.next_key = tier_sql_next_published_bans(db, &rounds.last_checked);
}

static void on_key_found(struct db_task *task, const struct error *error)
{
    Pretune__Entry *key = rounds.next_key;
    struct error ignored;
    const struct problem_type *type = key && !error ? problem_type_find(key->type, &ignored) : NULL;
    struct slot *slot = type ? index_hold(key->environment, type, key->problem) : NULL;

    (void)task;
    rounds.waiter = (struct sync_waiter){.done = on_published};
    if (key && !error && !type)
        publish_next();
    else if (!slot || !sync_publish(slot, NULL, &rounds.waiter))
        end_round();
    if (slot)
        index_release(slot);
    message_free(key);
}

static void on_published(struct sync_waiter *waiter, enum sync_outcome outcome)
{
    (void)waiter;
    (void)outcome;
    publish_next();
}

static void end_round(void)
{
    uv_timer_start(&rounds.pause, begin_round, rounds.is_connection_new ? 0 : settings.tier.sync_ms,
                   0);
}

/* ---- Starting, stopping and statistics ---- */

static void on_connected(const char *server)
{
    free(rounds.server);
    rounds.server = must_strdup(server);
    rounds.is_connection_new = true;
    if (uv_is_active((uv_handle_t *)&rounds.pause))
        end_round();
}

void tier_start(void)
{
    if (!settings.tier.address)
        return;
    rounds.changes_name = tier_keys_of_changes();
    uv_timer_init(uv_default_loop(), &rounds.pause);
    end_round();
    redis_conn_start(on_connected);
}

void tier_stop(void)
{
    if (!settings.tier.address)
        return;
    lease_stop();
    redis_conn_stop();
}

void tier_apply_settings(const struct tier_settings *before)
{
    const struct tier_settings *tier = &settings.tier;

    if (!tier->address)
        return;
    if (tier->user != before->user || tier->password != before->password)
        redis_conn_reopen();
    if (tier->sync_ms != before->sync_ms && uv_is_active((uv_handle_t *)&rounds.pause))
        end_round();
}

void tier_count(struct db *db, Pretune__Stats *stats)
{
    if (!settings.tier.address)
        return;
    stats->tier = NEW(Pretune__TierStats);
    pretune__tier_stats__init(stats->tier);
    stats->tier->unpublished = tier_sql_count_unpublished(db);
}

void tier_read_stats(Pretune__Stats *stats)
{
    if (!stats->tier)
        return;
    stats->tier->connected = redis_conn_is_up();
    stats->tier->jobs_waiting = lease_count_awaited();
    sync_read_stats(stats->tier);
}
