#include "client/formats/lists.h"

#include <strings.h>
#include <unistd.h>

#include "client/formats/format.h"
#include "client/formats/lines.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/problem/key.h"

/* pretune's own format is the only one in which a line without a problem is an error, so it is read
 * in this file and has no `read` function. */
static const struct format own_format = {.name = "pretune"};

/* A program may write several logs to one stream, so each line is passed to all of these until one
 * recognises it. The one without a name comes last. */
static const struct format *const foreign_formats[] = {
    &cudnn_log_format, &cublaslt_log_format, &miopen_format,
    &tunableop_format, &frontend_format,     &unread_format,
};

struct file {
    struct findings findings;
    const struct format *named; /* the format that the user has named, or NULL */
    const struct format *format;
    bool is_log;                  /* a line was of another tool's format */
    size_t last_useful_line;      /* that held a problem, or was of another tool's format */
    const struct format *reading; /* that has recognised the last line, or NULL */
    void *reading_state;
    void *states[COUNT_OF(foreign_formats)];
    /* Messages about bad lines are held back until the format is known, since such a line may be a
     * program's output ahead of its log. */
    char **held;
    size_t held_count;
    size_t bad_count;
};

/* Settles the file's format, unless that has been done. The held messages are printed if it is
 * pretune's own, and dropped otherwise. */
static void set_format(struct file *file, const struct format *format)
{
    if (file->format)
        return;
    file->format = format;
    for (size_t i = 0; i < file->held_count; i++) {
        if (format == &own_format)
            fputs(file->held[i], stderr);
        free(file->held[i]);
    }
    free(file->held);
    file->held = NULL;
    if (format != &own_format)
        return;
    if (file->bad_count > file->held_count)
        fprintf(stderr, "%s: and %zu more bad lines, which --format pretune names\n",
                file->findings.file, file->bad_count - file->held_count);
    file->findings.list->bad_count += file->bad_count;
    file->findings.any |= file->bad_count > 0;
}

/* `is_sure` says that the line is bad whatever the file's format. */
static void report_bad_line(struct file *file, const struct error *error, bool is_sure)
{
    char *message =
        must_format("%s:%zu: %s\n", file->findings.file, file->findings.line, error->message);

    if (!file->format && !is_sure) {
        APPEND(file->held, file->held_count) = message;
        file->bad_count++;
        return;
    }
    fputs(message, stderr);
    free(message);
    file->findings.list->bad_count++;
    file->findings.any = true;
}

/* Adds the problem of a line in pretune's own syntax. Returns false if the line is not one. */
static bool read_own(struct file *file, const char *line, struct error *error)
{
    struct findings *findings = &file->findings;
    struct problem_key key;

    if (!key_read(line, &key, error))
        return false;
    set_format(file, &own_format);
    problem_list_add(findings->list, findings->file, findings->line, key_line(&key));
    findings->any = true;
    file->last_useful_line = findings->line;
    key_free(&key);
    return true;
}

/* Returns whether one of the other tools' formats has recognised the line. */
static bool read_foreign(struct file *file, const char *line)
{
    for (size_t i = 0; i < COUNT_OF(foreign_formats); i++) {
        if ((!file->named || file->named == foreign_formats[i]) &&
            foreign_formats[i]->read(file->states[i], line, &file->findings)) {
            set_format(file, foreign_formats[i]);
            file->last_useful_line = file->findings.line;
            file->reading = foreign_formats[i];
            file->reading_state = file->states[i];
            return true;
        }
    }
    return false;
}

/* Returns whether the line is more of the record that the last line has begun. */
static bool read_more(struct file *file, const char *line)
{
    if (file->reading && file->reading->read_more &&
        file->reading->read_more(file->reading_state, line, &file->findings))
        return true;
    file->reading = NULL;
    return false;
}

/* Says whether the first word names a problem type. This is much cheaper than parsing every line of
 * a long log. */
static bool starts_with_type(const char *text)
{
    size_t length = strcspn(text, BLANKS "[");

    for (int i = 0; i < TYPE_COUNT; i++)
        if (strlen(problem_types[i].name) == length &&
            strncasecmp(text, problem_types[i].name, length) == 0)
            return true;
    return false;
}

/* Tells a line that is meant as a problem from a program's output, such as "matmul took 3 ms". Its
 * type is followed by a word of ours, or is misspelt and followed by the sizes. */
static bool is_meant_as_problem(const char *text)
{
    const char *word = text + strcspn(text, BLANKS "[");

    word += strspn(word, BLANKS);
    if (starts_with_type(text))
        return word[strcspn(word, BLANKS "=")] == '=' || strncmp(word, "[[", 2) == 0;
    return (strncasecmp(word, "m=", 2) == 0 && strcasestr(word, " k=")) ||
           (strncasecmp(word, "x=", 2) == 0 &&
            (strcasestr(word, " filter=") || strcasestr(word, " perm=")));
}

