/* `pretune clear` has the daemon remove the entries that `pretune list` would show for the same
 * filters, and prints how many entries and bans have gone. */
#include <inttypes.h>

#include "client/cli/base/entry_filter.h"
#include "client/cli/base/filter_options.h"
#include "client/cli/base/output.h"
#include "client/cli/commands/commands.h"
#include "proto/base/clock.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/result/filter.h"
#include "proto/wire/message.h"

#define TIMEOUT_MS 600000

static void add_id(void *context, Pretune__ListedEntry *listed)
{
    Pretune__ClearRequest *body = context;

    APPEND(body->ids, body->n_ids) = (uint64_t)listed->id;
}

/* The daemon applies a Filter, but the options that look into an entry are applied here. Entries
 * are listed in the order of their ids. */
static bool select_entries(const struct options *options, Pretune__Filter *filter,
                           Pretune__ClearRequest *body, struct error *error)
{
    body->has_ids = options->match || options->only || options->made_since || options->limit;
    if (!body->has_ids) {
        body->filter = filter_narrows_environments(filter) || filter->has_problems ? filter : NULL;
        return true;
    }
    return entry_filter_each(options, filter, options->limit, add_id, body, error) &&
           (body->n_ids <= MAX_FILTER_PROBLEMS ||
            fail(error, STATUS_INVALID, "clear selects at most %d entries at once; give --limit",
                 MAX_FILTER_PROBLEMS));
}

static Pretune__Response *send_request(const struct options *options, Pretune__ClearRequest *body,
                                       struct error *error)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    pretune_client *client = cli_open_socket(options->socket_path, 0);

    if (body->filter || body->has_ids) {
        request.body_case = PRETUNE__REQUEST__BODY_CLEAR_SELECTED;
        request.clear_selected = body;
    } else {
        request.body_case = PRETUNE__REQUEST__BODY_CLEAR;
        request.clear = body;
    }
    Pretune__Response *response = client_call_until(client, &request, clock_ms() + TIMEOUT_MS,
                                                    PRETUNE__RESPONSE__BODY_CLEARED, error);
    pretune_client_close(client);
    return response;
}

int command_clear(const struct options *options)
{
    Pretune__ClearRequest body = PRETUNE__CLEAR_REQUEST__INIT;
    struct filter_options narrowing = {0};
    struct error error;

    body.type = (char *)options->type;
    body.bans = options->bans;
    body.pins = options->pins;
    Pretune__Response *response = filter_options_resolve(&narrowing, options, &error) &&
                                          select_entries(options, &narrowing.filter, &body, &error)
                                      ? send_request(options, &body, &error)
                                      : NULL;
    filter_options_free(&narrowing);
    free(body.ids);
    if (!response)
        return cli_fail(options, &error);

    const Pretune__Cleared *cleared = response->cleared;
    if (options->json)
        output_json(json_pack("{sI sI}", "entries", (json_int_t)cleared->entries, "bans",
                              (json_int_t)cleared->bans));
    else
        printf("Removed %" PRIu64 " entries and %" PRIu64 " bans\n", cleared->entries,
               cleared->bans);
    message_free(response);
    return EXIT_DONE;
}
