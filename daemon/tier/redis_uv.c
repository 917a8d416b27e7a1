#include "daemon/tier/redis_uv.h"

#include <uv.h>

#include "proto/base/memory.h"

struct redis_uv {
    uv_poll_t handle;
    int events;
    redisAsyncContext *connection; /* NULL once it has gone */
    void (*on_gone)(redisAsyncContext *connection);
};

static void on_ready(uv_poll_t *handle, int status, int events)
{
    struct redis_uv *adapter = (struct redis_uv *)handle;

    if (status < 0 || (events & UV_READABLE))
        redisAsyncHandleRead(adapter->connection);
    if (adapter->connection && status < 0)
        redisAsyncFree(adapter->connection);
    if (adapter->connection && (events & UV_WRITABLE))
        redisAsyncHandleWrite(adapter->connection);
}

static void watch(struct redis_uv *adapter, int added, int removed)
{
    adapter->events = (adapter->events | added) & ~removed;
    if (adapter->connection)
        uv_poll_start(&adapter->handle, adapter->events, on_ready);
}

static void add_read(void *adapter)
{
    watch(adapter, UV_READABLE, 0);
}

static void remove_read(void *adapter)
{
    watch(adapter, 0, UV_READABLE);
}

static void add_write(void *adapter)
{
    watch(adapter, UV_WRITABLE, 0);
}

static void remove_write(void *adapter)
{
    watch(adapter, 0, UV_WRITABLE);
}

static void on_closed(uv_handle_t *handle)
{
    free(handle);
}

static void clean_up(void *data)
{
    struct redis_uv *adapter = data;
    redisAsyncContext *connection = adapter->connection;

    if (!connection)
        return;
    adapter->connection = NULL;
    uv_close((uv_handle_t *)&adapter->handle, on_closed);
    adapter->on_gone(connection);
}

void redis_uv_attach(redisAsyncContext *connection, void (*on_gone)(redisAsyncContext *connection))
{
    struct redis_uv *adapter = NEW(struct redis_uv);

    adapter->connection = connection;
    adapter->on_gone = on_gone;
    uv_poll_init(uv_default_loop(), &adapter->handle, connection->c.fd);
    connection->ev.data = adapter;
    connection->ev.addRead = add_read;
    connection->ev.delRead = remove_read;
    connection->ev.addWrite = add_write;
    connection->ev.delWrite = remove_write;
    connection->ev.cleanup = clean_up;
}
