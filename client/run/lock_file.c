#include "client/run/lock_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "proto/base/limits.h"
#include "proto/base/text.h"
#include "proto/cudnn/captured.h"
#include "proto/problem/key.h"
#include "proto/wire/frame.h"

#define BUCKET_COUNT ((size_t)2 * MAX_RUN_CHOICES)
#define LOCK_TRIES 4000
#define LOCK_PAUSE_US 250
#define MAX_NAMED_LINES 10

struct lock_file_bucket {
    uint64_t hash; /* 0 if the bucket is free */
    int64_t offset;
};

struct line {
    json_t *value; /* the caller releases it; NULL unless the line has a key and choices */
    bool is_blank;
    bool is_ended;
    bool is_too_long; /* the rest of it is then read as the next line */
};

static const char *const key_fields[] = {"gpu", "cudnn", "cublaslt", "problem", "limits"};

static const char *field(const json_t *line, size_t index)
{
    return json_string_value(json_object_get(line, key_fields[index]));
}

uint64_t lock_file_hash(const json_t *key)
{
    uint64_t hash = 0;

    for (size_t i = 0; i < COUNT_OF(key_fields); i++)
        hash = XXH3_64bits_withSeed(field(key, i), strlen(field(key, i)), hash);
    return hash ? hash : 1;
}

static bool same_key(const json_t *a, const json_t *b)
{
    for (size_t i = 0; i < COUNT_OF(key_fields); i++)
        if (strcmp(field(a, i), field(b, i)) != 0)
            return false;
    return true;
}

static bool is_whole(const json_t *line)
{
    for (size_t i = 0; i < COUNT_OF(key_fields); i++)
        if (!field(line, i))
            return false;
    return json_is_array(json_object_get(line, "choices"));
}

/* Returns the next line with its newline, but at most one byte more than the limit. It is empty if
 * out of memory. */
static struct buffer read_text(FILE *file)
{
    struct buffer text = {0};

    for (int c = 0;
         c != '\n' && text.end <= MAX_LOCK_LINE_BYTES && (c = getc_unlocked(file)) != EOF;) {
        if (!buffer_reserve(&text, 2)) {
            buffer_free(&text);
            break;
        }
        text.data[text.end++] = (uint8_t)c;
        text.data[text.end] = '\0';
    }
    return text;
}

/* A line that holds attention as a captured graph applies to the named problem. */
static void rename_problem(json_t *line)
{
    const char *problem = json_string_value(json_object_get(line, "problem"));
    struct problem_key key;

    if (!problem || !captured_in_line(problem) || !key_read(problem, &key, &(struct error){0}))
        return;
    if (key.is_attention)
        json_object_set_new(line, "problem", json_string(key_line(&key)));
    key_free(&key);
}

/* Returns false at the end of the file. */
static bool read_line(FILE *file, struct line *line)
{
    struct buffer read = read_text(file);
    const char *text = (const char *)read.data;
    size_t length = read.end;

    *line = (struct line){.is_too_long = length > MAX_LOCK_LINE_BYTES};
    if (length > 0) {
        size_t skipped = strncmp(text, UTF8_BOM, strlen(UTF8_BOM)) == 0 ? strlen(UTF8_BOM) : 0;
        line->is_blank = skipped + strspn(text + skipped, " \t\r\n") == length;
        line->is_ended = text[length - 1] == '\n';
        line->value = line->is_blank ? NULL : json_loadb(text + skipped, length - skipped, 0, NULL);
    }
    rename_problem(line->value);
    if (!is_whole(line->value)) {
        json_decref(line->value);
        line->value = NULL;
    }
    buffer_free(&read);
    return length > 0;
}

bool lock_file_is_full(const struct lock_file *lock_file)
{
    return lock_file->count >= MAX_RUN_CHOICES ||
           (uint64_t)lock_file->read_bytes > MAX_LOCK_BYTES - MAX_LOCK_LINE_BYTES;
}

/* Adds a line to the index. It ends at `end`, and starts where the one before it ended. */
static void add_line(struct lock_file *lock_file, const json_t *key, int64_t end)
{
    uint64_t hash = lock_file_hash(key);
    size_t at = hash % BUCKET_COUNT;

    while (lock_file->buckets[at].hash)
        at = (at + 1) % BUCKET_COUNT;
    lock_file->buckets[at] = (struct lock_file_bucket){hash, lock_file->read_bytes};
    lock_file->count++;
    lock_file->read_bytes = end;
}

static int64_t size_of(FILE *file)
{
    struct stat status;

    return fstat(fileno(file), &status) == 0 ? status.st_size : 0;
}

static void read_new_lines(struct lock_file *lock_file, FILE *file)
{
    int64_t size = size_of(file);
    struct line line;

    if (size == lock_file->read_bytes)
        return;
    /* Someone has emptied or replaced it. */
    if (size < lock_file->read_bytes) {
        memset(lock_file->buckets, 0, BUCKET_COUNT * sizeof *lock_file->buckets);
        lock_file->read_bytes = 0;
        lock_file->count = 0;
    }
    fseeko(file, lock_file->read_bytes, SEEK_SET);
    while (!lock_file_is_full(lock_file) && read_line(file, &line)) {
        if (line.value)
            add_line(lock_file, line.value, ftello(file));
        lock_file->read_bytes = ftello(file);
        lock_file->is_ended = line.is_ended;
        json_decref(line.value);
    }
}

