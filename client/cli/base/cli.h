/* The commands, each of which returns the exit code, and what they share. */
#pragma once

#include "client/cli/base/options.h"
#include "client/lib/client.h"

enum exit_code {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_MISS = 3,
    EXIT_NO_DAEMON = 69
};

int command_run(const struct options *options);
int command_env(const struct options *options);
int command_tune(const struct options *options);
int command_get(const struct options *options);
int command_explain(const struct options *options);
int command_knobs(const struct options *options);
int command_pin(const struct options *options);
int command_unpin(const struct options *options);
int command_ban(const struct options *options);
int command_unban(const struct options *options);
int command_warm(const struct options *options);
int command_problems(const struct options *options);
int command_stats(const struct options *options);
int command_list(const struct options *options);
int command_report(const struct options *options);
int command_clear(const struct options *options);
int command_libs(const struct options *options);
int command_export(const struct options *options);
int command_import(const struct options *options);
int command_retune(const struct options *options);
int command_doctor(const struct options *options);

/* Prints the error, also as JSON if that was asked for, and returns its exit code. */
int cli_fail(const struct options *options, const struct error *error);

/* The error of libpretune's last call. */
struct error cli_error(pretune_status status);
const char *cli_status_name(Pretune__Status status);

/* A client for the libraries that the options name, or the active Python environment has, or else
 * the daemon's own. */
pretune_client *cli_open(const struct options *options, struct error *error);

/* Reads the problem from the arguments, opens a client, and calls `use`, which prints its result.
 * If that fails, pretune_error() is printed. Returns the exit code. */
typedef pretune_status problem_use(const struct options *options, pretune_client *client,
                                   const char *problem);
int cli_with_problem(const struct options *options, problem_use *use);

/* Makes one upkeep request. The caller frees the response. */
Pretune__Response *cli_call(const struct options *options, Pretune__Request *request,
                            Pretune__Response__BodyCase expected, struct error *error);

/* Calls `visit` with each entry of the options' type, which is only borrowed, for as long as that
 * returns true. */
bool list_each(const struct options *options,
               bool (*visit)(void *context, Pretune__ListedEntry *listed), void *context,
               struct error *error);
