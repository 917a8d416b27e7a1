#include "client/cli/base/cli.h"

#include "client/cli/base/output.h"
#include "proto/base/memory.h"
#include "proto/problem/key.h"

const char *cli_status_name(Pretune__Status status)
{
    static const char *const names[] = {
        "ok",       "miss",   "pending", "timeout",   "invalid",     "unsupported",
        "shortage", "denied", "failed",  "no_daemon", "bad_version",
    };

    return (size_t)status < COUNT_OF(names) ? names[status] : "failed";
}

int cli_fail(const struct options *options, const struct error *error)
{
    fprintf(stderr, "pretune: %s\n", error->message);
    if (options->json)
        output_json(json_pack("{ss ss}", "status", cli_status_name(error->status), "error",
                              error->message));
    switch (error->status) {
    case STATUS_PENDING:
        return EXIT_DONE;
    case STATUS_MISS:
        return EXIT_MISS;
    case STATUS_INVALID:
        return EXIT_USAGE;
    case STATUS_NO_DAEMON:
        return EXIT_NO_DAEMON;
    default:
        return EXIT_FAILED;
    }
}

struct error cli_error(pretune_status status)
{
    struct error error;

    error_set(&error, (Pretune__Status)status, "%s", pretune_error());
    return error;
}

pretune_client *cli_open_socket(const char *socket_path, uint32_t timeout_ms)
{
    pretune_client_options settings = PRETUNE_CLIENT_OPTIONS_INIT;
    pretune_client *client;

    settings.socket_path = socket_path;
    settings.timeout_ms = timeout_ms;
    pretune_client_open(&settings, &client);
    return must(client);
}

pretune_client *cli_open(const struct options *options, struct error *error)
{
    pretune_client_options settings = PRETUNE_CLIENT_OPTIONS_INIT;
    struct library_set active;
    pretune_client *client;

    settings.socket_path = options->socket_path;
    settings.libs = options->libs;
    settings.python = options->python;
    if (!options->libs && !options->python && libraries_of_active_environment(&active)) {
        settings.cudnn_path = active.cudnn_path;
        settings.cublaslt_path = active.cublaslt_path;
    }
    pretune_status status = pretune_client_open(&settings, &client);
    if (status != PRETUNE_OK)
        *error = cli_error(status);
    return client;
}

/* The problem may be one argument or several. It is parsed here as well as in the daemon, so that a
 * mistake in it is reported whether or not a daemon runs. */
static bool read_problem(const struct options *options, struct problem_key *key,
                         struct error *error)
{
    char line[MAX_GRAPH_BYTES + 2];
    struct text text = text_on(line, sizeof line);

    for (int i = 0; i < options->argument_count; i++)
        text_add(&text, "%s%s", i ? " " : "", options->arguments[i]);
    return key_read(line, key, error);
}

int cli_with_problem(const struct options *options, cli_problem_action *act)
{
    struct problem_key key;
    struct error error;
    pretune_client *client = read_problem(options, &key, &error) ? cli_open(options, &error) : NULL;
    pretune_status status = client ? act(options, client, key_line(&key)) : PRETUNE_FAILED;

    if (client && status != PRETUNE_OK)
        error = cli_error(status);
    key_free(&key);
    pretune_client_close(client);
    return status == PRETUNE_OK ? EXIT_DONE : cli_fail(options, &error);
}

Pretune__Response *cli_call(const struct options *options, Pretune__Request *request,
                            Pretune__Response__BodyCase expected, struct error *error)
{
    pretune_client *client = cli_open_socket(options->socket_path, 0);
    Pretune__Response *response = client_call(client, request, expected, error);

    pretune_client_close(client);
    return response;
}
