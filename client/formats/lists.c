#include "client/formats/file.h"

#include <strings.h>

#include "client/formats/lines.h"
#include "proto/base/memory.h"
#include "proto/problem/key.h"

/* It alone has no other lines between its problems, so it is read here. */
static const struct format own_format = {.name = "pretune"};

/* A program may write several logs to one stream, so each line is offered to these in turn. */
static const struct format *const others[] = {
    &cudnn_log_format, &cublaslt_log_format, &miopen_format, &tunableop_format, &frontend_format,
};

struct file {
    struct findings findings;
    const struct format *named; /* by the user */
    const struct format *format;
    bool is_log;             /* a line was of another tool's format */
    size_t last_useful_line; /* that held a problem, or was of another tool's format */
    void *states[COUNT_OF(others)];
    /* Until the format is known, a bad line may be a program's output ahead of its log. */
    char **held;
    size_t held_count;
    size_t bad_count;
};

const struct format *file_find_format(const char *name, struct error *error)
{
    char known[256];
    struct text text = text_on(known, sizeof known);

    if (strcasecmp(name, own_format.name) == 0)
        return &own_format;
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (strcasecmp(name, others[i]->name) == 0)
            return others[i];
        text_add(&text, ", %s", others[i]->name);
    }
    error_set(error, STATUS_INVALID, "unknown format '%.80s'; the formats are %s%s", name,
              own_format.name, known);
    return NULL;
}

static void decide(struct file *file, const struct format *format)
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

static void complain(struct file *file, const struct error *error)
{
    char *message = NULL;

    if (asprintf(&message, "%s:%zu: %s\n", file->findings.file, file->findings.line,
                 error->message) < 0)
        must(NULL);
    if (!file->format) {
        APPEND(file->held, file->held_count) = message;
        file->bad_count++;
        return;
    }
    fputs(message, stderr);
    free(message);
    file->findings.list->bad_count++;
    file->findings.any = true;
}

static bool read_own(struct file *file, const char *line, struct error *error)
{
    struct findings *findings = &file->findings;
    struct problem_key key;

    if (!key_read(line, &key, error))
        return false;
    decide(file, &own_format);
    lists_add(findings->list, findings->file, findings->line, key_line(&key));
    findings->any = true;
    file->last_useful_line = findings->line;
    key_free(&key);
    return true;
}

static bool read_other(struct file *file, const char *line)
{
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if ((!file->named || file->named == others[i]) &&
            others[i]->read(file->states[i], line, &file->findings)) {
            decide(file, others[i]);
            file->last_useful_line = file->findings.line;
            return true;
        }
    }
    return false;
}

/* Much cheaper than reading the line. */
static bool starts_with_type(const char *text)
{
    size_t length = strcspn(text, BLANKS "[");

    for (int i = 0; i < TYPE_COUNT; i++)
        if (strlen(problem_types[i].name) == length &&
            strncasecmp(text, problem_types[i].name, length) == 0)
            return true;
    return false;
}

static void read_line(struct file *file, const char *line)
{
    const char *text = line + strspn(line, BLANKS);
    struct error error;

    if (*text == '#' || (*text == '\0' && strlen(line) <= MAX_GRAPH_BYTES))
        return;
    if (file->format != &own_format) {
        if (!file->named && starts_with_type(text) && read_own(file, line, &error))
            return;
        file->is_log |= read_other(file, line);
        if (file->format)
            return;
    }
    if (!file->format && file->held_count == MAX_HELD_COMPLAINTS)
        file->bad_count++;
    else if (!read_own(file, line, &error))
        complain(file, &error);
}

static void read_lines(struct file *file, struct lines *lines)
{
    struct error unreadable = {STATUS_OK, ""};

    for (size_t i = 0; i < COUNT_OF(others); i++)
        file->states[i] = NEW_ARRAY(char, others[i]->state_bytes);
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
    decide(file, &own_format);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (others[i]->finish)
            others[i]->finish(file->states[i], &file->findings);
        free(file->states[i]);
    }
    file->findings.line = lines->number;
    if (unreadable.status != STATUS_OK)
        complain(file, &unreadable);
}

void file_read(struct problem_list *list, const char *path, const struct format *format)
{
    char *name = must_printable(strcmp(path, "-") == 0 ? "<stdin>" : path);
    struct file file = {findings_for(list, name), .named = format, .format = format};
    struct lines lines;
    struct error error;

    APPEND(list->names, list->name_count) = name;
    if (!lines_open(&lines, path, &error)) {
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
