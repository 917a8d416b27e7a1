#include "daemon/tier/lease.h"

#include <inttypes.h>
#include <sys/param.h>
#include <utlist.h>
#include <uv.h>

#include "daemon/settings/settings.h"
#include "daemon/tier/redis_conn.h"
#include "daemon/tier/tier_keys.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define EXTENSIONS_PER_TERM 3
#define SHORTEST_POLL_MS 20
#define LONGEST_POLL_MS 1000

static struct lease *leases;
static uv_timer_t extend_timer;

static struct lease_watch *watches; /* oldest first */
static size_t watch_count;
static uv_timer_t poll_timer;
static bool is_polling;
static size_t polled_count; /* how many of the first watches that poll asks about */

static void extend_all(uv_timer_t *timer)
{
    if (leases)
        uv_timer_start(timer, extend_all, settings.tier.lease_ms / EXTENSIONS_PER_TERM, 0);
    for (const struct lease *lease = leases; lease && redis_conn_is_prompt(); lease = lease->next)
        redis_conn_send(NULL, NULL, "EVAL %s 1 %s %s %" PRIu64, LEASE_SCRIPT, lease->name,
                        lease->token, settings.tier.lease_ms);
}

struct lease *lease_begin(const struct slot *slot)
{
    uint64_t every_ms = settings.tier.lease_ms / EXTENSIONS_PER_TERM;
    struct lease *lease = NEW(struct lease);
    uint64_t random[2];

    uv_random(NULL, NULL, random, sizeof random, 0, NULL);
    snprintf(lease->token, sizeof lease->token, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    lease->name = tier_keys_of_slot("lease", slot);
    DL_APPEND(leases, lease);
    if (!extend_timer.loop)
        uv_timer_init(uv_default_loop(), &extend_timer);
    /* A reload may have shortened the term. */
    if (!uv_is_active((uv_handle_t *)&extend_timer) ||
        uv_timer_get_due_in(&extend_timer) > every_ms)
        uv_timer_start(&extend_timer, extend_all, every_ms, 0);
    return lease;
}

static void send_release(const struct lease *lease)
{
    redis_conn_send(NULL, NULL, "EVAL %s 1 %s %s",
                    "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end",
                    lease->name, lease->token);
}

void lease_end(struct lease *lease)
{
    if (!lease)
        return;
    send_release(lease);
    DL_DELETE(leases, lease);
    free(lease->name);
    free(lease);
}

/* ---- Waiting for other nodes' leases ---- */

/* One command asks about every lease that the node waits for. lease_await() starts the timer,
 * poll_leases() sends the command, on_polled() gets the reply, and wake() calls the watches whose
 * leases are free. */
static void poll_leases(uv_timer_t *timer);
static bool send_poll(void);
static void on_polled(void *context, const redisReply *reply);
static void wake(size_t count, const redisReply *holders);

void lease_await(const struct slot *slot, struct lease_watch *watch)
{
    watch->name = tier_keys_of_slot("lease", slot);
    *watch->holder = '\0';
    watch->since_ms = clock_ms();
    DL_APPEND(watches, watch);
    watch_count++;
    if (!poll_timer.loop)
        uv_timer_init(uv_default_loop(), &poll_timer);
    if (!uv_is_active((uv_handle_t *)&poll_timer) ||
        uv_timer_get_due_in(&poll_timer) > SHORTEST_POLL_MS)
        uv_timer_start(&poll_timer, poll_leases, SHORTEST_POLL_MS, 0);
}

/* The pause grows with the age of the newest watch: the longer a wait has been, the less a little
 * more delay matters. */
static void poll_leases(uv_timer_t *timer)
{
    if (watches && (!redis_conn_is_prompt() || (!is_polling && !send_poll()))) {
        polled_count = 0;
        wake(watch_count, NULL);
    }
    if (!watches)
        return;
    int64_t pause_ms = (clock_ms() - watches->prev->since_ms) / 4;
    uv_timer_start(timer, poll_leases,
                   (uint64_t)MIN(MAX(pause_ms, SHORTEST_POLL_MS), LONGEST_POLL_MS), 0);
}

static bool send_poll(void)
{
    const char **words = NEW_ARRAY(const char *, watch_count + 1);
    size_t count = 0;

    words[count++] = "MGET";
    for (const struct lease_watch *watch = watches; watch; watch = watch->next)
        words[count++] = watch->name;
    is_polling = redis_conn_send_words(on_polled, NULL, count, words);
    polled_count = watch_count;
    free(words);
    return is_polling;
}

static void on_polled(void *context, const redisReply *reply)
{
    size_t count = polled_count;

    (void)context;
    is_polling = false;
    polled_count = 0;
    wake(count, reply && reply->elements == count ? reply : NULL);
}

static bool is_still_held(struct lease_watch *watch, const redisReply *holder)
{
    if (holder->type != REDIS_REPLY_STRING)
        return false;
    if (!*watch->holder)
        snprintf(watch->holder, sizeof watch->holder, "%s", holder->str);
    return strncmp(watch->holder, holder->str, sizeof watch->holder - 1) == 0;
}

/* Of the first `count` watches, removes and calls those that `holders` does not show to be held, or
 * all of them if it is NULL. */
static void wake(size_t count, const redisReply *holders)
{
    struct lease_watch *next = watches;

    for (size_t i = 0; i < count; i++) {
        struct lease_watch *watch = next;
        next = watch->next;
        if (holders && is_still_held(watch, holders->element[i]))
            continue;
        DL_DELETE(watches, watch);
        watch_count--;
        free(watch->name);
        watch->on_free(watch);
    }
}

size_t lease_count_awaited(void)
{
    return watch_count;
}

void lease_stop(void)
{
    for (const struct lease *lease = leases; lease; lease = lease->next)
        send_release(lease);
    polled_count = 0;
    if (poll_timer.loop)
        uv_timer_stop(&poll_timer);
}
