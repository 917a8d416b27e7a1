#include "tests/support/fleet.h"

#include <unistd.h>

#define POLL_US 5000

pid_t node_start(const char *name, const char *const *more)
{
    const char *arguments[24] = {SCRIPTED_ARGUMENTS};

    for (size_t i = 0; more && more[i]; i++)
        arguments[2 + i] = more[i];
    use_node(name);
    return daemon_start(arguments);
}

pid_t fussy_node_start(const char *name, const char *const *more)
{
    setenv(FUSSY_VARIABLE, "1", 1);
    pid_t pid = node_start(name, more);
    unsetenv(FUSSY_VARIABLE);
    return pid;
}

const char *winner_of(const char *problem)
{
    return text_at(CLI_JSON("get", problem), "algo");
}

void await_winner(const char *problem, const char *algo)
{
    while (strcmp(winner_of(problem), algo) != 0)
        usleep(POLL_US);
}

const char *export_as(const char *name)
{
    assert_exit(CLI("export", in_folder(name)), 0);
    return in_folder(name);
}

void assert_same_file(const char *a, const char *b)
{
    assert_exit(RUN("cmp", a, b), 0);
}

const char *write_list(const char *name, int count)
{
    FILE *file = fopen(in_folder(name), "we");

    for (int i = 1; i <= count; i++)
        fprintf(file, "matmul m=%d n=8 k=%d\n", 8 * i, CUE_PLAIN);
    fclose(file);
    return in_folder(name);
}

size_t count_lines(const char *text)
{
    size_t count = 0;

    while ((text = strchr(text, '\n'))) {
        text++;
        count++;
    }
    return count;
}

size_t count_jobs(void)
{
    return count_lines(read_text(in_folder(JOB_LOG)));
}

void await_jobs(size_t count)
{
    while (count_jobs() < count)
        usleep(POLL_US);
}
