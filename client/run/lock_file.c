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
#include "proto/wire/frame.h"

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

uint64_t lock_file_hash(const json_t *question)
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

/* The line with its end, but at most one byte more than the limit. Empty if out of memory. */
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

bool lock_file_read_line(FILE *file, struct lock_file_line *line)
{
    struct buffer read = read_text(file);
    const char *text = (const char *)read.data;
    size_t length = read.end;

    *line = (struct lock_file_line){.is_too_long = length > MAX_LOCK_LINE_BYTES};
    if (length > 0) {
        size_t skipped = strncmp(text, UTF8_BOM, strlen(UTF8_BOM)) == 0 ? strlen(UTF8_BOM) : 0;
        line->is_blank = skipped + strspn(text + skipped, " \t\r\n") == length;
        line->is_ended = text[length - 1] == '\n';
        line->value = line->is_blank ? NULL : json_loadb(text + skipped, length - skipped, 0, NULL);
    }
    if (!is_whole(line->value)) {
        json_decref(line->value);
        line->value = NULL;
    }
    buffer_free(&read);
    return length > 0;
}

bool lock_file_are_full(const struct lock_file *choices)
{
    return choices->count >= MAX_RUN_CHOICES ||
           (uint64_t)choices->read_bytes > MAX_LOCK_BYTES - MAX_LOCK_LINE_BYTES;
}

/* The line ends at `end`, and starts where the one before it ended. */
static void add_line(struct lock_file *choices, const json_t *question, int64_t end)
{
    uint64_t hash = lock_file_hash(question);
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

static void read_new_lines(struct lock_file *choices, FILE *file)
{
    int64_t size = size_of(file);
    struct lock_file_line line;

    if (size == choices->read_bytes)
        return;
    /* Someone has emptied or replaced it. */
    if (size < choices->read_bytes) {
        memset(choices->slots, 0, SLOT_COUNT * sizeof *choices->slots);
        choices->read_bytes = 0;
        choices->count = 0;
    }
    fseeko(file, choices->read_bytes, SEEK_SET);
    while (!lock_file_are_full(choices) && lock_file_read_line(file, &line)) {
        if (line.value)
            add_line(choices, line.value, ftello(file));
        choices->read_bytes = ftello(file);
        choices->is_ended = line.is_ended;
        json_decref(line.value);
    }
}

static json_t *look_up(const struct lock_file *choices, FILE *file, const json_t *question)
{
    uint64_t hash = lock_file_hash(question);
    json_t *found = NULL;

    for (size_t at = hash % SLOT_COUNT; !found && choices->slots[at].hash;
         at = (at + 1) % SLOT_COUNT) {
        struct lock_file_line line;
        if (choices->slots[at].hash != hash ||
            fseeko(file, choices->slots[at].offset, SEEK_SET) != 0)
            continue;
        if (lock_file_read_line(file, &line) && line.value && same_question(line.value, question))
            found = json_incref(json_object_get(line.value, "choices"));
        json_decref(line.value);
    }
    return found;
}

/* A stopped process may hold the lock for ever, and some file systems have none. Appending is
 * atomic on a local disk even so. */
static FILE *open_locked(struct lock_file *choices, const char *mode, int operation)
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

json_t *lock_file_find(struct lock_file *choices, const json_t *question)
{
    FILE *file = open_locked(choices, "re", LOCK_SH);

    if (!file)
        return NULL;
    json_t *found = look_up(choices, file, question);
    fclose(file);
    return found;
}

static bool note_failure(const struct lock_file *choices, struct error *error)
{
    return fail(error, errno == EACCES || errno == EROFS ? STATUS_DENIED : STATUS_FAILED,
                "cannot write %s: %m", choices->path);
}

/* Half a line would have the next run refuse the file. */
static void take_back(const struct lock_file *choices, FILE *file, ssize_t written)
{
    if (size_of(file) == choices->read_bytes + written)
        (void)!ftruncate(fileno(file), choices->read_bytes);
    errno = ENOSPC;
}

/* Returns the line's length, or 0. A last line with no end gets one, which is not counted. */
static int append(const struct lock_file *choices, FILE *file, json_t *question, json_t *proposed,
                  struct error *error)
{
    json_t *value = json_copy(question);
    char *json = json_object_set(value, "choices", proposed) == 0
                     ? json_dumps(value, JSON_REAL_PRECISION(7))
                     : NULL;
    bool unended = choices->read_bytes > 0 && !choices->is_ended;
    struct iovec parts[] = {{"\n", unended}, {json, json ? strlen(json) : 0}, {"\n", 1}};
    ssize_t written = json ? writev(fileno(file), parts, COUNT_OF(parts)) : -1;
    int length = (int)parts[1].iov_len + 1;

    if (written >= 0 && written < length + unended)
        take_back(choices, file, written);
    bool ok = written == length + unended || note_failure(choices, error);
    free(json);
    json_decref(value);
    return ok ? length : 0;
}

json_t *lock_file_settle(struct lock_file *choices, json_t *question, json_t *proposed,
                         struct error *error)
{
    struct error failure;
    FILE *file = open_locked(choices, "a+e", LOCK_EX);
    bool is_open = file || note_failure(choices, &failure);
    json_t *found = is_open ? look_up(choices, file, question) : lock_file_find(choices, question);
    bool is_new = !found && !lock_file_are_full(choices);
    int length = is_open && is_new ? append(choices, file, question, proposed, &failure) : 0;

    if (length > 0 && size_of(file) == choices->read_bytes + length) {
        add_line(choices, question, choices->read_bytes + length);
        choices->is_ended = true;
        found = json_incref(proposed);
    } else if (length > 0) {
        read_new_lines(choices, file);
        found = look_up(choices, file, question);
    }
    /* A network file system tells of a full disk only now. */
    bool is_closed = !is_open || fclose(file) == 0 || note_failure(choices, &failure);
    if (is_new && (length == 0 || !is_closed))
        *error = failure;
    return found || lock_file_are_full(choices) ? found : json_incref(proposed);
}
