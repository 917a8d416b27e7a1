#include "tests/support/harness.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <libgen.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/libs/libraries.h"

#define POLL_US 5000

static char folder[] = "/tmp/pretune-test-XXXXXX";
static struct node {
    const char *prefix; /* of its files */
    struct run daemon;
} nodes[32] = {{.prefix = ""}}, *node = nodes;

/* Reachable to the end, which is all that a leak checker asks. */
static void **kept;
static size_t kept_count;

static void *keep(void *memory)
{
    APPEND(kept, kept_count) = memory;
    return memory;
}

const char *format(const char *pattern, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, pattern);
    int length = vasprintf(&text, pattern, arguments);
    va_end(arguments);
    return keep(must(length < 0 ? NULL : text));
}

const char *in_build(const char *path)
{
    char above[PATH_MAX];

    cr_assert(path_beside_program(above, ".."));
    return format("%s/%s", above, path);
}

const char *in_folder(const char *name)
{
    return format("%s/%s", folder, name);
}

/* The machine's own settings might name a real tier, or bundles. */
static void forget_settings(void)
{
    for (size_t i = 0; environ[i];) {
        const char *name = format("%.*s", (int)strcspn(environ[i], "="), environ[i]);
        if (fnmatch("@(PRETUNE_!(TEST_*)|NOTIFY_SOCKET)", name, FNM_EXTMATCH) == 0)
            unsetenv(name);
        else
            i++;
    }
    setenv("PRETUNE_CONFIG", "/dev/null", 1);
}

