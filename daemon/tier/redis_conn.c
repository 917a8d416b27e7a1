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
    CONN_DOWN,
    CONN_OPENING,
    CONN_UP,
    CONN_STOPPED
} state;
static struct tier_address address;
static redisAsyncContext *connection;
static struct request *unsent; /* while the host's name is looked up */
static size_t unanswered;
static int64_t last_reply_ms; /* or when the wait for one began, if that is later */
static unsigned failures;     /* since it was last up */
static bool has_been_down;
static uv_timer_t timer;
static char replication_id[64];
static void (*on_connected)(const char *server);

static void open_connection(uv_timer_t *unused);

static void finish(struct request *request, const redisReply *reply)
{
    unanswered--;
    if (request->done)
        request->done(request->context, reply);
    redisFreeCommand(request->command);
    free(request);
}

/* The pause is random, so that a fleet that has lost its server does not come back all at once. */
static uint64_t pause_ms(void)
{
    uint64_t most = MIN((uint64_t)FIRST_PAUSE_MS << MIN(failures, 16), settings.tier.sync_ms);

    return most / 2 + uv_hrtime() % (most / 2 + 1);
}

/* Closes the connection, fails its requests, and reopens it later unless the daemon is stopping.
 * `cause` is logged, and is NULL if the connection is closed on purpose. */
static void go_down(const char *cause)
{
    redisAsyncContext *old = connection;

    if (state == CONN_DOWN)
        return;
    if (state != CONN_STOPPED) {
        if (cause && failures++ == 0)
            log_warning("going on without the tier at %s: %s", settings.tier.address, cause);
        state = CONN_DOWN;
        uv_timer_start(&timer, open_connection, pause_ms(), 0);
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
    last_reply_ms = clock_ms();
    if (connection && unanswered > 0)
        uv_timer_start(&timer, on_silence, settings.tier.timeout_ms + SILENCE_MS, 0);
    else if (connection)
        uv_timer_stop(&timer);
}

/* Errors during the handshake may quote the password, so they are not logged here. */
static void log_refusal(const char *text)
{
    static char last[16];
    struct error error;

    if (state != CONN_UP || strncmp(last, text, sizeof last - 1) == 0)
        return;
    snprintf(last, sizeof last, "%.15s", text);
    error_set(&error, STATUS_FAILED, "%.200s", text);
    log_warning("the tier refuses a request: %s", error.message);
}

/* After a failover the host's name may lead to another server, and reconnecting looks it up
 * again. */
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

/* Takes ownership of the command. */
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
    return state == CONN_UP || (state == CONN_OPENING && !has_been_down);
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

/* ---- Opening the connection ---- */

/* open_connection() looks up the host's name, on_resolved() connects, and begin_handshake() sends
 * AUTH and two INFO commands. Their replies go to on_authenticated(), on_replication_info() and
 * on_server_info(), after which the connection is up. Any step may end in go_down() instead. */
static void on_resolved(uv_getaddrinfo_t *lookup, int status, struct addrinfo *found);
static void begin_handshake(redisAsyncContext *opened);
static void on_authenticated(void *context, const redisReply *reply);
static void on_replication_info(void *context, const redisReply *reply);
static void on_server_info(void *context, const redisReply *reply);

static void send_handshake(redis_conn_done *done, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    send_list(done, NULL, format, arguments);
    va_end(arguments);
}

/* Copies the line that starts with `name` from a reply to INFO. Returns false if there is none. */
static bool copy_line(const redisReply *reply, const char *name, char *line, size_t size)
{
    const char *found = reply && reply->str ? strstr(reply->str, name) : NULL;

    snprintf(line, size, "%.*s", found ? (int)strcspn(found, "\r\n") : 0, found ? found : "");
    return found;
}

/* The name is looked up here, because hiredis would block the loop for it. */
static void open_connection(uv_timer_t *unused)
{
    static const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    static uv_getaddrinfo_t lookup;

    (void)unused;
    state = CONN_OPENING;
    if (address.port == 0) {
        begin_handshake(redisAsyncConnectUnix(address.host));
        return;
    }
    int status =
        uv_getaddrinfo(uv_default_loop(), &lookup, on_resolved, address.host, NULL, &hints);
    if (status != 0)
        go_down(uv_strerror(status));
}

/* Each attempt takes the next of the host's addresses. */
static void on_resolved(uv_getaddrinfo_t *lookup, int status, struct addrinfo *found)
{
    const struct addrinfo *chosen = found;
    char number[NI_MAXHOST];

    (void)lookup;
    for (unsigned i = 0; found && i < failures % 16; i++)
        chosen = chosen->ai_next ? chosen->ai_next : found;
    if (state == CONN_OPENING && status == 0 && chosen &&
        getnameinfo(chosen->ai_addr, chosen->ai_addrlen, number, sizeof number, NULL, 0,
                    NI_NUMERICHOST) == 0)
        begin_handshake(redisAsyncConnect(number, address.port));
    else
        go_down(uv_strerror(status));
    uv_freeaddrinfo(found);
}

static void begin_handshake(redisAsyncContext *opened)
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
        send_handshake(on_authenticated, "AUTH %s %s", tier->user,
                       tier->password ? tier->password : "");
    else if (tier->password)
        send_handshake(on_authenticated, "AUTH %s", tier->password);
    send_handshake(on_replication_info, "INFO replication");
    send_handshake(on_server_info, "INFO server");
    while (unsent) {
        struct request *request = unsent;
        DL_DELETE(unsent, request);
        redisAsyncFormattedCommand(connection, on_reply, request, request->command,
                                   (size_t)request->bytes);
    }
    expect_reply();
}

