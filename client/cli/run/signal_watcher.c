#include "client/cli/run/signal_watcher.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/base/clock.h"

/* Signals this close together count as one sending. A scheduler signals a job's processes one after
 * another, and timeout(1) signals its child and then its group. */
#define SAME_SENDING_MS 100
#define ANSWER_S 2

/* ---- The child ---- */

/* Changes the child's name and erases its command line. Otherwise a sender that picks processes by
 * those would signal the child along with its parent, and the program would wrongly be taken to
 * have the signal. */
static void hide_name(char *const *command)
{
    while (command[1])
        command++;
    prctl(PR_SET_NAME, "signal-watcher");
    memset(program_invocation_name, 0,
           (size_t)(*command + strlen(*command) - program_invocation_name));
}

/* Notes the last sender and time of each signal, and answers the parent's queries until the socket
 * closes. It reads every pending signal before it answers, so a busy machine changes no answer. */
static _Noreturn void watch(int socket, int signals)
{
    struct pollfd watched[] = {{STDIN_FILENO, POLLIN, 0}, {STDOUT_FILENO, POLLIN, 0}};
    struct sent_signal last[NSIG] = {0};
    struct signalfd_siginfo info;
    struct sent_signal asked;

    dup2(signals, STDIN_FILENO);
    dup2(socket, STDOUT_FILENO);
    closefrom(STDERR_FILENO);
    for (;;) {
        poll(watched, 2, -1);
        if (watched[0].revents && read(STDIN_FILENO, &info, sizeof info) == sizeof info) {
            last[info.ssi_signo] = (struct sent_signal){0, (pid_t)info.ssi_pid, clock_ms()};
            continue;
        }
        if (TEMP_FAILURE_RETRY(recv(STDOUT_FILENO, &asked, sizeof asked, 0)) != sizeof asked)
            _exit(0);
        bool has_seen = last[asked.number].sender == asked.sender &&
                        last[asked.number].at_ms > asked.at_ms - SAME_SENDING_MS;
        send(STDOUT_FILENO, &has_seen, sizeof has_seen, MSG_NOSIGNAL);
    }
}

/* ---- Its parent ---- */

void signal_watcher_start(struct signal_watcher *watcher, int signals, char *const *command)
{
    struct timeval timeout = {.tv_sec = ANSWER_S};
    int ends[2];

    *watcher = (struct signal_watcher){.socket = -1};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    watcher->pid = fork();
    if (watcher->pid == 0) {
        close(ends[0]);
        hide_name(command);
        watch(ends[1], signals);
    }
    close(ends[1]);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    watcher->socket = ends[0];
}

/* A child that has been reaped already is not signalled, since its pid may be another's. */
void signal_watcher_stop(struct signal_watcher *watcher)
{
    close(watcher->socket);
    if (watcher->pid > 0 && waitpid(watcher->pid, NULL, WNOHANG) == 0) {
        kill(watcher->pid, SIGKILL);
        waitpid(watcher->pid, NULL, 0);
    }
}

void signal_watcher_hold(struct signal_watcher *watcher, const struct signalfd_siginfo *info)
{
    watcher->held[watcher->held_count++] =
        (struct sent_signal){(int)info->ssi_signo, (pid_t)info->ssi_pid, clock_ms()};
}

static bool has_child_seen(int socket, const struct sent_signal *sent)
{
    bool has_seen = false;

    /* Drop the answers to earlier queries that came too late. */
    while (recv(socket, &has_seen, sizeof has_seen, MSG_DONTWAIT) > 0)
        continue;
    return send(socket, sent, sizeof *sent, MSG_NOSIGNAL) == sizeof *sent &&
           TEMP_FAILURE_RETRY(recv(socket, &has_seen, sizeof has_seen, 0)) > 0 && has_seen;
}

/* A program that has left the process group gets every signal, since one for the group has not
 * reached it. */
int signal_watcher_pass_on(struct signal_watcher *watcher, pid_t program)
{
    const struct sent_signal *oldest = &watcher->held[0];

    while (watcher->held_count > 0) {
        int64_t left_ms = oldest->at_ms + SAME_SENDING_MS - clock_ms();
        if (left_ms > 0)
            return (int)left_ms;
        if (getpgid(program) != getpgrp() || !has_child_seen(watcher->socket, oldest))
            kill(program, oldest->number);
        memmove(watcher->held, oldest + 1, --watcher->held_count * sizeof *oldest);
    }
    return -1;
}
