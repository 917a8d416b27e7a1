/* Drives the real programs from a test. Each test has its own process and its own folder, and
 * whatever it starts ends with it. A failure in here fails the test. */
#pragma once

#include <criterion/criterion.h>
#include <jansson.h>
#include <pretune.h>
#include <sys/types.h>

/* Makes the folder, points PRETUNE_SOCKET into it, sets the machine's own config aside, and ends
 * the test after `timeout_s`. Criterion's own timeouts leak in its runner, which fails a sanitized
 * run. */
void harness_set_up(unsigned timeout_s);
void harness_tear_down(void);

#define SUITE(name, timeout_s)     \
    static void set_up(void)       \
    {                              \
        harness_set_up(timeout_s); \
    }                              \
    TestSuite(name, .init = set_up, .fini = harness_tear_down)

/* Criterion does not tear a skipped test down. */
#define SKIP(why)            \
    do {                     \
        harness_tear_down(); \
        cr_skip_test(why);   \
    } while (0)

/* What the functions here return lives until the test ends. */
const char *format(const char *pattern, ...) __attribute__((format(printf, 1, 2)));
const char *in_build(const char *path);
const char *in_folder(const char *name);
const char *write_file(const char *name, const void *data, size_t bytes);
const char *write_text(const char *name, const char *text);
const char *read_text(const char *path);

/* The arguments end with NULL. */
#define ARGUMENTS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct run {
    pid_t pid;
    int exit_code; /* 128 + the signal, if one ended it */
    const char *out;
    const char *err;
};

/* `input` is a file for standard input, or NULL. Until run_wait(), out and err are paths. */
struct run run_start(const char *const *command, const char *input);
struct run run_wait(struct run run);
#define RUN(...) run_wait(run_start(ARGUMENTS(__VA_ARGS__), NULL))

#define CLI_START(...) run_start(ARGUMENTS(in_build("bin/pretune"), __VA_ARGS__), NULL)
#define CLI(...) run_wait(CLI_START(__VA_ARGS__))

/* The run must have ended with `exit_code`. */
json_t *json_of(struct run run, int exit_code);
#define CLI_JSON(...) json_of(CLI("--json", __VA_ARGS__), 0)

/* Follows a path such as "types.matmul.hits" or "candidates.0.algo", which must exist. */
json_t *json_at(json_t *value, const char *path);
int64_t int_at(json_t *value, const char *path);
const char *text_at(json_t *value, const char *path);
bool true_at(json_t *value, const char *path);

/* One figure of `pretune stats --json`. */
int64_t stat_of(const char *path);
void await_stat(const char *path, int64_t value);

/* Starts pretuned on the folder's socket and database, and waits until it listens. */
pid_t daemon_start(const char *const *arguments);
#define PROFILE_ARGUMENTS "--device-profile", in_build("share/pretune/devices/h100.json")
#define SCRIPTED_ARGUMENTS "--worker", use_scripted_worker()

/* Returns its path. The machine's own GPU numbers mean nothing to it, so they are dropped. */
const char *use_scripted_worker(void);

/* The same for any command that becomes pretuned. It does not wait. */
pid_t daemon_launch(const char *const *command);

/* Returns its exit code. */
int daemon_stop(int signal_number);
const char *daemon_log(void);
void await_log(const char *part);

/* Sends SIGHUP, and returns what the daemon has logged by the end of the reload. */
const char *daemon_reload(void);

/* A test may have a fleet. From here on PRETUNE_SOCKET, the functions above and sql() are about the
 * node of that name, which has a socket and a database of its own. */
void use_node(const char *name);
#define ON(name, ...) (use_node(name), __VA_ARGS__)

/* The first column of the first row, from the folder's database. */
const char *sql(const char *statement);

/* That of the cuDNN which the programs choose by default. */
const char *own_cudnn_folder(void);

/* A folder of libraries, in which a copy of that file of the build stands for each. That is enough
 * for an identity. Returns its path. */
const char *make_libraries(const char *name, const char *stand_in);

/* For the folder's socket. */
pretune_client *open_client(void);

/* Whether the programs are, which says nothing of the test itself. */
bool is_sanitized(void);

/* Skips the test unless the command ends with 0. */
void require(const char *why, const char *const *command);

void assert_contains(const char *text, const char *part);
void assert_exit(struct run run, int code);
/* The run ended with `code`, and said `part` on standard error. */
void assert_refused(struct run run, int code, const char *part);
