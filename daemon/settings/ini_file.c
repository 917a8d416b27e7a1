#include "daemon/settings/ini_file.h"

#include <ctype.h>
#include <ini.h>
#include <strings.h>

#include "daemon/base/intern.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/base/text.h"

/* Returns the file's text without a byte order mark, which the caller frees, or NULL on failure. */
static char *read_text(const char *path, struct error *error)
{
    FILE *file = fopen(path, "re");
    char *text = NEW_ARRAY(char, MAX_CONFIG_BYTES + 1);
    size_t bytes = file ? fread(text, 1, MAX_CONFIG_BYTES + 1, file) : 0;
    char *result = NULL;

    if (!file || ferror(file))
        error_set(error, STATUS_INVALID, "cannot read %s: %m", path);
    else if (strlen(text) != bytes)
        error_set(error, STATUS_INVALID, "%s is UTF-16 or not text; save it as UTF-8", path);
    else if (bytes > MAX_CONFIG_BYTES)
        error_set(error, STATUS_INVALID, "%s is over the limit of %s", path,
                  text_size(MAX_CONFIG_BYTES).text);
    else
        result = must_strdup(text + (strstr(text, UTF8_BOM) == text ? strlen(UTF8_BOM) : 0));
    if (file)
        fclose(file);
    free(text);
    return result;
}

struct reading {
    struct ini_line line;
    char *rest;
    ini_line_handler *handler;
    void *context;
    struct error *error;
};

/* Gives inih the next line, and counts it, since inih does not pass the number to on_value(). */
static char *next_line(char *buffer, int size, void *context)
{
    struct reading *reading = context;

    if (!reading->rest)
        return NULL;
    reading->line.number++;
    snprintf(buffer, (size_t)size, "%s", strsep(&reading->rest, "\n"));
    return buffer;
}

/* Returns NULL if the value opens a quote and does not close it. */
static const char *unquote(const char *value)
{
    size_t length = strlen(value);

    if (*value != '"' && *value != '\'')
        return intern(value);
    return length >= 2 && value[length - 1] == *value ? intern_take(strndup(value + 1, length - 2))
                                                      : NULL;
}

static int on_value(void *context, const char *section, const char *key, const char *value)
{
    struct reading *reading = context;
    bool is_plain = !*section || strcasecmp(section, "daemon") == 0;
    char *name = is_plain ? must_strdup(key) : must_format("%s-%s", section, key);

    for (char *c = name; *c; c++)
        *c = (char)(*c == '_' ? '-' : tolower((unsigned char)*c));
    reading->line.name = intern_take(name);
    reading->line.value = unquote(value);
    if (!reading->line.value)
        return fail(reading->error, STATUS_INVALID,
                    "the quote is not closed; # or ; after a blank starts a comment, even in one");
    return reading->handler(reading->context, &reading->line, reading->error);
}

bool ini_file_read(const char *path, ini_line_handler *handler, void *context, struct error *error)
{
    char *text = read_text(path, error);
    struct reading reading = {{.path = intern(path)}, text, handler, context, error};

    if (!text)
        return false;
    for (char *c = text; (c = strchr(c, '\r')); c++)
        *c = c[1] == '\n' ? ' ' : '\n';
    ini_allow_multiline = ini_use_stack = ini_allow_realloc = false;
    ini_stop_on_first_error = true;
    ini_inline_comment_prefixes = "#;";
    ini_initial_alloc = ini_max_line = MAX_CONFIG_BYTES + 3;
    /* This error stands if inih itself refuses a line. It does not quote the line, which may hold a
     * secret. */
    error_set(error, STATUS_INVALID, "the line is not NAME = VALUE, a [section] or a comment");
    int line = ini_parse_stream(next_line, &reading, on_value, &reading);
    free(text);
    return line == 0 || fail(error, STATUS_INVALID, "%s:%d: %s", path, line, error->message);
}

const char *ini_file_path_of(const struct ini_line *line)
{
    const char *home = path_from_environment("HOME");
    const char *slash = strrchr(line->path, '/');

    if (home && strncmp(line->value, "~/", 2) == 0)
        return intern_take(must_format("%s%s", home, line->value + 1));
    if (*line->value == '/' || !slash)
        return line->value;
    return intern_take(must_format("%.*s/%s", (int)(slash - line->path), line->path, line->value));
}

const char *ini_file_read_secret(const char *path, struct error *error)
{
    char *text = read_text(path, error);
    const char *secret = NULL;

    if (!text)
        return NULL;
    const char *start = text + strspn(text, "\r\n");
    const char *end = start + strcspn(start, "\r\n");
    if (end == start || end[strspn(end, " \t\r\n")])
        error_set(error, STATUS_INVALID, "%s must hold one line, the password", path);
    else
        secret = intern_take(strndup(start, (size_t)(end - start)));
    free(text);
    return secret;
}
