#include "daemon/tier/redis_uv.h"

#include <uv.h>

#include "proto/base/memory.h"

struct poller {
    uv_poll_t handle;
    int events;
    redisAsyncContext *connection; /* NULL once it has gone */
    void (*on_gone)(redisAsyncContext *connection);
};

static void on_ready(uv_poll_t *handle, int status, int events)
{
    struct poller *poller = (struct poller *)handle;

    if (status < 0 || (events & UV_READABLE))
        redisAsyncHandleRead(poller->connection);
    if (poller->connection && status < 0)
        redisAsyncFree(poller->connection);
    if (poller->connection && (events & UV_WRITABLE))
        redisAsyncHandleWrite(poller->connection);
}

static void watch(struct poller *poller, int added, int removed)
{
    poller->events = (poller->events | added) & ~removed;
    if (poller->connection)
        uv_poll_start(&poller->handle, poller->events, on_ready);
}

static void add_read(void *poller)
{
    watch(poller, UV_READABLE, 0);
}

static void remove_read(void *poller)
{
    watch(poller, 0, UV_READABLE);
}

static void add_write(void *poller)
{
    watch(poller, UV_WRITABLE, 0);
}

static void remove_write(void *poller)
{
    watch(poller, 0, UV_WRITABLE);
}

static void on_closed(uv_handle_t *handle)
{
    free(handle);
}

static void clean_up(void *data)
{
    struct poller *poller = data;
    redisAsyncContext *connection = poller->connection;

    if (!connection)
        return;
    poller->connection = NULL;
    uv_close((uv_handle_t *)&poller->handle, on_closed);
    poller->on_gone(connection);
}

void poller_attach(redisAsyncContext *connection, void (*on_gone)(redisAsyncContext *connection))
{
    struct poller *poller = NEW(struct poller);

    poller->connection = connection;
    poller->on_gone = on_gone;
    uv_poll_init(uv_default_loop(), &poller->handle, connection->c.fd);
    connection->ev.data = poller;
    connection->ev.addRead = add_read;
    connection->ev.delRead = remove_read;
    connection->ev.addWrite = add_write;
    connection->ev.delWrite = remove_write;
    connection->ev.cleanup = clean_up;
}
