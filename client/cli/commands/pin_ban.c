/* `pretune unpin`, `ban` and `unban` change which candidates the daemon may serve for a problem,
 * and print whether anything changed. `pretune pin` prints an answer, and so is in tune.c. */
#include "client/cli/base/output.h"
#include "client/cli/commands/commands.h"

/* Prints `done` if there was a change, and `nothing` if there was none. Returns `status`. */
static pretune_status report(const struct options *options, pretune_status status, size_t count,
                             const char *done, const char *nothing)
{
    if (status == PRETUNE_OK && options->json)
        output_json(json_pack("{ss sI}", "status", "ok", "changed", (json_int_t)count));
    else if (status == PRETUNE_OK)
        puts(count ? done : nothing);
    return status;
}

static pretune_status unpin(const struct options *options, pretune_client *client,
                            const char *problem)
{
    size_t count;
    pretune_status status = pretune_unpin(client, problem, &options->request, &count);

    return report(options, status, count, "Removed the pin", "Nothing is pinned for that problem");
}

static pretune_status ban(const struct options *options, pretune_client *client,
                          const char *problem)
{
    size_t count;
    pretune_status status = pretune_ban(client, problem, &options->request, &count);

    return report(options, status, count, "Banned for that problem", "That is banned already");
}

static pretune_status unban(const struct options *options, pretune_client *client,
                            const char *problem)
{
    char done[64];
    size_t count;
    pretune_status status = pretune_unban(client, problem, &options->request, &count);

    snprintf(done, sizeof done, "Lifted %zu ban%s", count, count == 1 ? "" : "s");
    return report(options, status, count, done,
                  "That problem has no such ban; pretune explain shows what is excluded");
}

int command_unpin(const struct options *options)
{
    return cli_with_problem(options, unpin);
}

int command_ban(const struct options *options)
{
    return cli_with_problem(options, ban);
}

int command_unban(const struct options *options)
{
    return cli_with_problem(options, unban);
}
