/* Whether a daemon answers, and if none does, why not. */
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/doctor/diagnosis.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"

#define PING_MS 5000

static const char *how_to_start(const char *path)
{
    return strcmp(path, SYSTEM_SOCKET) == 0
               ? "systemctl restart pretune.socket"
               : "start pretuned, or let pretune run start one when it is needed";
}

static void explain_denial(struct exam *exam, const char *path, const struct error *error)
{
    char folder[PATH_MAX];
    struct stat status = {0};

    if (access(path, W_OK) == 0) {
        exam_find(exam, RESULT_FAULT, "%s", error->message);
        exam_cure(exam, "trust it only if that user may run code as you, or is root seen from a "
                        "user namespace; otherwise name another socket with PRETUNE_SOCKET");
        return;
    }
    existing_folder_of(path, folder);
    bool is_folder = stat(path, &status) != 0 && stat(folder, &status) == 0;
    exam_find(exam, RESULT_FAULT, "%s may not connect to %s: %s belongs to %s and has mode %03o",
              user_text(geteuid()).text, path, is_folder ? folder : "it",
              user_text(status.st_uid).text, status.st_mode & ACCESSPERMS);
    exam_cure(exam, "have its owner run chmod %s %s, or name a socket of your own",
              is_folder ? "a+x" : "a+rw", is_folder ? folder : path);
}

static void explain_leftover(struct exam *exam, const char *path, const struct stat *status)
{
    if (S_ISSOCK(status->st_mode)) {
        exam_find(exam, RESULT_FAULT, "%s is stale: the daemon that made it has died", path);
        exam_cure(exam, "%s; in a container, mount the socket's folder and not the socket",
                  how_to_start(path));
    } else {
        exam_find(exam, RESULT_FAULT, "%s is not a socket", path);
        exam_cure(exam, "remove it, or name the daemon's socket with --socket or PRETUNE_SOCKET");
    }
}

static void greet(struct exam *exam, pretune_client *client)
{
    struct ucred peer = {0};
    socklen_t size = sizeof peer;

    getsockopt(pool_take(&client->pool)->stream.fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    path_format(exam->socket_path, "%s", client->socket_path);
    exam->peer_pid = peer.pid;
    exam->peer_uid = peer.uid;
    exam_find(exam, RESULT_OK, "a daemon answers at %s, which %s opened", exam->socket_path,
              user_text(peer.uid).text);
}

/* False if there is nothing at the path. */
static bool try_socket(struct exam *exam, const char *path)
{
    pretune_client_options settings = PRETUNE_CLIENT_OPTIONS_INIT;
    pretune_client *client;
    struct error error;
    struct stat status;

    settings.socket_path = path;
    settings.timeout_ms = (uint32_t)MIN(PING_MS, exam->timeout_ms / 2 + 1);
    pretune_client_open(&settings, &client);
    if (client_ping(must(client), &error)) {
        greet(exam, client);
    } else if (error.status == STATUS_DENIED) {
        explain_denial(exam, path, &error);
    } else if (error.status == STATUS_NO_DAEMON) {
        if (stat(path, &status) != 0)
            return false;
        explain_leftover(exam, path, &status);
    } else if (error.status == STATUS_INVALID) {
        exam_find(exam, RESULT_FAULT, "%s", error.message);
        exam_cure(exam, "name another with --socket or PRETUNE_SOCKET");
    } else {
        exam_find(exam, RESULT_FAULT, "what listens at %s does not answer a ping: %s", path,
                  error.message);
        exam_cure(exam, "restart the daemon, which may be stopped, stuck or of another version");
    }
    return true;
}

static void explain_absence(struct exam *exam, const char *path, bool is_named)
{
    char folder[PATH_MAX];

    existing_folder_of(path, folder);
    if (access(folder, W_OK | X_OK) != 0) {
        exam_find(exam, RESULT_FAULT, "no daemon is at %s, and %s cannot start one in %s: %m", path,
                  user_text(geteuid()).text, folder);
        exam_cure(exam, "have an administrator start it, or name another with PRETUNE_SOCKET");
        return;
    }
    exam_find(exam, RESULT_WARNING, "no daemon is at %s%s", is_named ? "" : SYSTEM_SOCKET " or ",
              path);
    exam_cure(exam, "%s", how_to_start(path));
}

void check_socket(struct exam *exam)
{
    const char *given = exam->options->socket_path;
    const char *named = given ? given : path_from_environment("PRETUNE_SOCKET");
    char own[PATH_MAX];

    exam->doing = "connecting to the daemon";
    if (named) {
        if (!try_socket(exam, named))
            explain_absence(exam, named, true);
        return;
    }
    path_of_user_socket(own);
    bool found = try_socket(exam, SYSTEM_SOCKET);
    if (!*exam->socket_path && !try_socket(exam, own) && !found)
        explain_absence(exam, own, false);
    if (*exam->listen_path && strcmp(exam->listen_path, SYSTEM_SOCKET) != 0 &&
        strcmp(exam->listen_path, own) != 0 && !*exam->socket_path) {
        exam_find(exam, RESULT_WARNING, "the config's socket is %s, where clients do not look",
                  exam->listen_path);
        exam_cure(exam, "name it in PRETUNE_SOCKET");
    }
}
