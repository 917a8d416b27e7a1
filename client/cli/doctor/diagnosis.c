/* Recording findings, and what else several checks need. */
#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/doctor/diagnosis.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"

__attribute__((format(printf, 2, 0))) static void
write_sentence(struct error *sentence, const char *format, va_list arguments)
{
    vsnprintf(sentence->message, sizeof sentence->message, format, arguments);
    error_set(sentence, STATUS_OK, "%s", sentence->message);
}

void exam_find(struct exam *exam, enum result result, const char *format, ...)
{
    struct finding finding = {.check = exam->check, .result = result};
    va_list arguments;

    va_start(arguments, format);
    write_sentence(&finding.what, format, arguments);
    va_end(arguments);
    if (exam->finding_count < COUNT_OF(exam->findings))
        exam->findings[exam->finding_count++] = finding;
}

void exam_cure(struct exam *exam, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_sentence(&exam->findings[exam->finding_count - 1].cure, format, arguments);
    va_end(arguments);
}

void exam_extend(struct exam *exam)
{
    exam->deadline_ms = clock_ms() + exam->timeout_ms;
}

void existing_folder_of(const char *path, char folder[PATH_MAX])
{
    if (!path_absolute(folder, path))
        path_format(folder, "/");
    do {
        char *slash = strrchr(folder, '/');
        slash[slash == folder] = '\0';
    } while (folder[1] && access(folder, F_OK) != 0);
}

struct user_text user_text(uid_t uid)
{
    const struct passwd *account = getpwuid(uid);
    struct user_text user;

    if (account)
        snprintf(user.text, sizeof user.text, "%.32s (uid %u)", account->pw_name, uid);
    else
        snprintf(user.text, sizeof user.text, "uid %u", uid);
    return user;
}

pid_t program_start(char *const *command, FILE **output)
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

int program_run(char *const *command, char *text, size_t size)
{
    FILE *output;
    int status;
    pid_t child = program_start(command, &output);
    size_t length = fread(text, 1, size - 1, output);

    text[length - (length > 0 && text[length - 1] == '\n')] = '\0';
    fclose(output);
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
