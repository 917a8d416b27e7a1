#include "client/run/choices.h"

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

#include "proto/key.h"
#include "proto/text.h"

#define SLOT_COUNT ((size_t)2 * MAX_RUN_CHOICES)
#define LOCK_TRIES 4000
#define LOCK_PAUSE_US 250

struct choice_slot {
    uint64_t hash; /* 0 if the slot is free */
    int64_t offset;
};

static const char *const question_fields[] = {"gpu", "cudnn", "cublaslt", "problem", "limits"};

static const char *field(const json_t *line, size_t index)
{
    return json_string_value(json_object_get(line, question_fields[index]));
}

uint64_t choices_hash(const json_t *question)
{
    uint64_t hash = 0;

    for (size_t i = 0; i < COUNT_OF(question_fields); i++)
        hash = XXH3_64bits_withSeed(field(question, i), strlen(field(question, i)), hash);
    return hash ? hash : 1;
}

static bool same_question(const json_t *a, const json_t *b)
{
    for (size_t i = 0; i < COUNT_OF(question_fields); i++)
        if (strcmp(field(a, i), field(b, i)) != 0)
            return false;
    return true;
}

static bool is_whole(const json_t *line)
{
    for (size_t i = 0; i < COUNT_OF(question_fields); i++)
        if (!field(line, i))
            return false;
    return json_is_array(json_object_get(line, "choices"));
}

struct line {
    json_t *value; /* NULL for a line that holds no choice */
    bool is_blank;
    bool is_ended;
};

/* False at the end of the file. */
static bool read_line(FILE *file, struct line *line)
{
    char *buffer = NULL;
    size_t size = 0;
    ssize_t length = getline(&buffer, &size, file);

    *line = (struct line){0};
    if (length > 0) {
        size_t skipped = strncmp(buffer, UTF8_BOM, strlen(UTF8_BOM)) == 0 ? strlen(UTF8_BOM) : 0;
        line->is_blank = skipped + strspn(buffer + skipped, " \t\r\n") == (size_t)length;
        line->is_ended = buffer[length - 1] == '\n';
        line->value = json_loadb(buffer + skipped, (size_t)length - skipped, 0, NULL);
    }
    if (!is_whole(line->value)) {
        json_decref(line->value);
        line->value = NULL;
    }
    free(buffer);
    return length > 0;
}

bool choices_are_full(const struct choices *choices)
{
    return choices->count >= MAX_RUN_CHOICES;
}

/* The line ends at `end`, and starts where the one before it ended. */
static void add_line(struct choices *choices, const json_t *question, int64_t end)
{
    uint64_t hash = choices_hash(question);
    size_t at = hash % SLOT_COUNT;

    while (choices->slots[at].hash)
        at = (at + 1) % SLOT_COUNT;
    choices->slots[at] = (struct choice_slot){hash, choices->read_bytes};
    choices->count++;
    choices->read_bytes = end;
}

static int64_t size_of(FILE *file)
{
    struct stat status;

    return fstat(fileno(file), &status) == 0 ? status.st_size : 0;
}

static void read_new_lines(struct choices *choices, FILE *file)
{
    int64_t size = size_of(file);
    struct line line;

    if (size == choices->read_bytes)
        return;
    /* Someone has emptied or replaced it. */
    if (size < choices->read_bytes) {
        memset(choices->slots, 0, SLOT_COUNT * sizeof *choices->slots);
        choices->read_bytes = 0;
        choices->count = 0;
    }
    fseeko(file, choices->read_bytes, SEEK_SET);
    while (!choices_are_full(choices) && read_line(file, &line)) {
        if (line.value)
            add_line(choices, line.value, ftello(file));
        choices->read_bytes = ftello(file);
        choices->is_ended = line.is_ended;
        json_decref(line.value);
    }
}

