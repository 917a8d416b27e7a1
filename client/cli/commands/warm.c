/* `pretune warm` has the daemon tune the problems of lists, and under --missed those of its
 * backlog. It sends them in batches, and counts the answers as they arrive in any order. */
#include "client/cli/base/output.h"
#include "client/cli/base/progress_bar.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/shard.h"
#include "client/lib/answer.h"
#include "client/lib/call.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

/* A batch of problems for one set of libraries and one GPU model. The files make one part, and the
 * backlog one for each such pair that it names. */
struct part {
    pretune_client *client;
    char *gpu; /* NULL for the files */
    struct problem_list list;
};

struct parts {
    struct part *items;
    size_t count;
};

/* A GPU model and libraries that answers were for. */
struct answered_for {
    Pretune__Environment *environment; /* a copy */
    const pretune_client *client;      /* that got the first such answer */
};

struct warming {
    struct parts parts;
    const struct part *current;
    size_t before; /* the problems of the parts before that one */
    size_t total, bad_count;
    double started_us;
    size_t tuned, cached, queued, failed;
    size_t unmeasured, noisy;
    struct answered_for *targets;
    size_t target_count;
    json_t *results; /* one for each problem; NULL without --json */
};

static size_t count_done(const struct warming *warming)
{
    return warming->tuned + warming->cached + warming->queued + warming->failed;
}

static double elapsed_s(const struct warming *warming)
{
    return (clock_us() - warming->started_us) / 1e6;
}

/* Returns the environment's index in `targets`, or their count if it is not among them. */
static size_t find_target(const struct warming *warming, const Pretune__Environment *environment)
{
    for (size_t i = 0; i < warming->target_count; i++) {
        const Pretune__Environment *known = warming->targets[i].environment;
        if (strcmp(known->gpu, environment->gpu) == 0 &&
            strcmp(known->cudnn_id, environment->cudnn_id) == 0 &&
            strcmp(known->cublaslt_id, environment->cublaslt_id) == 0)
            return i;
    }
    return warming->target_count;
}

static void record_json(struct warming *warming, size_t index, pretune_status status,
                        const pretune_answer *answer)
{
    const struct listed_problem *item = warming->current->list.items[index];
    json_t *result =
        json_pack("{ss so* sI ss}", "problem", item->text, "file", json_string(item->file), "line",
                  (json_int_t)item->line, "status", cli_status_name((Pretune__Status)status));

    if (answer) {
        json_object_update_new(result, output_entry_json(answer_entry(answer)));
        json_object_set_new(result, "cached", json_boolean(answer->cached));
        const Pretune__Environment *environment = answer_entry(answer)->environment;
        if (!*environment->gpu || find_target(warming, environment) == 0)
            json_object_del(result, "environment");
    } else {
        json_object_set_new(result, "error", json_string(pretune_error()));
    }
    json_array_set_new(warming->results, warming->before + index, result);
}

static void count_answer(struct warming *warming, const pretune_answer *answer)
{
    const Pretune__Environment *environment = answer_entry(answer)->environment;

    warming->cached += answer->cached;
    warming->tuned += !answer->cached;
    if (!*environment->gpu)
        return;
    warming->unmeasured += !answer->measured;
    warming->noisy += answer->noisy;
    if (find_target(warming, environment) == warming->target_count)
        APPEND(warming->targets, warming->target_count) =
            (struct answered_for){must(message_copy(&environment->base)), warming->current->client};
}

static void on_result(void *context, size_t index, pretune_status status, pretune_answer *answer)
{
    struct warming *warming = context;
    const struct listed_problem *item = warming->current->list.items[index];

    if (answer) {
        count_answer(warming, answer);
    } else if (status == PRETUNE_PENDING) {
        warming->queued++;
    } else {
        warming->failed++;
        progress_bar_erase();
        fprintf(stderr, "%s:%zu: %s\n", item->file, item->line, pretune_error());
    }
    if (warming->results)
        record_json(warming, index, status, answer);
    pretune_answer_free(answer);
    progress_bar_draw(count_done(warming), warming->total, elapsed_s(warming));
}

static void print_text(const struct warming *warming)
{
    for (size_t i = 0; i < warming->target_count; i++)
        printf(
            "For %s\n",
            output_environment(warming->targets[i].environment, warming->targets[i].client).text);
    printf("%zu problem%s in %.2f s: %zu new, %zu from the cache", warming->total,
           warming->total == 1 ? "" : "s", elapsed_s(warming), warming->tuned, warming->cached);
    if (warming->queued)
        printf(", %zu queued", warming->queued);
    if (warming->failed)
        printf(", %zu failed", warming->failed);
    if (warming->bad_count)
        printf("; %zu more could not be read", warming->bad_count);
    putchar('\n');
    if (warming->unmeasured)
        printf("%zu of the answers are unmeasured: the library's own first choice, never run\n",
               warming->unmeasured);
    if (warming->noisy)
        printf("%zu of the answers are noisy: other work was on the GPU, and they will be measured "
               "again when it is vacant\n",
               warming->noisy);
}

static void print_json(const struct warming *w)
{
    const Pretune__Environment *first = w->target_count ? w->targets[0].environment : NULL;

    output_json(json_pack("{sI sI sI sI sI sI sI sI sf so sO}", "problems", (json_int_t)w->total,
                          "tuned", (json_int_t)w->tuned, "cached", (json_int_t)w->cached, "queued",
                          (json_int_t)w->queued, "failed", (json_int_t)w->failed, "bad_lines",
                          (json_int_t)w->bad_count, "unmeasured", (json_int_t)w->unmeasured,
                          "noisy", (json_int_t)w->noisy, "seconds", elapsed_s(w), "environment",
                          output_environment_json(first), "results", w->results));
}

