#include "client/cli/base/bundle_transfer.h"

#include <inttypes.h>

#include "proto/base/clock.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/result/filter.h"
#include "proto/wire/message.h"

#define PIECE_BYTES MIB
#define PATIENCE_MS (60 * INT64_C(60000)) /* a request may wait for another import to be merged */

static Pretune__Response *call(pretune_client *client, Pretune__Request *request,
                               Pretune__Response__BodyCase expected, struct error *error)
{
    return client_call_until(client, request, clock_ms() + PATIENCE_MS, expected, error);
}

static Pretune__Response *send_piece(pretune_client *client, Pretune__ImportRequest *piece,
                                     struct error *error)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;

    request.body_case = PRETUNE__REQUEST__BODY_IMPORT_PIECE;
    request.import_piece = piece;
    return call(client, &request, PRETUNE__RESPONSE__BODY_IMPORTED, error);
}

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

Pretune__Response *transfer_import(pretune_client *client, const struct bundle_paths *paths,
                                   const Pretune__Filter *filter, bool dry_run, struct error *error)
{
    Pretune__ImportRequest last = PRETUNE__IMPORT_REQUEST__INIT;

    last.filter = (Pretune__Filter *)filter;
    last.dry_run = dry_run;
    Pretune__Response *response = send_files(client, paths, &last, error);
    if (response)
        name_skipped(response->imported);
    return response;
}

Pretune__Response *transfer_compare(pretune_client *client, const struct bundle_paths *paths,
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
                       struct exporting *exporting)
{
    for (size_t i = 0; i < page->n_records; i++) {
        uint64_t fingerprint = bundle_fingerprint(page->records[i]);
        if (exporting->known_count > 0 &&
            bsearch(&fingerprint, exporting->known, exporting->known_count, sizeof fingerprint,
                    filter_compare_hashes))
            continue;
        bundle_add(writer, page->records[i]);
        exporting->records++;
    }
    for (size_t i = 0; i < page->n_left_out; i++)
        fprintf(stderr, "pretune: warning: an invalid result is left out: %s\n", page->left_out[i]);
    if (!page->contents)
        return;
    exporting->contents.entries += page->contents->entries;
    exporting->contents.plans += page->contents->plans;
    exporting->contents.bans += page->contents->bans;
    exporting->contents.kernel_caches += page->contents->kernel_caches;
}

bool transfer_export(pretune_client *client, FILE *stream, const char *name,
                     struct exporting *exporting, struct error *error)
{
    Pretune__ExportRequest body = PRETUNE__EXPORT_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    struct bundle_writer writer = bundle_begin(stream);
    Pretune__Response *response = NULL;

    body.filter = (Pretune__Filter *)exporting->filter;
    request.body_case = PRETUNE__REQUEST__BODY_EXPORT_PAGE;
    request.export_page = &body;
    do {
        Pretune__Response *before = response;
        response = call(client, &request, PRETUNE__RESPONSE__BODY_EXPORT_PAGE, error);
        message_free(before);
        if (!response) {
            bundle_abandon(&writer);
            return false;
        }
        write_page(&writer, response->export_page, exporting);
        body.after = response->export_page->next;
    } while (body.after.len > 0 && !ferror(stream));
    message_free(response);
    exporting->checksum = bundle_end(&writer);
    return (fflush(stream) == 0 && !ferror(stream)) ||
           fail(error, STATUS_FAILED, "cannot write %.400s: %m", name);
}
