#include "client/run/variables.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "proto/base/paths.h"

#define SEPARATORS ", \t\r\n"
#define MAX_WAIT_MS (INT64_C(24) * 3600 * 1000)

bool variables_is_on(const char *variable)
{
    const char *value = path_from_environment(variable);

    return value && strcmp(value, "0") != 0;
}

/* This avoids strtod(), since the program may have set a locale with a decimal comma. */
bool variables_read_wait(const char *text, int64_t *wait_ms)
{
    const char *start = text;
    int64_t total_ms = 0;

    for (; *text >= '0' && *text <= '9' && total_ms <= MAX_WAIT_MS; text++)
        total_ms = 10 * total_ms + INT64_C(1000) * (*text - '0');
    if (*text == '.')
        for (int64_t unit_ms = 100; *++text >= '0' && *text <= '9'; unit_ms /= 10)
            total_ms += unit_ms * (*text - '0');
    if (*text || !strpbrk(start, "0123456789") || total_ms > MAX_WAIT_MS)
        return false;
    *wait_ms = total_ms;
    return true;
}

bool variables_read_types(const char *text, uint32_t *types, struct error *error)
{
    bool ok = true;

    *types = 0;
    for (size_t length; text += strspn(text, SEPARATORS), *text; text += length) {
        char name[64];
        length = strcspn(text, SEPARATORS);
        snprintf(name, sizeof name, "%.*s", (int)length, text);
        if (strcasecmp(name, "all") == 0) {
            *types = UINT32_MAX;
            continue;
        }
        const struct problem_type *type = problem_type_find(name, error);
        if (type)
            *types |= 1U << (type - problem_types);
        ok = ok && type;
    }
    return ok;
}