void harness_set_up(unsigned timeout_s)
{
    forget_settings();
    alarm(timeout_s);
    cr_assert(mkdtemp(folder));
    setenv("PRETUNE_SOCKET", in_folder("socket"), 1);
    setenv("PRETUNE_TEST_FOLDER", folder, 1);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

void harness_tear_down(void)
{
    for (node = nodes; node->prefix; node++) {
        const char *log = node->daemon.err;
        cr_expect(!node->daemon.pid || daemon_stop(SIGTERM) == 0,
                  "the daemon did not stop cleanly: %s", read_text(log));
    }
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *write_file(const char *name, const void *data, size_t bytes)
{
    const char *path = in_folder(name);
    FILE *file = must(fopen(path, "we"));

    cr_assert_eq(fwrite(data, 1, bytes, file), bytes);
    fclose(file);
    return path;
}

const char *write_text(const char *name, const char *text)
{
    return write_file(name, text, strlen(text));
}

/* The caller frees it. */
static char *read_from(const char *path, off_t start)
{
    FILE *file = fopen(path, "re");
    char *text = NULL;
    size_t size = 0;

    if (!file)
        return must(strdup(""));
    fseeko(file, start, SEEK_SET);
    ssize_t length = getdelim(&text, &size, '\0', file);
    fclose(file);
    if (length <= 0)
        *(char *)must(text) = '\0';
    return text;
}

const char *read_text(const char *path)
{
    return keep(read_from(path, 0));
}

static _Noreturn void become(const char *const *command, const char *input, const struct run *run)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(open(input ? input : "/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(open(run->out, O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDOUT_FILENO);
    dup2(open(run->err, O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDERR_FILENO);
    execvp(command[0], (char *const *)command);
    perror(command[0]);
    _exit(127);
}

struct run run_start(const char *const *command, const char *input)
{
    static int count;
    struct run run = {.out = in_folder(format("%d.out", ++count))};

    run.err = format("%s.err", run.out);
    run.pid = fork();
    if (run.pid == 0)
        become(command, input, &run);
    cr_assert_gt(run.pid, 0);
    return run;
}

struct run run_wait(struct run run)
{
    int status;

    cr_assert_eq(waitpid(run.pid, &status, 0), run.pid);
    run.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    run.out = read_text(run.out);
    run.err = read_text(run.err);
    return run;
}

bool is_sanitized(void)
{
    return strstr(RUN("ldd", in_build("bin/pretuned")).out, "san.so");
}

void require(const char *why, const char *const *command)
{
    if (run_wait(run_start(command, NULL)).exit_code != 0) {
        harness_tear_down();
        cr_skip_test("%s", why);
    }
}

void assert_contains(const char *text, const char *part)
{
    cr_assert(strstr(text, part), "\"%s\" is not in: %s", part, text);
}

void assert_exit(struct run run, int code)
{
    cr_assert_eq(run.exit_code, code, "exit code %d, not %d: %s%.2000s", run.exit_code, code,
                 run.err, run.out);
}

void assert_refused(struct run run, int code, const char *part)
{
    assert_exit(run, code);
    assert_contains(run.err, part);
}

json_t *json_of(struct run run, int exit_code)
{
    json_error_t flaw;

    assert_exit(run, exit_code);
    json_t *value = json_loads(run.out, 0, &flaw);
    cr_assert(value, "%s in: %s", flaw.text, run.out);
    return keep(value);
}

json_t *json_at(json_t *value, const char *path)
{
    char *rest = (char *)format("%s", path);

    for (const char *step; (step = strsep(&rest, "."));) {
        value = json_is_array(value) ? json_array_get(value, strtoul(step, NULL, 10))
                                     : json_object_get(value, step);
        cr_assert(value, "the JSON has no %s", path);
    }
    return value;
}

int64_t int_at(json_t *value, const char *path)
{
    cr_assert(json_is_integer(json_at(value, path)), "%s is not an integer", path);
    return json_integer_value(json_at(value, path));
}

const char *text_at(json_t *value, const char *path)
{
    cr_assert(json_is_string(json_at(value, path)), "%s is not a string", path);
    return json_string_value(json_at(value, path));
}

bool true_at(json_t *value, const char *path)
{
    cr_assert(json_is_boolean(json_at(value, path)), "%s is not a boolean", path);
    return json_is_true(json_at(value, path));
}

int64_t stat_of(const char *path)
{
    return int_at(CLI_JSON("stats"), path);
}

/* The suite's timeout bounds this and the other waits. */
void await_stat(const char *path, int64_t value)
{
    while (stat_of(path) != value)
        usleep(POLL_US);
}

static const char *of_node(const char *file)
{
    return in_folder(format("%s%s", node->prefix, file));
}

void use_node(const char *name)
{
    const char *prefix = format("%s-", name);

    for (node = nodes; node->prefix && strcmp(node->prefix, prefix) != 0;)
        node++;
    node->prefix = prefix;
    setenv("PRETUNE_SOCKET", of_node("socket"), 1);
}

pid_t daemon_start(const char *const *arguments)
{
    const char *command[32] = {in_build("bin/pretuned"), "--db", of_node("cache.db")};

    for (size_t i = 0; arguments && arguments[i]; i++)
        command[3 + i] = arguments[i];
    daemon_launch(command);
    await_log("listening on");
    return node->daemon.pid;
}

pid_t daemon_launch(const char *const *command)
{
    node->daemon = run_start(command, NULL);
    return node->daemon.pid;
}

/* A soak's log passes 100 MB, so only what is new is read, and only the last reading is kept. */
static const char *await_log_from(off_t start, const char *part)
{
    for (;;) {
        char *text = read_from(node->daemon.err, start);
        if (strstr(text, part))
            return keep(text);
        free(text);
        cr_assert_eq(waitpid(node->daemon.pid, NULL, WNOHANG), 0, "pretuned ended: %s",
                     daemon_log());
        usleep(POLL_US);
    }
}

void await_log(const char *part)
{
    await_log_from(0, part);
}

const char *daemon_reload(void)
{
    struct stat log;

    cr_assert_eq(stat(node->daemon.err, &log), 0);
    kill(node->daemon.pid, SIGHUP);
    return await_log_from(log.st_size, " reload");
}

const char *use_scripted_worker(void)
{
    unsetenv("CUDA_VISIBLE_DEVICES");
    return in_build("tests/scripted-worker");
}

int daemon_stop(int signal_number)
{
    kill(node->daemon.pid, signal_number);
    int exit_code = run_wait(node->daemon).exit_code;
    node->daemon.pid = 0;
    return exit_code;
}

const char *daemon_log(void)
{
    return read_text(node->daemon.err);
}

static int take_first(void *result, int count, char **values, char **names)
{
    (void)names;
    if (count > 0 && !*(const char **)result)
        *(const char **)result = format("%s", values[0] ? values[0] : "NULL");
    return 0;
}

const char *sql(const char *statement)
{
    const char *result = NULL;
    sqlite3 *db;

    cr_assert_eq(sqlite3_open(of_node("cache.db"), &db), SQLITE_OK);
    sqlite3_busy_timeout(db, 5000);
    cr_assert_eq(sqlite3_exec(db, statement, take_first, &result, NULL), SQLITE_OK, "%s",
                 sqlite3_errmsg(db));
    sqlite3_close(db);
    return result ? result : "";
}

const char *own_cudnn_folder(void)
{
    struct library_set set;
    struct error error;

    cr_assert(libraries_choose(NULL, NULL, &set, &error), "%s", error.message);
    return format("%s", dirname(set.cudnn_path));
}

const char *make_libraries(const char *name, const char *stand_in)
{
    const char *path = in_folder(name);

    assert_exit(RUN("install", "-D", in_build(stand_in), format("%s/" CUDNN_SONAME, path)), 0);
    for (const char *const *part = cudnn_basic_parts; *part; part++)
        cr_assert_eq(symlink(CUDNN_SONAME, format("%s/%s", path, *part)), 0);
    cr_assert_eq(symlink(CUDNN_SONAME, format("%s/%s", path, cublaslt_sonames[0])), 0);
    return path;
}

pretune_client *open_client(void)
{
    pretune_client *client;

    cr_assert_eq(pretune_client_open(NULL, &client), PRETUNE_OK, "%s", pretune_error());
    return keep(client);
}
