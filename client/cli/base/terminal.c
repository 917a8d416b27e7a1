#include "client/cli/base/terminal.h"

#include <unistd.h>

#include "proto/base/memory.h"

#define MAX_CHARACTER_BYTES 4

struct filter {
    FILE *raw;
    char held[MAX_CHARACTER_BYTES]; /* the start of a character, which the last write cut off */
    size_t held_bytes;
};

static bool may_be_cut_off(const char *at, const char *end)
{
    if (end - at >= MAX_CHARACTER_BYTES)
        return false;
    while (at < end && (unsigned char)*at >= 0x80)
        at++;
    return at == end;
}

static ssize_t write_escaped(void *context, const char *data, size_t bytes)
{
    struct filter *filter = context;
    char *text = NEW_ARRAY(char, filter->held_bytes + bytes);
    const char *end = mempcpy(mempcpy(text, filter->held, filter->held_bytes), data, bytes);
    const char *at = text;

    while (at < end) {
        size_t length = *at == '\n' || *at == '\t' ? 1 : text_printable_bytes(at);
        if (length == 0 && may_be_cut_off(at, end))
            break;
        if (length == 0)
            fprintf(filter->raw, "\\x%02x", (unsigned char)*at++);
        for (; length > 0; length--)
            putc_unlocked(*at++, filter->raw);
    }
    filter->held_bytes = (size_t)(end - at);
    memcpy(filter->held, at, filter->held_bytes);
    free(text);
    return fflush(filter->raw) == 0 && !ferror(filter->raw) ? (ssize_t)bytes : 0;
}

/* The raw stream is flushed after each write, so that a message reaches it in one piece. */
static FILE *open_filter(struct filter *filter, FILE *raw, int buffering)
{
    FILE *stream = must(fopencookie(filter, "w", (cookie_io_functions_t){.write = write_escaped}));

    filter->raw = raw;
    setvbuf(raw, NULL, _IOFBF, BUFSIZ);
    setvbuf(stream, NULL, buffering, BUFSIZ);
    return stream;
}

void terminal_escape_errors(void)
{
    static struct filter filter;

    stderr = open_filter(&filter, stderr, _IOLBF);
}

void terminal_escape_output(void)
{
    static struct filter filter;

    stdout = open_filter(&filter, stdout, isatty(STDOUT_FILENO) ? _IOLBF : _IOFBF);
}
