#include "daemon/serve/listener.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/serve/router.h"
#include "proto/base/paths.h"

static uv_pipe_t listener;

static void on_connection(uv_stream_t *server, int status)
{
    if (status < 0)
        log_warning("cannot accept a client: %s", uv_strerror(status));
    else
        connection_accept(server, router_handle);
}

/* Removes the socket at `path` if nothing listens on it. The lock does not prove that, since
 * another program's socket has no lock of ours beside it. */
static bool remove_stale(const char *path, struct error *error)
{
    struct sockaddr_un address;
    struct stat status;

    if (!path_to_socket_address(path, &address, error))
        return false;
    if (lstat(path, &status) != 0)
        return true;
    if (!S_ISSOCK(status.st_mode))
        return fail(error, STATUS_INVALID, "%s exists and is not a socket", path);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool stale =
        connect(fd, (struct sockaddr *)&address, sizeof address) != 0 && errno == ECONNREFUSED;
    close(fd);
    if (!stale)
        return fail(error, STATUS_FAILED, "another program listens on %s", path);
    unlink(path);
    return true;
}

bool listener_start(const char *path, struct error *error)
{
    if (!remove_stale(path, error))
        return false;
    uv_pipe_init(uv_default_loop(), &listener, 0);
    int code = uv_pipe_bind(&listener, path);
    /* The system's daemon serves everyone. Any other socket gets the umask's permissions. */
    if (code == 0 && strcmp(path, SYSTEM_SOCKET) == 0)
        code = uv_pipe_chmod(&listener, UV_READABLE | UV_WRITABLE);
    if (code == 0)
        code = uv_listen((uv_stream_t *)&listener, SOMAXCONN, on_connection);
    return code == 0 ||
           fail(error, STATUS_FAILED, "cannot listen on %s: %s", path, uv_strerror(code));
}

bool listener_adopt(int fd, struct error *error)
{
    uv_pipe_init(uv_default_loop(), &listener, 0);
    int code = uv_pipe_open(&listener, fd);
    if (code == 0)
        code = uv_listen((uv_stream_t *)&listener, SOMAXCONN, on_connection);
    return code == 0 ||
           fail(error, STATUS_FAILED, "cannot listen on systemd's socket: %s", uv_strerror(code));
}

void listener_stop(void)
{
    uv_close((uv_handle_t *)&listener, NULL);
    connection_close_all();
}
