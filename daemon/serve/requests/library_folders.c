#include "daemon/serve/requests/library_folders.h"

#include "daemon/db/db_tasks.h"
#include "daemon/settings/library_registry.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/libs/libraries.h"
#include "proto/wire/message.h"

/* One reading of the folders, after the change that `asked` names, if any. */
struct review {
    struct db_task task;
    struct exchange exchange; /* with no request if nobody has asked */
    const Pretune__LibrariesRequest *asked;
    Pretune__LibraryListing *added;
    struct error refusal;
};

static void work(struct db_task *task, struct db *db);
static void on_worked(struct db_task *task, const struct error *error);
static void conclude(struct review *review, const struct error *error);

static bool check(const struct review *review, struct error *error)
{
    const Pretune__LibrariesRequest *asked = review->asked;
    const char *folder = *asked->add ? asked->add : asked->remove;

    if (!exchange_may_change(&review->exchange, "registering libraries", error))
        return false;
    if (*folder != '/' || strlen(folder) >= PATH_MAX || (*asked->add && *asked->remove))
        return fail(error, STATUS_INVALID,
                    "a request adds or removes one folder, by its absolute path");
    return quotas_check(review->exchange.account, QUOTA_ADMIN_REQUESTS, 0, error);
}

void library_folders_begin(struct connection *connection, Pretune__Request *request)
{
    struct review *review = NEW(struct review);

    quotas_take(connection->account, QUOTA_ADMIN_REQUESTS, 1);
    exchange_begin(&review->exchange, connection, request);
    review->asked = request->libraries;
    review->task = (struct db_task){work, on_worked, .durable = true};
    if ((*review->asked->add || *review->asked->remove) && check(review, &review->refusal))
        db_tasks_submit(&review->task);
    else
        on_worked(&review->task, NULL);
}

void library_folders_reload(void)
{
    struct review *review = NEW(struct review);

    review->task = (struct db_task){work, on_worked, .only_reads = true};
    db_tasks_submit(&review->task);
}

/* ---- On a database thread ---- */

static Pretune__ListedLibraries *describe_folder(const char *folder)
{
    Pretune__ListedLibraries item = PRETUNE__LISTED_LIBRARIES__INIT;
    Pretune__LibrarySet set = PRETUNE__LIBRARY_SET__INIT;
    struct library_set found;
    struct error error;

    set.cudnn_id = found.cudnn_id;
    set.cublaslt_id = found.cublaslt_id;
    set.cudnn_path = found.cudnn_path;
    set.cublaslt_path = found.cublaslt_path;
    item.origin = "added";
    item.folder = (char *)folder;
    if (libraries_in_folder(folder, &found, &error))
        item.set = &set;
    else
        item.flaw = error.message;
    return must(message_copy(&item.base));
}

static bool add_folder(struct db *db, const char *folder, struct error *error)
{
    struct library_set found;

    if (!libraries_in_folder(folder, &found, error))
        return fail(error, STATUS_INVALID, "for the daemon, %s", error->message);
    DB_RUN(db, "INSERT OR IGNORE INTO library_folders VALUES (?)", DB_TEXT(folder));
    return DB_ASK(db, "SELECT count(*) FROM library_folders") <= MAX_LIBRARY_FOLDERS ||
           fail(error, STATUS_INVALID, "the daemon has its limit of %d added folders",
                MAX_LIBRARY_FOLDERS);
}

static bool remove_folder(struct db *db, const char *folder, struct error *error)
{
    DB_RUN(db, "DELETE FROM library_folders WHERE folder = ?", DB_TEXT(folder));
    return db_changed(db) || fail(error, STATUS_INVALID,
                                  "%.400s is not an added folder; pretune libs lists them", folder);
}

static void work(struct db_task *task, struct db *db)
{
    struct review *review = (struct review *)task;
    const Pretune__LibrariesRequest *asked = review->asked;

    db->discards =
        asked && ((*asked->add && !add_folder(db, asked->add, &review->refusal)) ||
                  (*asked->remove && !remove_folder(db, asked->remove, &review->refusal)));
    sqlite3_stmt *row = db_bind(db, "SELECT folder FROM library_folders ORDER BY rowid", NULL, 0);
    pretune__library_listing__init(review->added = NEW(Pretune__LibraryListing));
    while (!db->discards && db_step(db, row))
        APPEND(review->added->items, review->added->n_items) = describe_folder(db_peek(row, 0));
}

/* ---- Back on the loop ---- */

static void on_worked(struct db_task *task, const struct error *error)
{
    struct review *review = (struct review *)task;

    if (!error && review->refusal.status != STATUS_OK)
        error = &review->refusal;
    if (error || !review->added)
        message_free(review->added);
    else
        library_registry_set_added(review->added);
    if (review->asked)
        conclude(review, error);
    free(review);
}

static void conclude(struct review *review, const struct error *error)
{
    const Pretune__LibrariesRequest *asked = review->asked;
    Pretune__Response response = PRETUNE__RESPONSE__INIT;

    if (error) {
        exchange_refuse(&review->exchange, error);
    } else {
        if (*asked->add || *asked->remove)
            log_info("uid %u %s the libraries in %s", review->exchange.account->uid,
                     *asked->add ? "added" : "removed", *asked->add ? asked->add : asked->remove);
        response.body_case = PRETUNE__RESPONSE__BODY_LIBRARIES;
        response.libraries = library_registry_list();
        exchange_respond(&review->exchange, &response);
        message_free(response.libraries);
    }
    quotas_return(review->exchange.account, QUOTA_ADMIN_REQUESTS, 1);
    exchange_end(&review->exchange);
}
