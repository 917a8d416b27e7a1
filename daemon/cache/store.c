#include "daemon/cache/store.h"

#include <utlist.h>
#include <uv.h>

static struct db db;
static struct task *queue; /* its head is the one that runs */
static uv_work_t work;
static bool succeeded;
static struct error failure;

static void start_head(void);

static void on_work(uv_work_t *request)
{
    struct task *task = request->data;

    db_begin(&db, task->durable);
    if (task->work)
        task->work(task, &db);
    succeeded = db_end(&db, &failure);
}

static void on_done(uv_work_t *request, int status)
{
    struct task *task = request->data;
    struct error error = failure;
    bool ok = succeeded;

    (void)status;
    DL_DELETE(queue, task);
    if (queue)
        start_head();
    task->done(task, ok ? NULL : &error);
}

static void start_head(void)
{
    work.data = queue;
    uv_queue_work(uv_default_loop(), &work, on_work, on_done);
}

void store_submit(struct task *task)
{
    DL_APPEND(queue, task);
    if (queue == task)
        start_head();
}

bool store_open(const char *path, struct error *error)
{
    if (db_open(&db, path, error))
        return true;
    db_close(&db);
    return false;
}

void store_drain(void)
{
    while (queue)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
}

void store_close(void)
{
    store_drain();
    db_close(&db);
}
