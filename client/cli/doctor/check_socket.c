/* This check finds out whether a daemon answers at the sockets where clients look, and if none
 * does, why not. */
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/base/cli.h"
#include "client/cli/doctor/checks.h"
#include "client/cli/doctor/os.h"
#include "proto/base/paths.h"

#define PING_MS 5000

static const char *how_to_start(const char *path)
{
    return strcmp(path, SYSTEM_SOCKET) == 0
               ? "systemctl restart pretune.socket"
               : "start pretuned, or let pretune run start one when it is needed";
}

static void explain_denial(struct diagnosis *state, const char *path, const struct error *error)
{
    char folder[PATH_MAX];
    struct stat status = {0};

    if (access(path, W_OK) == 0) {
        diagnosis_add(state, RESULT_FAULT, "%s", error->message);
        diagnosis_add_fix(state,
                          "trust it only if that user may run code as you, or is root seen from a "
                          "user namespace; otherwise name another socket with PRETUNE_SOCKET");
        return;
    }
    os_existing_folder_of(path, folder);
    bool is_folder = stat(path, &status) != 0 && stat(folder, &status) == 0;
    diagnosis_add(state, RESULT_FAULT,
                  "%s may not connect to %s: %s belongs to %s and has mode %03o",
                  os_user_text(geteuid()).text, path, is_folder ? folder : "it",
                  os_user_text(status.st_uid).text, status.st_mode & ACCESSPERMS);
    diagnosis_add_fix(state, "have its owner run chmod %s %s, or name a socket of your own",
                      is_folder ? "a+x" : "a+rw", is_folder ? folder : path);
}

static void explain_leftover(struct diagnosis *state, const char *path, const struct stat *status)
{
    if (S_ISSOCK(status->st_mode)) {
        diagnosis_add(state, RESULT_FAULT, "%s is stale: the daemon that made it has died", path);
        diagnosis_add_fix(state, "%s; in a container, mount the socket's folder and not the socket",
                          how_to_start(path));
    } else {
        diagnosis_add(state, RESULT_FAULT, "%s is not a socket", path);
        diagnosis_add_fix(state,
                          "remove it, or name the daemon's socket with --socket or PRETUNE_SOCKET");
    }
}

static void note_daemon(struct diagnosis *state, pretune_client *client)
{
    struct ucred peer = {0};
    socklen_t size = sizeof peer;

    getsockopt(connection_pool_take(&client->pool)->stream.fd, SOL_SOCKET, SO_PEERCRED, &peer,
               &size);
    path_format(state->socket_path, "%s", client->socket_path);
    state->peer_pid = peer.pid;
    state->peer_uid = peer.uid;
    diagnosis_add(state, RESULT_OK, "a daemon answers at %s, which %s opened", state->socket_path,
                  os_user_text(peer.uid).text);
}

/* Adds a finding about what is at the path. Returns false, and adds none, if there is nothing. */
static bool try_socket(struct diagnosis *state, const char *path)
{
    pretune_client *client =
        cli_open_socket(path, (uint32_t)MIN(PING_MS, state->timeout_ms / 2 + 1));
    struct error error;
    struct stat status;

    if (client_ping(client, &error)) {
        note_daemon(state, client);
    } else if (error.status == STATUS_DENIED) {
        explain_denial(state, path, &error);
    } else if (error.status == STATUS_NO_DAEMON) {
        if (stat(path, &status) != 0)
            return false;
        explain_leftover(state, path, &status);
    } else if (error.status == STATUS_INVALID) {
        diagnosis_add(state, RESULT_FAULT, "%s", error.message);
        diagnosis_add_fix(state, "name another with --socket or PRETUNE_SOCKET");
    } else {
        diagnosis_add(state, RESULT_FAULT, "what listens at %s does not answer a ping: %s", path,
                      error.message);
        diagnosis_add_fix(state,
                          "restart the daemon, which may be stopped, stuck or of another version");
    }
    return true;
}

static void explain_absence(struct diagnosis *state, const char *path, bool is_named)
{
    char folder[PATH_MAX];

    os_existing_folder_of(path, folder);
    if (access(folder, W_OK | X_OK) != 0) {
        diagnosis_add(state, RESULT_FAULT, "no daemon is at %s, and %s cannot start one in %s: %m",
                      path, os_user_text(geteuid()).text, folder);
        diagnosis_add_fix(state,
                          "have an administrator start it, or name another with PRETUNE_SOCKET");
        return;
    }
    diagnosis_add(state, RESULT_WARNING, "no daemon is at %s%s",
                  is_named ? "" : SYSTEM_SOCKET " or ", path);
    diagnosis_add_fix(state, "%s", how_to_start(path));
}

void check_socket(struct diagnosis *state)
{
    const char *given = state->options->socket_path;
    const char *named = given ? given : path_from_environment("PRETUNE_SOCKET");
    char own[PATH_MAX];

    state->doing = "connecting to the daemon";
    if (named) {
        if (!try_socket(state, named))
            explain_absence(state, named, true);
        return;
    }
    path_of_user_socket(own);
    bool found = try_socket(state, SYSTEM_SOCKET);
    if (!*state->socket_path && !try_socket(state, own) && !found)
        explain_absence(state, own, false);
    if (*state->listen_path && strcmp(state->listen_path, SYSTEM_SOCKET) != 0 &&
        strcmp(state->listen_path, own) != 0 && !*state->socket_path) {
        diagnosis_add(state, RESULT_WARNING, "the config's socket is %s, where clients do not look",
                      state->listen_path);
        diagnosis_add_fix(state, "name it in PRETUNE_SOCKET");
    }
}
