#include "client/cli/commands/missed.h"

#include "proto/base/memory.h"
#include "proto/wire/message.h"

/* The daemon's word is taken for the files, which may not be visible from here. */
static struct part *part_for(const struct options *options, struct parts *parts, size_t first,
                             const Pretune__LibrarySet *named)
{
    pretune_client_options settings = PRETUNE_CLIENT_OPTIONS_INIT;
    pretune_client *client;

    for (size_t i = first; i < parts->count; i++) {
        const struct library_set *set = &parts->items[i].client->libraries;
        if (strcmp(set->cudnn_id, named->cudnn_id) == 0 &&
            strcmp(set->cublaslt_id, named->cublaslt_id) == 0)
            return &parts->items[i];
    }
    settings.socket_path = options->socket_path;
    pretune_client_open(&settings, &client);
    struct library_set *set = &((pretune_client *)must(client))->libraries;
    client->names_libraries = true;
    snprintf(set->cudnn_id, sizeof set->cudnn_id, "%s", named->cudnn_id);
    snprintf(set->cublaslt_id, sizeof set->cublaslt_id, "%s", named->cublaslt_id);
    snprintf(set->cudnn_path, sizeof set->cudnn_path, "%s", named->cudnn_path);
    snprintf(set->cublaslt_path, sizeof set->cublaslt_path, "%s", named->cublaslt_path);
    APPEND(parts->items, parts->count) = (struct part){.client = client};
    return &parts->items[parts->count - 1];
}

bool missed_read(const struct options *options, struct parts *parts, struct error *error)
{
    Pretune__MissedRequest body = PRETUNE__MISSED_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    size_t first = parts->count;
    size_t number = 0;

    request.body_case = PRETUNE__REQUEST__BODY_MISSED;
    request.missed = &body;
    for (size_t on_page = 1; on_page > 0;) {
        Pretune__Response *response =
            cli_call(options, &request, PRETUNE__RESPONSE__BODY_MISSED, error);
        if (!response)
            return false;
        on_page = response->missed->n_problems;
        for (size_t i = 0; i < on_page; i++) {
            const Pretune__Missed *missed = response->missed->problems[i];
            body.after_id = missed->id;
            if (missed->libraries)
                lists_add(&part_for(options, parts, first, missed->libraries)->list, "<missed>",
                          ++number, missed->problem);
        }
        message_free(response);
    }
    return true;
}
