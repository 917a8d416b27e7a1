#include "client/cli/base/terminal.h"

#include <unistd.h>

#include "proto/base/memory.h"

#define MAX_CHARACTER_BYTES 4

struct escaper {
    FILE *raw;
    char held[MAX_CHARACTER_BYTES]; /* the start of a character, which the last write cut off */
    size_t held_bytes;
};

/* Says whether the bytes may be the start of a UTF-8 character that the next write completes. */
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
    struct escaper *escaper = context;
    char *text = NEW_ARRAY(char, escaper->held_bytes + bytes);
    const char *end = mempcpy(mempcpy(text, escaper->held, escaper->held_bytes), data, bytes);
    const char *at = text;

    while (at < end) {
        size_t length = *at == '\n' || *at == '\t' ? 1 : text_printable_bytes(at);
        if (length == 0 && may_be_cut_off(at, end))
            break;
        if (length == 0)
            fprintf(escaper->raw, "\\x%02x", (unsigned char)*at++);
        for (; length > 0; length--)
            putc_unlocked(*at++, escaper->raw);
    }
    escaper->held_bytes = (size_t)(end - at);
    memcpy(escaper->held, at, escaper->held_bytes);
    free(text);
    return fflush(escaper->raw) == 0 && !ferror(escaper->raw) ? (ssize_t)bytes : 0;
}

/* The raw stream is flushed after each write, so that a message reaches it in one piece. */
static FILE *open_escaper(struct escaper *escaper, FILE *raw, int buffering)
{
    FILE *stream = must(fopencookie(escaper, "w", (cookie_io_functions_t){.write = write_escaped}));

    escaper->raw = raw;
    setvbuf(raw, NULL, _IOFBF, BUFSIZ);
    setvbuf(stream, NULL, buffering, BUFSIZ);
    return stream;
}

void terminal_escape_errors(void)
{
    static struct escaper escaper;

    stderr = open_escaper(&escaper, stderr, _IOLBF);
}

void terminal_escape_output(void)
{
    static struct escaper escaper;

    stdout = open_escaper(&escaper, stdout, isatty(STDOUT_FILENO) ? _IOLBF : _IOFBF);
}