static void on_authenticated(void *context, const redisReply *reply)
{
    (void)context;
    if (!reply)
        go_down("it does not accept the user and the password");
}

/* A server that was a replica for a while has kept its run_id, but perhaps not its data. Its
 * replication id shows that. */
static void on_replication_info(void *context, const redisReply *reply)
{
    (void)context;
    copy_line(reply, "master_replid:", replication_id, sizeof replication_id);
    if (state == CONN_OPENING && reply && reply->str && strstr(reply->str, "_read_only:1"))
        go_down(IS_REPLICA);
}

static void on_server_info(void *context, const redisReply *reply)
{
    char run_id[64];
    char server[sizeof run_id + sizeof replication_id];

    (void)context;
    if (state != CONN_OPENING)
        return;
    if (!copy_line(reply, "run_id:", run_id, sizeof run_id)) {
        go_down("it refuses INFO; it may need a password, or the user may lack that command");
        return;
    }
    snprintf(server, sizeof server, "%s %s", run_id, replication_id);
    state = CONN_UP;
    failures = 0;
    log_info("connected to the tier at %s", settings.tier.address);
    on_connected(server);
}

void redis_conn_start(void (*on_up)(const char *server))
{
    on_connected = on_up;
    tier_address_read(settings.tier.address, &address);
    uv_timer_init(uv_default_loop(), &timer);
    open_connection(NULL);
}

void redis_conn_stop(void)
{
    /* Send the releases of leases that are still buffered. */
    if (state == CONN_UP)
        redisAsyncHandleWrite(connection);
    state = CONN_STOPPED;
    uv_timer_stop(&timer);
    go_down(NULL);
}

/* While the host's name is looked up, the handshake is still to come. */
void redis_conn_reopen(void)
{
    failures = 0;
    if (connection)
        go_down(NULL);
    if (state == CONN_DOWN)
        uv_timer_start(&timer, open_connection, 0, 0);
}

bool redis_conn_is_up(void)
{
    return state == CONN_UP;
}

bool redis_conn_is_prompt(void)
{
    return takes_requests() &&
           (unanswered == 0 || clock_ms() - last_reply_ms < (int64_t)settings.tier.timeout_ms);
}
