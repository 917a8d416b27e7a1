/* `pretune export` writes the daemon's results to a bundle, and `pretune import` merges bundles
 * into them. This file checks the arguments and prints the counts; bundle_transfer.c moves the
 * data. */
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/base/atomic_file.h"
#include "client/cli/base/bundle_transfer.h"
#include "client/cli/base/filter_options.h"
#include "client/cli/base/output.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/import_match.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/wire/message.h"

static json_t *contents_json(const Pretune__Contents *c)
{
    return json_pack("{sI sI sI sI}", "entries", (json_int_t)c->entries, "plans",
                     (json_int_t)c->plans, "bans", (json_int_t)c->bans, "kernel_caches",
                     (json_int_t)c->kernel_caches);
}

static struct long_text contents_text(const Pretune__Contents *c)
{
    struct long_text line;
    struct text text = text_on(line.text, sizeof line.text);

    text_add_count(&text, c->entries, "entry, ", "entries, ");
    text_add_count(&text, c->plans, "plan, ", "plans, ");
    text_add_count(&text, c->bans, "ban and ", "bans and ");
    text_add_count(&text, c->kernel_caches, "kernel cache", "kernel caches");
    return line;
}

/* An export overwrites only a bundle or an empty file, so that a slip on the command line destroys
 * nothing else. */
static bool may_replace(const char *path, struct error *error)
{
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    char start[16];
    size_t bytes = file ? fread(start, 1, sizeof start, file) : 0;

    if (file)
        fclose(file);
    return bytes == 0 || bundle_check_start(start, bytes, path, error) ||
           fail(error, STATUS_INVALID, "%.400s is there and is not a bundle, so it stays", path);
}

struct export_target {
    pretune_client *client;
    const char *name;
    struct bundle_transfer *transfer;
};

static bool write_bundle(void *context, FILE *stream, struct error *error)
{
    const struct export_target *target = context;

    return bundle_transfer_export(target->client, stream, target->name, target->transfer, error);
}

static bool export_as_asked(const struct options *options, pretune_client *client,
                            const Pretune__Filter *filter, struct error *error)
{
    const char *path = options->arguments[0];
    bool is_stdout = strcmp(path, "-") == 0;
    struct bundle_transfer transfer = {.filter = filter};

    if (options->argument_count > 1)
        return fail(error, STATUS_INVALID, "export writes one file; --list names a list");
    if (is_stdout && (options->json || isatty(STDOUT_FILENO)))
        return fail(error, STATUS_INVALID, "a bundle goes neither to a terminal nor with --json");
    if (!(is_stdout || may_replace(path, error)) ||
        !atomic_file_write(
            path, write_bundle,
            &(struct export_target){client, is_stdout ? "the output" : path, &transfer}, error))
        return false;
    if (transfer.records == 0)
        fputs("pretune: warning: the cache has nothing of the kind, so the bundle is empty\n",
              stderr);
    if (options->json)
        output_json(contents_json(&transfer.contents));
    else
        fprintf(is_stdout ? stderr : stdout, "Exported %s\n",
                contents_text(&transfer.contents).text);
    return true;
}

static void print_import(const struct options *options, const Pretune__Imported *imported)
{
    static const Pretune__Contents nothing = PRETUNE__CONTENTS__INIT;
    const Pretune__Contents *added = imported->added ? imported->added : &nothing;

    if (options->json) {
        json_t *object = contents_json(added);
        json_object_update_new(
            object, json_pack("{sI sI sI sb}", "replaced", (json_int_t)imported->replaced, "kept",
                              (json_int_t)imported->kept, "skipped", (json_int_t)imported->skipped,
                              "dry_run", options->dry_run));
        json_object_update_new(object,
                               json_pack("{sI sI sI}", "unusable", (json_int_t)imported->unusable,
                                         "lifted_pins", (json_int_t)imported->lifted_pins,
                                         "lifted_bans", (json_int_t)imported->lifted_bans));
        output_json(object);
        return;
    }
    printf("%s %s\n", options->dry_run ? "Would add" : "Added", contents_text(added).text);
    if (imported->replaced || imported->kept)
        printf("Of the entries that the cache had, %" PRIu64 " %s replaced and %" PRIu64 " kept\n",
               imported->replaced, options->dry_run ? "would be" : "were", imported->kept);
    if (imported->lifted_pins || imported->lifted_bans)
        printf("Of its pins and bans, %" PRIu64 " and %" PRIu64 " %s lifted\n",
               imported->lifted_pins, imported->lifted_bans,
               options->dry_run ? "would be" : "were");
    if (imported->skipped)
        printf("The filter left out %" PRIu64 "\n", imported->skipped);
}

static bool find_bundles(const struct options *options, struct bundle_paths *paths,
                         struct error *error)
{
    for (int i = 0; i < options->argument_count; i++)
        if (!bundle_transfer_find(options->arguments[i], paths, error))
            return false;
    return true;
}

static bool import_as_asked(const struct options *options, pretune_client *client,
                            const Pretune__Filter *filter, struct error *error)
{
    struct bundle_paths paths = {0};
    Pretune__Response *response =
        find_bundles(options, &paths, error)
            ? bundle_transfer_import(client, &paths, filter, options->dry_run, error)
            : NULL;

    bundle_paths_free(&paths);
    if (!response)
        return false;
    print_import(options, response->imported);
    import_match_warn(client, response->imported);
    message_free(response);
    return true;
}

/* Opens a client, reads the filter from the options, and calls `act`. Returns the exit code. */
static int with_filter(const struct options *options,
                       bool (*act)(const struct options *options, pretune_client *client,
                                   const Pretune__Filter *filter, struct error *error))
{
    struct filter_options narrowing = {0};
    struct error error;
    pretune_client *client = cli_open(options, &error);
    bool ok = client && filter_options_resolve(&narrowing, options, &error) &&
              act(options, client, &narrowing.filter, &error);

    filter_options_free(&narrowing);
    pretune_client_close(client);
    return ok ? EXIT_DONE : cli_fail(options, &error);
}

int command_export(const struct options *options)
{
    return with_filter(options, export_as_asked);
}

int command_import(const struct options *options)
{
    return with_filter(options, import_as_asked);
}
