#include "client/cli/base/time_text.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "proto/base/error.h"

static const struct {
    const char *pattern, *name;
    double ms;
} units[] = {
    {"w?(eek?(s))", NULL, 7 * 864e5}, {"d?(ay?(s))", "d", 864e5},     {"h?(?(ou)r?(s))", "h", 36e5},
    {"m?(in?(ute)?(s))", "min", 6e4}, {"s?(ec?(ond)?(s))", "s", 1e3},
};

static bool read_ago(const char *text, int64_t *unix_ms)
{
    char *unit;
    double count = strtod(text, &unit);

    for (size_t i = 0; i < COUNT_OF(units) && count > 0; i++) {
        if (fnmatch(units[i].pattern, unit + strspn(unit, " \t"), FNM_EXTMATCH | FNM_CASEFOLD) ==
            0) {
            double then = 1e3 * (double)time(NULL) - count * units[i].ms;
            *unix_ms = then > 0 ? (int64_t)then : 0;
            return true;
        }
    }
    return false;
}

bool time_text_read(const char *text, int64_t *unix_ms)
{
    static const char *const formats[] = {"%F", "%F %R", "%F %T", "%FT%R", "%FT%T"};

    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct tm parts = {.tm_isdst = -1};
        const char *end = strptime(text, formats[i], &parts);
        int day = parts.tm_mday;
        if (end && !*end) {
            *unix_ms = 1000 * (int64_t)mktime(&parts);
            return parts.tm_mday == day && *unix_ms >= 0;
        }
    }
    return read_ago(text, unix_ms);
}

struct time_text time_text_date(int64_t unix_ms)
{
    struct time_text result = {"?"};
    time_t seconds = unix_ms / 1000;
    struct tm parts;

    if (localtime_r(&seconds, &parts))
        strftime(result.text, sizeof result.text, "%F %R", &parts);
    return result;
}

struct time_text time_text_duration(double ms)
{
    struct time_text result;
    size_t i = 0;

    while (i < COUNT_OF(units) && (!units[i].name || ms < units[i].ms))
        i++;
    if (i < COUNT_OF(units))
        snprintf(result.text, sizeof result.text, "%.1f %s", ms / units[i].ms, units[i].name);
    else
        snprintf(result.text, sizeof result.text, "%.0f ms", ms);
    return result;
}
