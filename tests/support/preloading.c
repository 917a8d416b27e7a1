#include "tests/support/preloading.h"

#include <glob.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/base/paths.h"

void preloading_set_up(unsigned timeout_s)
{
    const char *sanitizer = getenv("ASAN_OPTIONS");
    const char *thread_sanitizer = getenv("TSAN_OPTIONS");

    harness_set_up(timeout_s);
    setenv("XDG_RUNTIME_DIR", in_folder(""), 1);
    setenv("XDG_STATE_HOME", in_folder("state"), 1);
    /* A sanitized preload comes before the sanitizer's own library. */
    setenv("ASAN_OPTIONS", format("%s:verify_asan_link_order=0", sanitizer ? sanitizer : ""), 1);
    /* It leaks when it finds no GPU. */
    setenv("LSAN_OPTIONS",
           format("print_suppressions=0:suppressions=%s",
                  write_text("leaks", "leak:cublasLtCreate\n")),
           1);
    /* NVRTC publishes its own mutexes with atomics, which TSan cannot see in a prebuilt library. */
    setenv("TSAN_OPTIONS",
           format("%s:suppressions=%s", thread_sanitizer ? thread_sanitizer : "",
                  write_text("races", "race:libnvrtc.so\n")),
           1);
    unsetenv("SLURM_JOB_ID");
}

pid_t listener_of(const char *socket_path)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address;
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    struct error error;

    if (path_to_socket_address(socket_path, &address, &error) &&
        connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    close(fd);
    return peer.pid;
}

void preloading_tear_down(void)
{
    glob_t marks;

    /* Only a daemon that a run has started has such a file beside its socket. */
    glob(in_folder("socket.start"), 0, NULL, &marks);
    glob(in_folder("pretune/*.start"), GLOB_APPEND, NULL, &marks);
    for (size_t i = 0; i < marks.gl_pathc; i++) {
        *strrchr(marks.gl_pathv[i], '.') = '\0';
        pid_t daemon = listener_of(marks.gl_pathv[i]);
        if (daemon > 0)
            kill(daemon, SIGKILL);
    }
    globfree(&marks);
    harness_tear_down();
}

static struct run occupant;

void occupy_gpus(void)
{
    const char *mark = in_folder("occupant");

    unlink(mark);
    occupant = CLI_START("run", "--no-daemon", "sh", "-c", "touch \"$0\"; exec sleep 600", mark);
    while (access(mark, F_OK) != 0)
        usleep(2000);
}

void vacate_gpus(void)
{
    kill(occupant.pid, SIGKILL);
    run_wait(occupant);
}

json_t *json_lines(const char *text)
{
    char *array = (char *)format("[%s ]", text);
    char *last = strrchr(array, '\n');

    if (last)
        *last = ' ';
    for (char *end = array; (end = strchr(end, '\n'));)
        *end = ',';
    return json_of((struct run){.out = array}, 0);
}

json_t *summary_of(struct run run)
{
    const char *line = strstr(run.err, "{\"hits\"");

    assert_exit(run, 0);
    cr_assert(line, "no summary in: %s", run.err);
    return json_of((struct run){.out = line}, 0);
}

json_t *results_of(struct run run)
{
    assert_exit(run, 0);
    return json_lines(run.out);
}
