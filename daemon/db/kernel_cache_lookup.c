#include "daemon/db/kernel_cache_lookup.h"

#include "daemon/db/db_tasks.h"
#include "daemon/db/tables/kernel_cache_sql.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

struct kernel_cache_lookup {
    struct db_task task;
    Pretune__Environment *environment;
    char *problem;
    Pretune__Entry *ranking;
    kernel_cache_lookup_done *done;
    void *context;
};

/* A lookup begins on the loop, reads on a database thread, and ends on the loop. */
static void read_ranking(struct db_task *task, struct db *db);
static void on_ranking_read(struct db_task *task, const struct error *error);

struct kernel_cache_lookup *kernel_cache_lookup_begin(const Pretune__Environment *environment,
                                                      const char *problem,
                                                      kernel_cache_lookup_done *done, void *context)
{
    struct kernel_cache_lookup *lookup = NEW(struct kernel_cache_lookup);

    *lookup = (struct kernel_cache_lookup){
        .task = {read_ranking, on_ranking_read, .durable = false},
        .environment = must(message_copy(&environment->base)),
        .problem = must_strdup(problem),
        .done = done,
        .context = context,
    };
    db_tasks_look_up(&lookup->task);
    return lookup;
}

static void read_ranking(struct db_task *task, struct db *db)
{
    struct kernel_cache_lookup *lookup = (struct kernel_cache_lookup *)task;

    lookup->ranking = kernel_cache_sql_read(db, lookup->environment, lookup->problem);
    if (lookup->ranking && *lookup->ranking->problem) {
        free(lookup->ranking->problem);
        lookup->ranking->problem = (char *)protobuf_c_empty_string;
    }
}

/* A ranking that cannot be read counts as absent. */
static void on_ranking_read(struct db_task *task, const struct error *error)
{
    struct kernel_cache_lookup *lookup = (struct kernel_cache_lookup *)task;

    (void)error;
    if (lookup->done)
        lookup->done(lookup->context, lookup->ranking);
    else
        message_free(lookup->ranking);
    message_free(lookup->environment);
    free(lookup->problem);
    free(lookup);
}

void kernel_cache_lookup_cancel(struct kernel_cache_lookup *lookup)
{
    lookup->done = NULL;
}
