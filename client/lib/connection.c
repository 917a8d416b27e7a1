#include "client/lib/connection.h"

#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include "proto/base/paths.h"
#include "proto/base/text.h"

static bool is_trusted(uid_t peer)
{
    const char *named = secure_getenv("PRETUNE_TRUSTED_UID");
    struct passwd account;
    struct passwd *found = NULL;
    char strings[1024];
    uint64_t uid;

    if (peer == 0 || peer == geteuid() ||
        (named && text_read_number(named, UINT32_MAX, &uid) && uid == peer))
        return true;
    getpwnam_r(SERVICE_ACCOUNT, &account, strings, sizeof strings, &found);
    return found && found->pw_uid == peer;
}

/* Answers carry GPU code, so they must come from someone who could run code as us anyway. */
static bool check_peer(int fd, const char *path, struct error *error)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return fail(error, STATUS_FAILED, "cannot tell who listens on %s: %m", path);
    if (!is_trusted(peer.uid))
        return fail(error, STATUS_DENIED,
                    "%s is served by uid %u, which is not root, " SERVICE_ACCOUNT
                    " or you; set PRETUNE_TRUSTED_UID=%u to trust it",
                    path, peer.uid, peer.uid);
    return true;
}

static bool connect_socket(int fd, const char *path, int64_t timeout_ms, struct error *error)
{
    /* connect() waits this long when the daemon's backlog is full. */
    struct timeval timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000};
    struct sockaddr_un address;

    if (!path_to_socket_address(path, &address, error))
        return false;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) == 0)
        return check_peer(fd, path, error);
    if (errno == EAGAIN)
        return fail(error, STATUS_TIMEOUT, "the daemon at %s accepts no connection", path);
    if (errno == EACCES)
        return fail(error, STATUS_DENIED, "cannot connect to %s: %m", path);
    return fail(error, STATUS_NO_DAEMON, "no daemon answers at %s (%m); start pretuned", path);
}

static ino_t inode_of(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

static struct connection *open_path(const char *path, int64_t timeout_ms, struct error *error)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct connection *connection = fd < 0 ? NULL : calloc(1, sizeof *connection);

    if (!connection) {
        error_set(error, STATUS_SHORTAGE, "cannot make a socket: %m");
    } else if (connect_socket(fd, path, timeout_ms, error)) {
        *connection = (struct connection){{.fd = fd}, .owner = getpid(), .inode = inode_of(fd)};
        return connection;
    }
    if (fd >= 0)
        close(fd);
    free(connection);
    return NULL;
}

struct connection *connection_open(const char *path, int64_t timeout_ms, struct error *error)
{
    char user_socket[PATH_MAX];
    struct error user_error;

    if (path)
        return open_path(path, timeout_ms, error);
    struct connection *connection = open_path(SYSTEM_SOCKET, timeout_ms, error);
    if (connection || !path_of_user_socket(user_socket))
        return connection;
    connection = open_path(user_socket, timeout_ms, &user_error);
    if (connection)
        return connection;
    if (user_error.status != STATUS_NO_DAEMON)
        *error = user_error;
    else if (error->status == STATUS_NO_DAEMON)
        error_set(error, STATUS_NO_DAEMON,
                  "no daemon answers at " SYSTEM_SOCKET " or %s; start pretuned, or name its "
                  "socket with --socket or PRETUNE_SOCKET",
                  user_socket);
    return NULL;
}

/* Says whether the descriptor is still our socket. A program, or its forked child, may close all
 * descriptors and use the number again. */
static bool is_intact(const struct connection *connection)
{
    return inode_of(connection->stream.fd) == connection->inode;
}

void connection_close(struct connection *connection)
{
    if (!connection)
        return;
    if (!is_intact(connection))
        connection->stream.fd = -1;
    stream_close(&connection->stream);
    free(connection);
}

struct connection *connection_pool_take(struct connection_pool *pool)
{
    for (size_t i = 0; i < COUNT_OF(pool->idle); i++) {
        struct connection *connection = atomic_exchange(&pool->idle[i], NULL);
        if (connection && connection->owner == getpid() && is_intact(connection))
            return connection;
        connection_close(connection);
    }
    return NULL;
}

void connection_pool_return(struct connection_pool *pool, struct connection *connection)
{
    for (size_t i = 0; i < COUNT_OF(pool->idle); i++) {
        struct connection *none = NULL;
        if (atomic_compare_exchange_strong(&pool->idle[i], &none, connection))
            return;
    }
    connection_close(connection);
}

void connection_pool_drain(struct connection_pool *pool)
{
    for (struct connection *connection; (connection = connection_pool_take(pool));)
        connection_close(connection);
}
