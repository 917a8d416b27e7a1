#include "daemon/config.h"

#include <ctype.h>
#include <ini.h>
#include <strings.h>

#include "proto/limits.h"
#include "proto/memory.h"
#include "proto/text.h"

static char **kept;
static size_t kept_count;

static char *keep(char *text)
{
    APPEND(kept, kept_count) = must(text);
    return text;
}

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
        result = keep(strdup(text + (strstr(text, UTF8_BOM) == text ? strlen(UTF8_BOM) : 0)));
    if (file)
        fclose(file);
    free(text);
    return result;
}

struct reading {
    config_taker *take;
    struct error *error;
};

static const char *unquote(const char *value)
{
    size_t length = strlen(value);
    bool quoted = length >= 2 && strchr("\"'", *value) && value[length - 1] == *value;

    return keep(quoted ? strndup(value + 1, length - 2) : strdup(value));
}

static int on_value(void *context, const char *section, const char *key, const char *value)
{
    const struct reading *reading = context;
    bool is_plain = !*section || strcasecmp(section, "daemon") == 0;
    char name[128];

    snprintf(name, sizeof name, "%s%s%s", is_plain ? "" : section, is_plain ? "" : "-", key);
    for (char *c = name; *c; c++)
        *c = (char)(*c == '_' ? '-' : tolower((unsigned char)*c));
    return reading->take(name, unquote(value), reading->error);
}

bool config_read(const char *path, config_taker *take, struct error *error)
{
    char *text = read_text(path, error);

    if (!text)
        return false;
    for (char *c = text; (c = strchr(c, '\r')); c++)
        *c = c[1] == '\n' ? ' ' : '\n';
    ini_allow_multiline = ini_use_stack = false;
    ini_allow_realloc = ini_stop_on_first_error = true;
    ini_inline_comment_prefixes = "#;";
    ini_max_line = MAX_CONFIG_BYTES + 3;
    /* It may hold a secret, so it is not quoted. */
    error_set(error, STATUS_INVALID, "the line is not NAME = VALUE, a [section] or a comment");
    int line = ini_parse_string(text, on_value, &(struct reading){take, error});
    return line == 0 || fail(error, STATUS_INVALID, "%s:%d: %s", path, line, error->message);
}

const char *config_read_secret(const char *path, struct error *error)
{
    char *text = read_text(path, error);

    if (!text)
        return NULL;
    text += strspn(text, "\r\n");
    char *end = text + strcspn(text, "\r\n");
    if (end == text || end[strspn(end, " \t\r\n")]) {
        error_set(error, STATUS_INVALID, "%s must hold one line, the password", path);
        return NULL;
    }
    *end = '\0';
    return text;
}

const char *config_resolve(const char *config_path, const char *path)
{
    const char *slash = strrchr(config_path, '/');

    return *path == '/' || !slash
               ? path
               : keep(must_format("%.*s/%s", (int)(slash - config_path), config_path, path));
}
