#include "daemon/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "proto/base/text.h"

#define MESSAGE_BYTES 4096

static const struct {
    const char *plain, *journal;
} prefixes[] = {
    [LEVEL_ERROR] = {"pretuned: error: ", SD_ERR},
    [LEVEL_WARNING] = {"pretuned: warning: ", SD_WARNING},
    [LEVEL_INFO] = {"pretuned: info: ", SD_INFO},
    [LEVEL_DEBUG] = {"pretuned: debug: ", SD_DEBUG},
};

static _Atomic enum log_level threshold = LEVEL_INFO;

void log_set_level(enum log_level level)
{
    threshold = level;
}

/* JOURNAL_STREAM is also inherited by programs whose standard error goes elsewhere, so the device
 * and the inode that it names are compared with the actual ones. */
static bool is_journal(void)
{
    const char *named = getenv("JOURNAL_STREAM");
    struct stat status;
    char actual[48];

    if (!named || fstat(STDERR_FILENO, &status) != 0)
        return false;
    snprintf(actual, sizeof actual, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(named, actual) == 0;
}

void log_line(enum log_level level, const char *format, ...)
{
    char message[MESSAGE_BYTES];
    char line[5 * MESSAGE_BYTES];
    struct text text = text_on(line, sizeof line);
    va_list arguments;

    if (level > threshold)
        return;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    text_add(&text, "%s", is_journal() ? prefixes[level].journal : prefixes[level].plain);
    text_add_printable(&text, message);
    text_add(&text, "\n");
    fputs(line, stderr);
}