static json_t *look_up(const struct lock_file *lock_file, FILE *file, const json_t *key)
{
    uint64_t hash = lock_file_hash(key);
    json_t *found = NULL;

    for (size_t at = hash % BUCKET_COUNT; !found && lock_file->buckets[at].hash;
         at = (at + 1) % BUCKET_COUNT) {
        struct line line;
        if (lock_file->buckets[at].hash != hash ||
            fseeko(file, lock_file->buckets[at].offset, SEEK_SET) != 0)
            continue;
        if (read_line(file, &line) && line.value && same_key(line.value, key))
            found = json_incref(json_object_get(line.value, "choices"));
        json_decref(line.value);
    }
    return found;
}

/* Opens the file and indexes its new lines. If flock() does not succeed in time it goes on without:
 * a stopped process may hold the lock for ever, and some file systems have none. Appending is
 * atomic on a local disk even so. */
static FILE *open_locked(struct lock_file *lock_file, const char *mode, int operation)
{
    if (!lock_file->buckets)
        lock_file->buckets = calloc(BUCKET_COUNT, sizeof *lock_file->buckets);
    FILE *file = lock_file->buckets ? fopen(lock_file->path, mode) : NULL;
    if (!file)
        return NULL;
    for (int i = 0;
         i < LOCK_TRIES && flock(fileno(file), operation | LOCK_NB) != 0 && errno == EWOULDBLOCK;
         i++)
        usleep(LOCK_PAUSE_US);
    read_new_lines(lock_file, file);
    return file;
}

json_t *lock_file_find(struct lock_file *lock_file, const json_t *key)
{
    FILE *file = open_locked(lock_file, "re", LOCK_SH);

    if (!file)
        return NULL;
    json_t *found = look_up(lock_file, file, key);
    fclose(file);
    return found;
}

static bool note_failure(const struct lock_file *lock_file, struct error *error)
{
    return fail(error, errno == EACCES || errno == EROFS ? STATUS_DENIED : STATUS_FAILED,
                "cannot write %s: %m", lock_file->path);
}

/* Half a line would make the next run refuse the file. */
static void remove_partial_line(const struct lock_file *lock_file, FILE *file, ssize_t written)
{
    if (size_of(file) == lock_file->read_bytes + written)
        (void)!ftruncate(fileno(file), lock_file->read_bytes);
    errno = ENOSPC;
}

/* Appends a line and returns its length, or 0 on failure. If the last line has no newline it gets
 * one first, which is not counted. */
static int append(const struct lock_file *lock_file, FILE *file, json_t *key, json_t *proposed,
                  struct error *error)
{
    json_t *value = json_copy(key);
    char *json = json_object_set(value, "choices", proposed) == 0
                     ? json_dumps(value, JSON_REAL_PRECISION(7))
                     : NULL;
    bool unended = lock_file->read_bytes > 0 && !lock_file->is_ended;
    struct iovec parts[] = {{"\n", unended}, {json, json ? strlen(json) : 0}, {"\n", 1}};
    ssize_t written = json ? writev(fileno(file), parts, COUNT_OF(parts)) : -1;
    int length = (int)parts[1].iov_len + 1;

    if (written >= 0 && written < length + unended)
        remove_partial_line(lock_file, file, written);
    bool ok = written == length + unended || note_failure(lock_file, error);
    free(json);
    json_decref(value);
    return ok ? length : 0;
}

json_t *lock_file_find_or_add(struct lock_file *lock_file, json_t *key, json_t *proposed,
                              struct error *error)
{
    struct error failure;
    FILE *file = open_locked(lock_file, "a+e", LOCK_EX);
    bool is_open = file || note_failure(lock_file, &failure);
    json_t *found = is_open ? look_up(lock_file, file, key) : lock_file_find(lock_file, key);
    bool is_new = !found && !lock_file_is_full(lock_file);
    int length = is_open && is_new ? append(lock_file, file, key, proposed, &failure) : 0;

    if (length > 0 && size_of(file) == lock_file->read_bytes + length) {
        add_line(lock_file, key, lock_file->read_bytes + length);
        lock_file->is_ended = true;
        found = json_incref(proposed);
    } else if (length > 0) {
        read_new_lines(lock_file, file);
        found = look_up(lock_file, file, key);
    }
    /* A network file system tells of a full disk only now. */
    bool is_closed = !is_open || fclose(file) == 0 || note_failure(lock_file, &failure);
    if (is_new && (length == 0 || !is_closed))
        *error = failure;
    return found || lock_file_is_full(lock_file) ? found : json_incref(proposed);
}

/* ---- Checking the file before a run ---- */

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

static bool check_replacement(json_t *replacement, struct error *error)
{
    json_error_t flaw;
    json_int_t number;
    const char *name;

    if (json_unpack_ex(replacement, &flaw, 0, "{ss ss sI}", "family", &name, "algo", &name,
                       "family_version", &number) != 0)
        return fail(error, STATUS_INVALID, "a replacement cannot be read: %s", flaw.text);
    return check_choice(replacement, error);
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
    for (size_t i = 0; ok && i < json_array_size(list); i++) {
        json_t *replacement = json_object_get(json_array_get(list, i), "replacement");
        ok = check_choice(json_array_get(list, i), error) &&
             (!replacement || check_replacement(replacement, error));
    }
    return ok;
}

/* Says whether to skip a line because its problem's type is unknown. A later version may have
 * written it, and no program under this one asks about that problem. */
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

static bool check_next(struct checking *checking, const struct line *line, struct error *error)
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
    struct line line;
    bool ok = true;

    while (ok && read_line(file, &line)) {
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
