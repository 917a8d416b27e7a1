/* This module has what most commands need: opening a client, making a request, and turning an error
 * into a message and an exit code.
 *
 * `pretune` has one thread, so nothing under client/cli/ takes a lock against other threads, and
 * every request blocks until the daemon answers or the time is up. Running out of memory aborts the
 * program. */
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

/* Prints the error on standard error, and under --json on standard output too. Returns the exit
 * code for it. */
int cli_fail(const struct options *options, const struct error *error);

/* Returns the error of the call to libpretune that has just returned `status`. */
struct error cli_error(pretune_status status);

/* Returns the status as the JSON field "status" spells it. */
const char *cli_status_name(Pretune__Status status);

/* Returns a client for the cuDNN and cuBLASLt that --libs or --python names, or else for those of
 * the active Python environment, or else for the daemon's own. It connects at its first request,
 * and the caller closes it. Returns NULL if the libraries cannot be identified. */
pretune_client *cli_open(const struct options *options, struct error *error);

/* Returns a client that names no libraries, which the caller closes. It cannot fail, since it
 * connects only at its first request. A NULL path and a timeout of 0 select libpretune's
 * defaults. */
pretune_client *cli_open_socket(const char *socket_path, uint32_t timeout_ms);

/* Runs a command that takes a problem. It reads the problem from the arguments, opens a client, and
 * calls `act`, which prints its result. If `act` fails, pretune_error() is printed. Returns the
 * exit code. */
typedef pretune_status cli_problem_action(const struct options *options, pretune_client *client,
                                          const char *problem);
int cli_with_problem(const struct options *options, cli_problem_action *act);

/* Makes one request that needs no libraries, such as for statistics, on a connection of its own.
 * The caller frees the response, whose body is `expected`. Returns NULL on failure. */
Pretune__Response *cli_call(const struct options *options, Pretune__Request *request,
                            Pretune__Response__BodyCase expected, struct error *error);
