#include "daemon/tier/redis_conn.h"

#include <sys/param.h>
#include <utlist.h>
#include <uv.h>

#include "daemon/base/log.h"
#include "daemon/settings/settings.h"
#include "daemon/settings/tier_address.h"
#include "daemon/tier/redis_uv.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define IS_REPLICA "it is a read-only replica"
#define FIRST_PAUSE_MS 50
#define SILENCE_MS 10000 /* beyond the timeout, after which the connection counts as lost */

struct request {
    redis_conn_done *done;
    void *context;
    char *command;
    int bytes;
    struct request *prev, *next;
};

static enum {
    LINK_DOWN,
    LINK_OPENING,
    LINK_UP,
    LINK_STOPPED
} state;
static struct tier_address address;
static redisAsyncContext *connection;
static struct request *unsent; /* while the host's name is looked up */
static size_t unanswered;
static int64_t heard_ms;  /* when a reply last came, or when one was first due after that */
static unsigned failures; /* since it was last up */
static bool has_been_down;
static uv_timer_t timer;
static char replication_id[64];
static void (*announce)(const char *server);

static void open_link(uv_timer_t *unused);

static void finish(struct request *request, const redisReply *reply)
{
    unanswered--;
    if (request->done)
        request->done(request->context, reply);
    redisFreeCommand(request->command);
    free(request);
}

/* A fleet that loses its server should not come back all at once. */
static uint64_t pause_ms(void)
{
    uint64_t most = MIN((uint64_t)FIRST_PAUSE_MS << MIN(failures, 16), settings.tier.sync_ms);

    return most / 2 + uv_hrtime() % (most / 2 + 1);
}

/* `cause` is NULL if it is meant. */
static void go_down(const char *cause)
{
    redisAsyncContext *old = connection;

    if (state == LINK_DOWN)
        return;
    if (state != LINK_STOPPED) {
        if (cause && failures++ == 0)
            log_warning("going on without the tier at %s: %s", settings.tier.address, cause);
        state = LINK_DOWN;
        uv_timer_start(&timer, open_link, pause_ms(), 0);
    }
    has_been_down = true;
    connection = NULL;
    if (old)
        redisAsyncFree(old);
    while (unsent) {
        struct request *request = unsent;
        DL_DELETE(unsent, request);
        finish(request, NULL);
    }
}

static void on_gone(redisAsyncContext *gone)
{
    if (gone != connection)
        return;
    connection = NULL;
    go_down(gone->c.err ? gone->c.errstr : "the connection broke");
}

static void on_silence(uv_timer_t *unused)
{
    (void)unused;
    go_down("it has stopped answering");
}

static void expect_reply(void)
{
    heard_ms = clock_ms();
    if (connection && unanswered > 0)
        uv_timer_start(&timer, on_silence, settings.tier.timeout_ms + SILENCE_MS, 0);
    else if (connection)
        uv_timer_stop(&timer);
}

/* The handshake's errors may quote the password, so they are left to its own steps. */
static void log_refusal(const char *text)
{
    static char last[16];
    struct error error;

    if (state != LINK_UP || strncmp(last, text, sizeof last - 1) == 0)
        return;
    snprintf(last, sizeof last, "%.15s", text);
    error_set(&error, STATUS_FAILED, "%.200s", text);
    log_warning("the tier refuses a request: %s", error.message);
}

/* After a failover the name may lead to another server, and opening the link looks it up again. */
static void take_refusal(redisAsyncContext *from, const char *text)
{
    if (from == connection && (strstr(text, "READONLY") || strstr(text, "MASTERDOWN")))
        go_down(IS_REPLICA);
    else
        log_refusal(text);
}

static void on_reply(redisAsyncContext *from, void *data, void *request)
{
    const redisReply *reply = data;

    if (!reply)
        on_gone(from);
    if (reply && reply->type == REDIS_REPLY_ERROR)
        take_refusal(from, reply->str);
    finish(request, reply && reply->type != REDIS_REPLY_ERROR ? reply : NULL);
    expect_reply();
}

/* It takes the command. */
static bool submit(redis_conn_done *done, void *context, char *command, int bytes)
{
    struct request *request = NEW(struct request);

    *request = (struct request){done, context, must(bytes < 0 ? NULL : command), .bytes = bytes};
    if (unanswered++ == 0)
        expect_reply();
    if (!connection) {
        DL_APPEND(unsent, request);
        return true;
    }
    if (redisAsyncFormattedCommand(connection, on_reply, request, command, (size_t)bytes) ==
        REDIS_OK)
        return true;
    request->done = NULL;
    finish(request, NULL);
    return false;
}

static bool takes_requests(void)
{
    return state == LINK_UP || (state == LINK_OPENING && !has_been_down);
}

static bool send_list(redis_conn_done *done, void *context, const char *format, va_list arguments)
{
    char *command = NULL;
    int bytes = redisvFormatCommand(&command, format, arguments);

    return submit(done, context, command, bytes);
}

bool redis_conn_send(redis_conn_done *done, void *context, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    bool sent = takes_requests() && send_list(done, context, format, arguments);
    va_end(arguments);
    return sent;
}

