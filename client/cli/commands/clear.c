/* `pretune clear` has the daemon remove entries, and prints how many entries and bans have gone. */
#include <inttypes.h>

#include "client/cli/base/output.h"
#include "client/cli/commands/commands.h"
#include "proto/wire/message.h"

int command_clear(const struct options *options)
{
    Pretune__ClearRequest body = PRETUNE__CLEAR_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    struct error error;

    body.type = (char *)options->type;
    body.bans = options->bans;
    body.pins = options->pins;
    request.body_case = PRETUNE__REQUEST__BODY_CLEAR;
    request.clear = &body;
    Pretune__Response *response =
        cli_call(options, &request, PRETUNE__RESPONSE__BODY_CLEARED, &error);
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
