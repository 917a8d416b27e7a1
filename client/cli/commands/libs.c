/* `pretune libs` lists the sets of cuDNN and cuBLASLt that the daemon tunes with for any user,
 * after adding or removing a folder if the arguments ask for that. */
#include <stdlib.h>
#include <string.h>

#include "client/cli/base/output.h"
#include "client/cli/commands/commands.h"
#include "proto/base/paths.h"
#include "proto/wire/message.h"

static void print_json(const Pretune__LibraryListing *listing)
{
    static const Pretune__LibrarySet none = PRETUNE__LIBRARY_SET__INIT;
    json_t *items = json_array();

    for (size_t i = 0; i < listing->n_items; i++) {
        const Pretune__ListedLibraries *item = listing->items[i];
        const Pretune__LibrarySet *set = item->set ? item->set : &none;
        json_array_append_new(
            items, json_pack("{ss so so so so so so}", "origin", item->origin, "folder",
                             output_path(item->folder), "cudnn_id", output_path(set->cudnn_id),
                             "cudnn_path", output_path(set->cudnn_path), "cublaslt_id",
                             output_path(set->cublaslt_id), "cublaslt_path",
                             output_path(set->cublaslt_path), "flaw", output_path(item->flaw)));
    }
    output_json(json_pack("{so}", "libraries", items));
}

static void print_text(const Pretune__LibraryListing *listing)
{
    for (size_t i = 0; i < listing->n_items; i++) {
        const Pretune__ListedLibraries *item = listing->items[i];
        const Pretune__LibrarySet *set = item->set;
        printf("%s%s%s\n", item->origin, *item->folder ? " " : "", item->folder);
        if (set)
            printf("  cuDNN     %.8s  %s\n  cuBLASLt  %.8s  %s\n", set->cudnn_id, set->cudnn_path,
                   set->cublaslt_id, set->cublaslt_path);
        else
            printf("  of no use: %s\n", item->flaw);
    }
    if (listing->n_items == 0)
        puts("The daemon has no libraries; pretune libs add DIR gives it some");
}

/* Reads "add DIR" or "remove DIR" into `asked`, which then points to `folder`. A folder that no
 * longer exists can still be removed. */
static bool read_change(const struct options *options, Pretune__LibrariesRequest *asked,
                        char *folder, struct error *error)
{
    const char *verb = options->argument_count > 0 ? options->arguments[0] : "list";
    bool adds = strcmp(verb, "add") == 0;

    if (strcmp(verb, "list") == 0 && options->argument_count < 2)
        return true;
    if (options->argument_count != 2 || !*options->arguments[1] ||
        (!adds && strcmp(verb, "remove") != 0))
        return fail(error, STATUS_INVALID,
                    "libs takes add DIR, remove DIR, or nothing to list them");
    if (!realpath(options->arguments[1], folder) &&
        (adds || !path_absolute(folder, options->arguments[1])))
        return fail(error, STATUS_INVALID, "cannot use %s: %m", options->arguments[1]);
    *(adds ? &asked->add : &asked->remove) = folder;
    return true;
}

int command_libs(const struct options *options)
{
    Pretune__LibrariesRequest body = PRETUNE__LIBRARIES_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    char folder[PATH_MAX];
    struct error error;

    request.body_case = PRETUNE__REQUEST__BODY_LIBRARIES;
    request.libraries = &body;
    Pretune__Response *response =
        read_change(options, &body, folder, &error)
            ? cli_call(options, &request, PRETUNE__RESPONSE__BODY_LIBRARIES, &error)
            : NULL;
    if (!response)
        return cli_fail(options, &error);
    (options->json ? print_json : print_text)(response->libraries);
    message_free(response);
    return EXIT_DONE;
}