static json_t *look_up(const struct choices *choices, FILE *file, const json_t *question)
{
    uint64_t hash = choices_hash(question);
    json_t *found = NULL;

    for (size_t at = hash % SLOT_COUNT; !found && choices->slots[at].hash;
         at = (at + 1) % SLOT_COUNT) {
        struct line line;
        if (choices->slots[at].hash != hash ||
            fseeko(file, choices->slots[at].offset, SEEK_SET) != 0)
            continue;
        if (read_line(file, &line) && line.value && same_question(line.value, question))
            found = json_incref(json_object_get(line.value, "choices"));
        json_decref(line.value);
    }
    return found;
}

/* A stopped process may hold the lock for ever, and some file systems have none. Appending is
 * atomic on a local disk even so. */
static FILE *open_locked(struct choices *choices, const char *mode, int operation)
{
    if (!choices->slots)
        choices->slots = calloc(SLOT_COUNT, sizeof *choices->slots);
    FILE *file = choices->slots ? fopen(choices->path, mode) : NULL;
    if (!file)
        return NULL;
    for (int i = 0;
         i < LOCK_TRIES && flock(fileno(file), operation | LOCK_NB) != 0 && errno == EWOULDBLOCK;
         i++)
        usleep(LOCK_PAUSE_US);
    read_new_lines(choices, file);
    return file;
}

json_t *choices_find(struct choices *choices, const json_t *question)
{
    FILE *file = open_locked(choices, "re", LOCK_SH);

    if (!file)
        return NULL;
    json_t *found = look_up(choices, file, question);
    fclose(file);
    return found;
}

/* Returns the line's length, or 0. A last line with no end gets one, which is not counted. */
static int append(const struct choices *choices, FILE *file, json_t *question, json_t *proposed)
{
    json_t *value = json_copy(question);
    char *json = json_object_set(value, "choices", proposed) == 0
                     ? json_dumps(value, JSON_REAL_PRECISION(7))
                     : NULL;
    bool unended = choices->read_bytes > 0 && !choices->is_ended;
    struct iovec parts[] = {{"\n", unended}, {json, json ? strlen(json) : 0}, {"\n", 1}};
    bool written = json && writev(fileno(file), parts, COUNT_OF(parts)) > 0;

    free(json);
    json_decref(value);
    return written ? (int)parts[1].iov_len + 1 : 0;
}

json_t *choices_settle(struct choices *choices, json_t *question, json_t *proposed)
{
    FILE *file = open_locked(choices, "a+e", LOCK_EX);
    json_t *found = file ? look_up(choices, file, question) : choices_find(choices, question);
    int length = file && !found && !choices_are_full(choices)
                     ? append(choices, file, question, proposed)
                     : 0;

    if (length > 0 && size_of(file) == choices->read_bytes + length) {
        add_line(choices, question, choices->read_bytes + length);
        choices->is_ended = true;
        found = json_incref(proposed);
    } else if (length > 0) {
        read_new_lines(choices, file);
        found = look_up(choices, file, question);
    }
    if (file)
        fclose(file);
    return found || choices_are_full(choices) ? found : json_incref(proposed);
}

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

bool choices_check(const char *path, struct error *error)
{
    struct stat status;
    struct line line;
    bool ok = true;

    if (stat(path, &status) != 0)
        return errno == ENOENT || fail(error, STATUS_INVALID, "cannot read %s: %m", path);
    if (!S_ISREG(status.st_mode))
        return fail(error, STATUS_INVALID, "%s is not a plain file", path);
    FILE *file = fopen(path, "re");
    if (!file)
        return fail(error, STATUS_INVALID, "cannot read %s: %m", path);
    flock(fileno(file), LOCK_SH | LOCK_NB);
    for (size_t number = 1; ok && read_line(file, &line); number++) {
        ok = line.is_blank || check_line(line.value, error) ||
             fail(error, STATUS_INVALID, "%s:%zu: %s", path, number, error->message);
        json_decref(line.value);
    }
    fclose(file);
    return ok;
}
