/* Checking a lock file before a run, so that no line is passed over without a word. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "client/run/lock_file.h"
#include "proto/base/text.h"
#include "proto/problem/key.h"

#define MAX_NAMED_LINES 10

struct checking {
    const char *path;
    size_t number; /* of the line */
    size_t skipped;
};

static bool check_choice(json_t *choice, struct error *error)
{
    json_error_t flaw;
    json_int_t number;
    const char *name;
    json_t *knobs;
    json_t *value;

    if (json_unpack_ex(choice, &flaw, 0, "{sI sI sI so}", "algo_id", &number, "notes", &number,
                       "workspace_bytes", &number, "knobs", &knobs) != 0)
        return fail(error, STATUS_INVALID, "a choice cannot be read: %s", flaw.text);
    json_object_foreach (knobs, name, value) {
        if (!json_is_integer(value))
            return fail(error, STATUS_INVALID, "the knob %.40s is not a whole number", name);
    }
    return true;
}

/* A line that was edited by hand might otherwise never apply, or apply in part. */
static bool check_line(const json_t *line, struct error *error)
{
    const char *problem = json_string_value(json_object_get(line, "problem"));
    const json_t *list = json_object_get(line, "choices");
    struct problem_key key;

    if (!line)
        return fail(error, STATUS_INVALID,
                    "this is not a line of a lock file, which is UTF-8 with one JSON object to a "
                    "line, as pretune run --lock writes it");
    if (!key_read(problem, &key, error))
        return false;
    bool ok = strcmp(problem, key_line(&key)) == 0 ||
              fail(error, STATUS_INVALID, "the problem must be spelled %.400s", key_line(&key));
    key_free(&key);
    for (size_t i = 0; ok && i < json_array_size(list); i++)
        ok = check_choice(json_array_get(list, i), error);
    return ok;
}

/* A later version may have written the line. No program of this one asks about its problem. */
static bool skips(struct checking *checking, const json_t *line)
{
    const char *problem = json_string_value(json_object_get(line, "problem"));
    char type[64];
    struct error error;

    if (!problem || sscanf(problem, "%63s", type) != 1 || problem_type_find(type, &error))
        return false;
    error_set(&error, STATUS_OK, "%s:%zu is skipped: this version has no problem type \"%s\"",
              checking->path, checking->number, type);
    if (++checking->skipped <= MAX_NAMED_LINES)
        fprintf(stderr, "pretune: %s\n", error.message);
    return true;
}

static bool check_next(struct checking *checking, const struct lock_file_line *line,
                       struct error *error)
{
    if (++checking->number > MAX_LOCK_LINES)
        return fail(error, STATUS_INVALID, "a lock file has at most %d lines", MAX_LOCK_LINES);
    if (line->is_too_long)
        return fail(error, STATUS_INVALID, "a line of a lock file takes at most %s",
                    text_size(MAX_LOCK_LINE_BYTES).text);
    return line->is_blank || skips(checking, line->value) || check_line(line->value, error);
}

static bool check_lines(const char *path, FILE *file, struct error *error)
{
    struct checking checking = {.path = path};
    struct lock_file_line line;
    bool ok = true;

    while (ok && lock_file_read_line(file, &line)) {
        ok = check_next(&checking, &line, error) ||
             fail(error, STATUS_INVALID, "%s:%zu: %s", path, checking.number, error->message);
        json_decref(line.value);
    }
    if (checking.skipped > MAX_NAMED_LINES)
        fprintf(stderr, "pretune: %zu more lines of unknown types are skipped\n",
                checking.skipped - MAX_NAMED_LINES);
    return ok && (!ferror(file) || fail(error, STATUS_INVALID, "cannot read %s: %m", path));
}

bool lock_file_check(const char *path, struct error *error)
{
    struct stat status;

    if (stat(path, &status) != 0)
        return errno == ENOENT || fail(error, STATUS_INVALID, "cannot read %s: %m", path);
    if (!S_ISREG(status.st_mode))
        return fail(error, STATUS_INVALID, "%s is not a plain file", path);
    if ((uint64_t)status.st_size > MAX_LOCK_BYTES)
        return fail(error, STATUS_INVALID, "%s is over the limit of %s for a lock file", path,
                    text_size(MAX_LOCK_BYTES).text);
    FILE *file = fopen(path, "re");
    if (!file)
        return fail(error, STATUS_INVALID, "cannot read %s: %m", path);
    flock(fileno(file), LOCK_SH | LOCK_NB);
    bool ok = check_lines(path, file, error);
    fclose(file);
    return ok;
}
