/* This file receives the bundles of an import, which come in pieces, one to a request. A database
 * thread appends each piece to a file beside the database, and the client then gets a response and
 * sends the next. After the last piece, daemon/cache/import.h takes over.
 *
 * The file is unlinked at once, so nothing is left of an upload that breaks off. An upload belongs
 * to one connection, and ends if that closes before the last piece. */
#include "daemon/serve/requests/handlers.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/cache/import.h"
#include "daemon/settings/settings.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/base/text.h"
#include "proto/wire/message.h"

#define MAX_UPLOADS 256

struct upload {
    struct import import;
    struct db_task spooling;
    struct exchange exchange; /* with the piece at hand, and between pieces with none */
    uint64_t id;
    uint64_t bytes;
    struct error failure;
};

static size_t upload_count;

static void spool(struct db_task *task, struct db *db);
static void on_spooled(struct db_task *task, const struct error *error);
static void on_imported(struct import *import, const struct error *error);

static void respond(const struct upload *upload, Pretune__Imported *imported)
{
    Pretune__Response response = PRETUNE__RESPONSE__INIT;

    imported->upload = upload->id;
    response.body_case = PRETUNE__RESPONSE__BODY_IMPORTED;
    response.imported = imported;
    exchange_respond(&upload->exchange, &response);
}

static void end(struct upload *upload, const struct error *error)
{
    struct import *import = &upload->import;

    if (error)
        exchange_refuse(&upload->exchange, error);
    exchange_end(&upload->exchange);
    if (import->spool)
        fclose(import->spool);
    for (size_t i = 0; i < import->source_count; i++)
        free(import->sources[i].name);
    free(import->sources);
    import_free(import);
    upload_count--;
    free(upload);
}

static void on_abandoned(struct exchange *exchange)
{
    if (!exchange->request)
        end(CONTAINER_OF(exchange, struct upload, exchange), NULL);
}

static struct upload *begin(struct connection *connection, Pretune__Request *request)
{
    static uint64_t last_id;
    struct upload *upload = NEW(struct upload);

    upload->id = ++last_id;
    exchange_begin(&upload->exchange, connection, request);
    upload->exchange.on_abandoned = on_abandoned;
    upload_count++;
    return upload;
}

/* An upload has no request between two of its pieces. */
static struct upload *resume(const struct connection *connection, Pretune__Request *request)
{
    for (struct exchange *each = connection->exchanges; each; each = each->next) {
        if (each->on_abandoned == on_abandoned && !each->request &&
            CONTAINER_OF(each, struct upload, exchange)->id == request->import_piece->upload) {
            each->request = request;
            return CONTAINER_OF(each, struct upload, exchange);
        }
    }
    return NULL;
}

static bool add_piece(struct upload *upload, const Pretune__ImportRequest *piece,
                      struct error *error)
{
    struct import *import = &upload->import;

    if (!exchange_may_change(&upload->exchange, "importing", error))
        return false;
    if (upload_count > MAX_UPLOADS && !piece->upload)
        return fail(error, STATUS_SHORTAGE, "the daemon has its limit of %d imports in progress",
                    MAX_UPLOADS);
    if (*piece->name)
        APPEND(import->sources, import->source_count) =
            (struct import_source){must(strndup(piece->name, PATH_MAX)), 0};
    if (import->source_count == 0)
        return fail(error, STATUS_INVALID, "an import's first piece must name its bundle");
    import->sources[import->source_count - 1].bytes += piece->data.len;
    upload->bytes += piece->data.len;
    return (upload->bytes <= MAX_IMPORT_BYTES && import->source_count <= MAX_IMPORT_BUNDLES) ||
           fail(error, STATUS_INVALID, "one import takes at most %d bundles and %s",
                MAX_IMPORT_BUNDLES, text_size(MAX_IMPORT_BYTES).text);
}

void upload_take(struct connection *connection, Pretune__Request *request)
{
    struct upload *upload =
        request->import_piece->upload ? resume(connection, request) : begin(connection, request);
    struct error error = {STATUS_FAILED, "the import was broken off, and nothing was imported"};

    if (!upload) {
        exchange_refuse(&(struct exchange){connection, .request = request}, &error);
        message_free(request);
    } else if (!add_piece(upload, request->import_piece, &error)) {
        end(upload, &error);
    } else {
        upload->spooling = (struct db_task){spool, on_spooled, .only_reads = true};
        db_tasks_submit(&upload->spooling);
    }
}

static FILE *open_spool(void)
{
    char path[PATH_MAX];
    int fd =
        path_format(path, "%s.import-XXXXXX", settings.db_path) ? mkostemp(path, O_CLOEXEC) : -1;

    return fd >= 0 && unlink(path) == 0 ? fdopen(fd, "w+") : NULL;
}

static void spool(struct db_task *task, struct db *db)
{
    struct upload *upload = CONTAINER_OF(task, struct upload, spooling);
    ProtobufCBinaryData data = upload->exchange.request->import_piece->data;
    FILE **file = &upload->import.spool;

    (void)db;
    if (!(*file || (*file = open_spool())) ||
        (data.len > 0 && fwrite(data.data, data.len, 1, *file) != 1) || fflush(*file) != 0)
        error_set(&upload->failure, STATUS_FAILED,
                  "the daemon cannot hold the bundle beside its database: %m");
}

static void on_spooled(struct db_task *task, const struct error *error)
{
    struct upload *upload = CONTAINER_OF(task, struct upload, spooling);
    const Pretune__ImportRequest *piece = upload->exchange.request->import_piece;

    if (error || upload->failure.status != STATUS_OK || !upload->exchange.connection) {
        end(upload, error ? error : &upload->failure);
    } else if (piece->last) {
        upload->import.filter = piece->filter;
        upload->import.dry_run = piece->dry_run || piece->compare;
        upload->import.compares = piece->compare;
        upload->import.done = on_imported;
        import_begin(&upload->import);
    } else {
        respond(upload, &(Pretune__Imported)PRETUNE__IMPORTED__INIT);
        message_free(upload->exchange.request);
        upload->exchange.request = NULL;
    }
}

static void on_imported(struct import *import, const struct error *error)
{
    struct upload *upload = CONTAINER_OF(import, struct upload, import);

    if (!error)
        respond(upload, &import->imported);
    if (!error && !import->dry_run)
        log_info("uid %u imported %" PRIu64 " new entries, and replaced %" PRIu64,
                 upload->exchange.account->uid, import->added.entries, import->imported.replaced);
    end(upload, error);
}
