#include "client/cli/lists.h"

#include <errno.h>

#include "proto/key.h"
#include "proto/memory.h"

/* Where a stream with no line ends, such as /dev/zero or a model's weights, is given up on. */
#define MAX_LINE_BYTES MIB

struct reader {
    FILE *stream;
    const char *name;
    size_t line_number;
    char line[MAX_GRAPH_BYTES + 8]; /* enough of a longer line to refuse it */
};

/* A line ends with LF, CRLF or CR. False at the end, and with `error` set if that came early. */
static bool read_line(struct reader *reader, struct error *error)
{
    size_t kept = 0;
    int c;

    reader->line_number++;
    for (size_t seen = 0; (c = getc_unlocked(reader->stream)) != EOF && c != '\n' && c != '\r';
         seen++) {
        if (c == '\0')
            return fail(error, STATUS_INVALID,
                        "a NUL byte, so this is UTF-16 or not text; save the list as UTF-8");
        if (seen == MAX_LINE_BYTES)
            return fail(error, STATUS_INVALID,
                        "a line of over %s, so this is not a list of problems",
                        text_size(MAX_LINE_BYTES).text);
        if (kept < sizeof reader->line - 1)
            reader->line[kept++] = (char)c;
    }
    reader->line[kept] = '\0';
    if (c == '\r' && (c = getc_unlocked(reader->stream)) != '\n')
        ungetc(c, reader->stream);
    if (ferror(reader->stream))
        return fail(error, STATUS_INVALID, "cannot read: %m");
    return c != EOF || kept > 0;
}

void lists_add(struct problem_list *list, const char *file, size_t line, const char *text)
{
    size_t length = strlen(text);
    struct listed_problem *item;

    HASH_FIND(hh, list->by_text, text, length, item);
    if (item)
        return;
    item = must(calloc(1, sizeof *item + length + 1));
    item->file = file;
    item->line = line;
    memcpy(item->text, text, length);
    HASH_ADD_KEYPTR(hh, list->by_text, item->text, length, item);
    APPEND(list->items, list->count) = item;
}

static void complain(struct problem_list *list, const struct reader *reader,
                     const struct error *error)
{
    fprintf(stderr, "%s:%zu: %s\n", reader->name, reader->line_number, error->message);
    list->bad_count++;
}

static void read_stream(struct problem_list *list, struct reader *reader)
{
    struct error unreadable = {STATUS_OK, ""};
    struct problem_key key;
    struct error error;
    bool blank = true;

    while (read_line(reader, &unreadable)) {
        const char *text = reader->line;
        /* Not only on the first line: files are often joined with cat. */
        if (strncmp(text, UTF8_BOM, strlen(UTF8_BOM)) == 0)
            text += strlen(UTF8_BOM);
        char first = text[strspn(text, " \t\v\f")];
        if (first == '#' || (first == '\0' && strlen(text) <= MAX_GRAPH_BYTES))
            continue;
        blank = false;
        if (key_read(text, &key, &error))
            lists_add(list, reader->name, reader->line_number, key_line(&key));
        else
            complain(list, reader, &error);
        key_free(&key);
    }
    if (unreadable.status != STATUS_OK)
        complain(list, reader, &unreadable);
    else if (blank)
        fprintf(stderr, "%s: warning: it holds no problem\n", reader->name);
}

void lists_read(struct problem_list *list, char *const *paths, int path_count, const char *format)
{
    (void)format;
    for (int i = 0; i < path_count; i++) {
        bool is_stdin = strcmp(paths[i], "-") == 0;
        struct reader reader = {.stream = is_stdin ? stdin : fopen(paths[i], "re"),
                                .name = is_stdin ? "<stdin>" : paths[i]};
        if (!reader.stream) {
            fprintf(stderr, "%s: cannot read: %s\n", paths[i], strerror(errno));
            list->bad_count++;
            continue;
        }
        read_stream(list, &reader);
        if (!is_stdin)
            fclose(reader.stream);
    }
}

void lists_free(struct problem_list *list)
{
    HASH_CLEAR(hh, list->by_text);
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
}
