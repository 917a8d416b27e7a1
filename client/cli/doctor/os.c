#include "client/cli/doctor/os.h"

#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/base/memory.h"
#include "proto/base/paths.h"

void os_existing_folder_of(const char *path, char folder[PATH_MAX])
{
    if (!path_absolute(folder, path))
        path_format(folder, "/");
    do {
        char *slash = strrchr(folder, '/');
        slash[slash == folder] = '\0';
    } while (folder[1] && access(folder, F_OK) != 0);
}

struct os_user_text os_user_text(uid_t uid)
{
    const struct passwd *account = getpwuid(uid);
    struct os_user_text user;

    if (account)
        snprintf(user.text, sizeof user.text, "%.32s (uid %u)", account->pw_name, uid);
    else
        snprintf(user.text, sizeof user.text, "uid %u", uid);
    return user;
}

pid_t os_start_program(char *const *command, FILE **output)
{
    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;

    if (child < 0)
        abort();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        execv(command[0], command);
        dprintf(STDERR_FILENO, "%m");
        _exit(127);
    }
    close(ends[1]);
    *output = must(fdopen(ends[0], "r"));
    return child;
}

int os_run_program(char *const *command, char *text, size_t size)
{
    FILE *output;
    int status;
    pid_t child = os_start_program(command, &output);
    size_t length = fread(text, 1, size - 1, output);

    text[length - (length > 0 && text[length - 1] == '\n')] = '\0';
    fclose(output);
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