/* Returns whether the line is in pretune's own syntax, which it may be among any others. */
static bool read_own_among_others(struct file *file, const char *line)
{
    const char *text = line + strspn(line, BLANKS);
    bool is_meant = is_meant_as_problem(text);
    struct error error;

    if (!is_meant && !starts_with_type(text))
        return false;
    if (read_own(file, line, &error))
        return true;
    if (is_meant)
        report_bad_line(file, &error, true);
    return is_meant;
}

static void read_line(struct file *file, const char *line)
{
    const char *text = line + strspn(line, BLANKS);
    struct error error;

    if (read_more(file, line) || *text == '#' || (*text == '\0' && strlen(line) <= MAX_GRAPH_BYTES))
        return;
    if (file->format != &own_format) {
        if (!file->named && read_own_among_others(file, line))
            return;
        file->is_log |= read_foreign(file, line);
        if (file->format)
            return;
    }
    if (!file->format && file->held_count == MAX_HELD_COMPLAINTS)
        file->bad_count++;
    else if (!read_own(file, line, &error))
        report_bad_line(file, &error, false);
}

static void read_lines(struct file *file, struct lines *lines)
{
    struct error unreadable = {STATUS_OK, ""};

    for (size_t i = 0; i < COUNT_OF(foreign_formats); i++)
        file->states[i] = NEW_ARRAY(char, foreign_formats[i]->state_bytes);
    for (const char *line; (line = lines_next(lines, &unreadable));) {
        file->findings.line = lines->number;
        read_line(file, line);
        lines->is_lenient = file->is_log;
        if (lines->number - file->last_useful_line > MAX_IDLE_LINES) {
            error_set(&unreadable, STATUS_INVALID,
                      "over %d lines in a row hold no problem, so the rest is not read",
                      MAX_IDLE_LINES);
            break;
        }
    }
    set_format(file, &own_format);
    for (size_t i = 0; i < COUNT_OF(foreign_formats); i++) {
        if (foreign_formats[i]->finish)
            foreign_formats[i]->finish(file->states[i], &file->findings);
        free(file->states[i]);
    }
    file->findings.line = lines->number;
    if (unreadable.status != STATUS_OK)
        report_bad_line(file, &unreadable, true);
}

/* The lists that come with pretune have the same paths in an installation as in the source tree,
 * unless the working folder has such a file. Returns `given` or `shipped`. */
static const char *locate(const char *given, char *shipped)
{
    char name[PATH_MAX];

    return strstr(given, "problems/") == given && access(given, F_OK) != 0 &&
                   path_format(name, "../share/pretune/%s", given) &&
                   path_beside_program(shipped, name) && access(shipped, F_OK) == 0
               ? shipped
               : given;
}

static void read_file(struct problem_list *list, const char *path, const struct format *format)
{
    char shipped[PATH_MAX];
    char *name = must_printable(strcmp(path, "-") == 0 ? "<stdin>" : path);
    struct file file = {findings_for(list, name), .named = format, .format = format};
    struct lines lines;
    struct error error;

    APPEND(list->names, list->name_count) = name;
    if (!lines_open(&lines, locate(path, shipped), &error)) {
        fprintf(stderr, "%s: %s\n", name, error.message);
        list->bad_count++;
        return;
    }
    read_lines(&file, &lines);
    if (!file.findings.any)
        fprintf(stderr, "%s: warning: it holds no problem%s%s\n", name,
                file.format->hint ? "; " : "", file.format->hint ? file.format->hint : "");
    lines_close(&lines);
    findings_free(&file.findings);
}

static const struct format *find_format(const char *name, struct error *error)
{
    char known[256];
    struct text text = text_on(known, sizeof known);

    if (strcasecmp(name, own_format.name) == 0)
        return &own_format;
    for (size_t i = 0; i < COUNT_OF(foreign_formats) && foreign_formats[i]->name; i++) {
        if (strcasecmp(name, foreign_formats[i]->name) == 0)
            return foreign_formats[i];
        text_add(&text, ", %s", foreign_formats[i]->name);
    }
    error_set(error, STATUS_INVALID, "unknown format '%.80s'; the formats are %s%s", name,
              own_format.name, known);
    return NULL;
}

void lists_read(struct problem_list *list, char *const *paths, int path_count, const char *format)
{
    struct error error;
    const struct format *named = format ? find_format(format, &error) : NULL;

    if (format && !named) {
        fprintf(stderr, "pretune: %s\n", error.message);
        list->bad_count++;
        return;
    }
    for (int i = 0; i < path_count; i++)
        read_file(list, paths[i], named);
}