static bool warm_part(struct warming *warming, const struct options *options, struct error *error)
{
    const struct problem_list *list = &warming->current->list;
    const char **problems = NEW_ARRAY(const char *, list->count);
    struct call call;

    for (size_t i = 0; i < list->count; i++) {
        problems[i] = list->items[i]->text;
        json_array_append_new(warming->results, json_null());
    }
    bool ok = call_set_up(&call, warming->current->client, &options->request, error);
    call.query.extends_outdated = options->missed;
    if (warming->current->gpu)
        call.query.preferred_gpu = warming->current->gpu;
    ok = ok && call_ask(&call, problems, list->count, on_result, warming, error);
    warming->before += list->count;
    free(problems);
    return ok;
}

static int warm(struct warming *warming, const struct options *options)
{
    struct error error;
    bool ok = true;

    for (size_t i = 0; i < warming->parts.count; i++) {
        warming->total += warming->parts.items[i].list.count;
        warming->bad_count += warming->parts.items[i].list.bad_count;
    }
    progress_bar_draw(0, warming->total, 0);
    for (size_t i = 0; ok && i < warming->parts.count; i++) {
        warming->current = &warming->parts.items[i];
        ok = warm_part(warming, options, &error);
    }
    progress_bar_erase();
    if (!ok) {
        if (count_done(warming) > 0)
            error_set(&error, error.status, "%s, after %zu of %zu problems; run it again to go on",
                      error.message, count_done(warming), warming->total);
        return cli_fail(options, &error);
    }
    if (options->json)
        print_json(warming);
    else
        print_text(warming);
    return warming->bad_count ? EXIT_USAGE : warming->failed ? EXIT_FAILED : EXIT_DONE;
}

static bool read_files(const struct options *options, struct parts *parts, struct error *error)
{
    struct part part = {.client = cli_open(options, error)};

    if (!part.client)
        return false;
    bool ok = shard_read_lists(&part.list, options, error);
    APPEND(parts->items, parts->count) = part;
    return ok;
}

/* Returns the part, from index `first` on, that the miss belongs to, and adds it if there is none.
 * The libraries' ids and paths are taken as the daemon gives them, since the files may not be
 * visible from here. */
static struct part *part_for(const struct options *options, struct parts *parts, size_t first,
                             const Pretune__Missed *missed)
{
    const Pretune__LibrarySet *named = missed->libraries;

    for (size_t i = first; i < parts->count; i++) {
        const struct library_set *set = &parts->items[i].client->libraries;
        if (strcmp(set->cudnn_id, named->cudnn_id) == 0 &&
            strcmp(set->cublaslt_id, named->cublaslt_id) == 0 &&
            strcmp(parts->items[i].gpu, missed->gpu) == 0)
            return &parts->items[i];
    }
    pretune_client *client = cli_open_socket(options->socket_path, 0);
    struct library_set *set = &client->libraries;
    client->names_libraries = true;
    snprintf(set->cudnn_id, sizeof set->cudnn_id, "%s", named->cudnn_id);
    snprintf(set->cublaslt_id, sizeof set->cublaslt_id, "%s", named->cublaslt_id);
    snprintf(set->cudnn_path, sizeof set->cudnn_path, "%s", named->cudnn_path);
    snprintf(set->cublaslt_path, sizeof set->cublaslt_path, "%s", named->cublaslt_path);
    APPEND(parts->items, parts->count) =
        (struct part){.client = client, .gpu = must_strdup(missed->gpu)};
    return &parts->items[parts->count - 1];
}

/* Reads the daemon's backlog, and appends its parts. */
static bool read_missed(const struct options *options, struct parts *parts, struct error *error)
{
    Pretune__MissedRequest body = PRETUNE__MISSED_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    size_t first = parts->count;
    size_t number = 0;

    request.body_case = PRETUNE__REQUEST__BODY_MISSED;
    request.missed = &body;
    body.with_exhaustive = options->request.effort == PRETUNE_EFFORT_EXHAUSTIVE;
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
                problem_list_add(&part_for(options, parts, first, missed)->list, "<missed>",
                                 ++number, missed->problem);
        }
        message_free(response);
    }
    return true;
}

int command_warm(const struct options *options)
{
    struct warming warming = {.started_us = clock_us(),
                              .results = options->json ? json_array() : NULL};
    struct error error = {STATUS_INVALID,
                          "--shard splits lists, and what is missed is each node's own"};
    bool ok = !(options->shard && options->missed) &&
              (options->argument_count == 0 || read_files(options, &warming.parts, &error)) &&
              (!options->missed || read_missed(options, &warming.parts, &error));
    int code = ok ? warm(&warming, options) : cli_fail(options, &error);

    json_decref(warming.results);
    for (size_t i = 0; i < warming.target_count; i++)
        message_free(warming.targets[i].environment);
    free(warming.targets);
    for (size_t i = 0; i < warming.parts.count; i++) {
        problem_list_free(&warming.parts.items[i].list);
        pretune_client_close(warming.parts.items[i].client);
        free(warming.parts.items[i].gpu);
    }
    free(warming.parts.items);
    return code;
}
