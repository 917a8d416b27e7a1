#include "client/cli/base/bundle_transfer.h"

#include <inttypes.h>

#include "proto/base/clock.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/result/filter.h"
#include "proto/wire/message.h"

#define PIECE_BYTES MIB
#define TIMEOUT_MS (60 * INT64_C(60000)) /* a request may wait for another import to be merged */

bool bundle_transfer_find(const char *argument, struct bundle_paths *paths, struct error *error)
{
    size_t before = paths->count;

    if (strcmp(argument, "-") == 0)
        APPEND(paths->items, paths->count) = must_strdup(argument);
    else if (!bundle_find(argument, paths, error))
        return false;
    return paths->count > before ||
           fail(error, STATUS_INVALID, "%.400s holds no *" BUNDLE_SUFFIX, argument);
}

static Pretune__Response *send_piece(pretune_client *client, Pretune__ImportRequest *piece,
                                     struct error *error)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;

    request.body_case = PRETUNE__REQUEST__BODY_IMPORT_PIECE;
    request.import_piece = piece;
    return client_call_until(client, &request, clock_ms() + TIMEOUT_MS,
                             PRETUNE__RESPONSE__BODY_IMPORTED, error);
}

/* `upload` is the daemon's number for this import. It is 0 until the first piece has been sent. */
static bool send_file(pretune_client *client, const char *path, uint64_t *upload,
                      struct error *error)
{
    bool is_stdin = strcmp(path, "-") == 0;
    FILE *file = is_stdin ? stdin : fopen(path, "re");
    Pretune__ImportRequest piece = PRETUNE__IMPORT_REQUEST__INIT;
    bool ok = file || fail(error, STATUS_INVALID, "cannot read %.400s: %m", path);

    piece.data.data = NEW_ARRAY(uint8_t, PIECE_BYTES);
    for (piece.name = is_stdin ? "<stdin>" : (char *)path; ok && !feof(file); piece.name = "") {
        piece.upload = *upload;
        piece.data.len = fread(piece.data.data, 1, PIECE_BYTES, file);
        ok = ferror(file) ? fail(error, STATUS_INVALID, "cannot read %.400s: %m", path)
                          : !*piece.name || bundle_check_start(piece.data.data, piece.data.len,
                                                               piece.name, error);
        Pretune__Response *response = ok ? send_piece(client, &piece, error) : NULL;
        ok = response;
        *upload = ok ? response->imported->upload : 0;
        message_free(response);
    }
    free(piece.data.data);
    if (file && !is_stdin)
        fclose(file);
    return ok;
}

/* Sends the files, and then `last`, which tells the daemon what to do with them. */
static Pretune__Response *send_files(pretune_client *client, const struct bundle_paths *paths,
                                     Pretune__ImportRequest *last, struct error *error)
{
    for (size_t i = 0; i < paths->count; i++)
        if (!send_file(client, paths->items[i], &last->upload, error))
            return NULL;
    last->last = true;
    return send_piece(client, last, error);
}

static void name_skipped(const Pretune__Imported *imported)
{
    for (size_t i = 0; i < imported->n_flaws; i++)
        fprintf(stderr, "pretune: warning: %s\n", imported->flaws[i]);
    if (imported->unusable > imported->n_flaws)
        fprintf(stderr, "pretune: warning: %" PRIu64 " more records are skipped\n",
                imported->unusable - imported->n_flaws);
}

Pretune__Response *bundle_transfer_import(pretune_client *client, const struct bundle_paths *paths,
                                          const Pretune__Filter *filter, bool dry_run,
                                          struct error *error)
{
    Pretune__ImportRequest last = PRETUNE__IMPORT_REQUEST__INIT;

    last.filter = (Pretune__Filter *)filter;
    last.dry_run = dry_run;
    Pretune__Response *response = send_files(client, paths, &last, error);
    if (response)
        name_skipped(response->imported);
    return response;
}

Pretune__Response *bundle_transfer_compare(pretune_client *client, const struct bundle_paths *paths,
                                           struct error *error)
{
    Pretune__ImportRequest last = PRETUNE__IMPORT_REQUEST__INIT;

    last.compare = last.dry_run = true;
    Pretune__Response *response = send_files(client, paths, &last, error);
    if (!response || response->imported->comparison)
        return response;
    message_free(response);
    error_set(error, STATUS_BAD_VERSION, "the daemon is too old to compare bundles; restart it");
    return NULL;
}

static void write_page(struct bundle_writer *writer, const Pretune__ExportPage *page,
                       struct bundle_transfer *transfer)
{
    for (size_t i = 0; i < page->n_records; i++) {
        uint64_t fingerprint = bundle_fingerprint(page->records[i]);
        if (transfer->known_count > 0 &&
            bsearch(&fingerprint, transfer->known, transfer->known_count, sizeof fingerprint,
                    filter_compare_hashes))
            continue;
        bundle_add(writer, page->records[i]);
        transfer->records++;
    }
    for (size_t i = 0; i < page->n_left_out; i++)
        fprintf(stderr, "pretune: warning: an invalid result is left out: %s\n", page->left_out[i]);
    if (!page->contents)
        return;
    transfer->contents.entries += page->contents->entries;
    transfer->contents.plans += page->contents->plans;
    transfer->contents.bans += page->contents->bans;
    transfer->contents.kernel_caches += page->contents->kernel_caches;
}

bool bundle_transfer_export(pretune_client *client, FILE *stream, const char *name,
                            struct bundle_transfer *transfer, struct error *error)
{
    Pretune__ExportRequest body = PRETUNE__EXPORT_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    struct bundle_writer writer = bundle_begin(stream);
    Pretune__Response *response = NULL;

    body.filter = (Pretune__Filter *)transfer->filter;
    request.body_case = PRETUNE__REQUEST__BODY_EXPORT_PAGE;
    request.export_page = &body;
    do {
        Pretune__Response *before = response;
        response = client_call_until(client, &request, clock_ms() + TIMEOUT_MS,
                                     PRETUNE__RESPONSE__BODY_EXPORT_PAGE, error);
        message_free(before);
        if (!response) {
            bundle_abandon(&writer);
            return false;
        }
        write_page(&writer, response->export_page, transfer);
        body.after = response->export_page->next;
    } while (body.after.len > 0 && !ferror(stream));
    message_free(response);
    transfer->checksum = bundle_end(&writer);
    return (fflush(stream) == 0 && !ferror(stream)) ||
           fail(error, STATUS_FAILED, "cannot write %.400s: %m", name);
}
