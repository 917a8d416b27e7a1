/* For each list: warms it in a private daemon with an empty database and an empty JIT cache, kills
 * the daemon, and warms it again. It prints both times, and how the winners compare with the
 * libraries' first suggestions in the same search.
 *
 * Usage: bench-warm [LIST]...    The default is the shipped lists. */
#include <fcntl.h>
#include <jansson.h>
#include <math.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/base/memory.h"
#include "proto/base/paths.h"

static char folder[] = "/tmp/pretune-bench-XXXXXX";

static _Noreturn void give_up(const char *why)
{
    fprintf(stderr, "bench-warm: %s; the daemon's log is in %s\n", why, folder);
    exit(1);
}

/* Runs a program of ours, or of the system's, with `stream` going to a file in the folder. */
static pid_t start(char **command, int stream, const char *file)
{
    posix_spawn_file_actions_t actions;
    char path[PATH_MAX];
    pid_t child;

    path_format(path, "%s/%s", folder, file);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, stream, path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (posix_spawnp(&child, command[0], &actions, NULL, command, environ) != 0)
        give_up("cannot start a program");
    posix_spawn_file_actions_destroy(&actions);
    return child;
}

static json_t *run_cli(char *command, char *argument)
{
    char program[PATH_MAX];
    char output[PATH_MAX];

    path_beside_program(program, "../bin/pretune");
    waitpid(start((char *[]){program, "--json", command, argument, NULL}, STDOUT_FILENO, "output"),
            NULL, 0);
    path_format(output, "%s/output", folder);
    return json_load_file(output, 0, NULL);
}

static double number_of(const json_t *object, const char *name)
{
    return json_number_value(json_object_get(object, name));
}

static void set_path(const char *variable, const char *name, int round)
{
    char path[PATH_MAX];

    path_format(path, "%s/%s%d", folder, name, round);
    setenv(variable, path, 1);
}

static pid_t start_daemon(int round)
{
    char program[PATH_MAX];
    char db[PATH_MAX];
    char socket[PATH_MAX];

    path_beside_program(program, "../bin/pretuned");
    path_format(db, "%s/db%d", folder, round);
    path_format(socket, "%s/socket%d", folder, round);
    set_path("PRETUNE_SOCKET", "socket", round);
    set_path("CUDA_CACHE_PATH", "jit", round);
    unlink(socket);
    pid_t daemon = start((char *[]){program, "--db", db, NULL}, STDERR_FILENO, "log");
    while (access(socket, F_OK) != 0 && waitpid(daemon, NULL, WNOHANG) == 0)
        usleep(1000);
    usleep(10000); /* it listens just after it binds */
    return daemon;
}

static void kill_daemon(pid_t daemon)
{
    kill(daemon, SIGKILL);
    waitpid(daemon, NULL, 0);
}

/* The geometric mean, over the entries whose first suggestion was measured. */
static double mean_gain(const json_t *entries)
{
    const json_t *entry;
    const json_t *candidate;
    double sum = 0;
    size_t count = 0;
    size_t i;
    size_t j;

    json_array_foreach (entries, i, entry) {
        json_array_foreach (json_object_get(entry, "candidates"), j, candidate) {
            if (number_of(candidate, "library_rank") == 1 && number_of(candidate, "time_us") > 0) {
                sum += log(number_of(candidate, "time_us") / number_of(entry, "time_us"));
                count++;
            }
        }
    }
    return count ? exp(sum / (double)count) : NAN;
}

static void print_heading(const json_t *environment)
{
    printf("%s, cuDNN %s, cuBLASLt %s\n%-26s %8s %9s %9s %9s %8s %6s\n",
           json_string_value(json_object_get(environment, "gpu")),
           json_string_value(json_object_get(environment, "cudnn_version")),
           json_string_value(json_object_get(environment, "cublaslt_version")), "list", "problems",
           "cold s", "warm s", "ratio", "workers", "gain");
}

static void measure(char *list, int round)
{
    pid_t daemon = start_daemon(round);
    json_t *cold = run_cli("warm", list);

    kill_daemon(daemon);
    if (number_of(cold, "tuned") == 0 || number_of(cold, "tuned") != number_of(cold, "problems"))
        give_up("not every problem was tuned");
    if (number_of(cold, "unmeasured") != 0)
        give_up("not every answer was measured and verified");
    daemon = start_daemon(round);
    json_t *warm = run_cli("warm", list);
    json_t *stats = run_cli("stats", NULL);
    json_t *entries = run_cli("list", NULL);
    kill_daemon(daemon);
    if (number_of(warm, "cached") != number_of(cold, "problems"))
        give_up("not every problem was a hit after the restart");

    if (round == 0)
        print_heading(json_object_get(cold, "environment"));
    printf("%-26s %8.0f %9.2f %9.4f %8.0fx %8.0f %5.3fx\n", basename(list),
           number_of(cold, "problems"), number_of(cold, "seconds"), number_of(warm, "seconds"),
           number_of(cold, "seconds") / number_of(warm, "seconds"),
           number_of(stats, "workers_started"), mean_gain(entries));
    fflush(stdout);
    json_decref(cold);
    json_decref(warm);
    json_decref(stats);
    json_decref(entries);
}

int main(int argc, char **argv)
{
    static const char *const shipped[] = {"resnet50",         "conv-sample",        "matmul-sample",
                                          "transpose-sample", "deepbench-training", "awkward"};
    char name[PATH_MAX];
    char path[PATH_MAX];

    must(mkdtemp(folder));
    for (int i = 1; i < argc; i++)
        measure(argv[i], i - 1);
    for (size_t i = 0; argc == 1 && i < COUNT_OF(shipped); i++) {
        path_format(name, "../share/pretune/problems/%s.txt", shipped[i]);
        path_beside_program(path, name);
        measure(path, (int)i);
    }
    waitpid(start((char *[]){"rm", "-rf", folder, NULL}, STDERR_FILENO, "log"), NULL, 0);
    return 0;
}