bool redis_conn_send_words(redis_conn_done *done, void *context, size_t count, const char **words)
{
    char *command = NULL;

    if (!takes_requests())
        return false;
    int bytes = redisFormatCommandArgv(&command, (int)count, words, NULL);
    return submit(done, context, command, bytes);
}

/* ---- Opening ---- */

static void greet(redis_conn_done *done, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    send_list(done, NULL, format, arguments);
    va_end(arguments);
}

static void on_authenticated(void *context, const redisReply *reply)
{
    (void)context;
    if (!reply)
        go_down("it does not accept the user and the password");
}

/* From a reply to INFO. False if it has no such line. */
static bool copy_line(const redisReply *reply, const char *name, char *line, size_t size)
{
    const char *found = reply && reply->str ? strstr(reply->str, name) : NULL;

    snprintf(line, size, "%.*s", found ? (int)strcspn(found, "\r\n") : 0, found ? found : "");
    return found;
}

/* A server that was a replica for a while has kept its run_id, and perhaps not its data. */
static void on_replication_described(void *context, const redisReply *reply)
{
    (void)context;
    copy_line(reply, "master_replid:", replication_id, sizeof replication_id);
    if (state == LINK_OPENING && reply && reply->str && strstr(reply->str, "_read_only:1"))
        go_down(IS_REPLICA);
}

static void on_described(void *context, const redisReply *reply)
{
    char run_id[64];
    char server[sizeof run_id + sizeof replication_id];

    (void)context;
    if (state != LINK_OPENING)
        return;
    if (!copy_line(reply, "run_id:", run_id, sizeof run_id)) {
        go_down("it refuses INFO; it may need a password, or the user may lack that command");
        return;
    }
    snprintf(server, sizeof server, "%s %s", run_id, replication_id);
    state = LINK_UP;
    failures = 0;
    log_info("connected to the tier at %s", settings.tier.address);
    announce(server);
}

static void shake_hands(redisAsyncContext *opened)
{
    const struct tier_settings *tier = &settings.tier;

    if (((redisAsyncContext *)must(opened))->err) {
        go_down(opened->errstr);
        redisAsyncFree(opened);
        return;
    }
    connection = opened;
    redis_uv_attach(connection, on_gone);
    if (tier->user)
        greet(on_authenticated, "AUTH %s %s", tier->user, tier->password ? tier->password : "");
    else if (tier->password)
        greet(on_authenticated, "AUTH %s", tier->password);
    greet(on_replication_described, "INFO replication");
    greet(on_described, "INFO server");
    while (unsent) {
        struct request *request = unsent;
        DL_DELETE(unsent, request);
        redisAsyncFormattedCommand(connection, on_reply, request, request->command,
                                   (size_t)request->bytes);
    }
    expect_reply();
}

/* Each attempt takes the next of the host's addresses. */
static void on_resolved(uv_getaddrinfo_t *lookup, int status, struct addrinfo *found)
{
    const struct addrinfo *chosen = found;
    char number[NI_MAXHOST];

    (void)lookup;
    for (unsigned i = 0; found && i < failures % 16; i++)
        chosen = chosen->ai_next ? chosen->ai_next : found;
    if (state == LINK_OPENING && status == 0 && chosen &&
        getnameinfo(chosen->ai_addr, chosen->ai_addrlen, number, sizeof number, NULL, 0,
                    NI_NUMERICHOST) == 0)
        shake_hands(redisAsyncConnect(number, address.port));
    else
        go_down(uv_strerror(status));
    uv_freeaddrinfo(found);
}

/* hiredis would look the name up on the loop. */
static void open_link(uv_timer_t *unused)
{
    static const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    static uv_getaddrinfo_t lookup;

    (void)unused;
    state = LINK_OPENING;
    if (address.port == 0) {
        shake_hands(redisAsyncConnectUnix(address.host));
        return;
    }
    int status =
        uv_getaddrinfo(uv_default_loop(), &lookup, on_resolved, address.host, NULL, &hints);
    if (status != 0)
        go_down(uv_strerror(status));
}

void redis_conn_start(void (*on_up)(const char *server))
{
    announce = on_up;
    tier_address_read(settings.tier.address, &address);
    uv_timer_init(uv_default_loop(), &timer);
    open_link(NULL);
}

void redis_conn_stop(void)
{
    /* Leases that have just been given up. */
    if (state == LINK_UP)
        redisAsyncHandleWrite(connection);
    state = LINK_STOPPED;
    uv_timer_stop(&timer);
    go_down(NULL);
}

/* While the host's name is looked up, the handshake is still to come. */
void redis_conn_reopen(void)
{
    failures = 0;
    if (connection)
        go_down(NULL);
    if (state == LINK_DOWN)
        uv_timer_start(&timer, open_link, 0, 0);
}

bool redis_conn_is_up(void)
{
    return state == LINK_UP;
}

bool redis_conn_is_prompt(void)
{
    return takes_requests() &&
           (unanswered == 0 || clock_ms() - heard_ms < (int64_t)settings.tier.timeout_ms);
}
