#include "client/formats/lines.h"

#include <fcntl.h>
#include <unistd.h>

#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

bool lines_open(struct lines *lines, const char *path, struct error *error)
{
    int fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return fail(error, STATUS_INVALID, "cannot read: %m");
    *lines = (struct lines){.stream = must(gzdopen(fd, "r")),
                            .buffer = NEW_ARRAY(char, MAX_LIST_LINE_BYTES)};
    gzbuffer(lines->stream, 64 * KIB);
    return true;
}

void lines_close(struct lines *lines)
{
    gzclose(lines->stream);
    free(lines->buffer);
}

static bool ended_well(gzFile stream, struct error *error)
{
    int code;

    gzerror(stream, &code);
    if (code == Z_ERRNO)
        return fail(error, STATUS_INVALID, "cannot read: %m");
    return code == Z_OK || fail(error, STATUS_INVALID, "the gzip data is %s",
                                code == Z_BUF_ERROR ? "cut short" : "damaged");
}

/* Gives up on a stream that is not text, such as /dev/zero or a model's weights. */
static bool refuse(int c, struct error *error)
{
    if (c == '\0')
        return fail(error, STATUS_INVALID,
                    "a NUL byte, so this is UTF-16 or not text; save the list as UTF-8");
    return fail(error, STATUS_INVALID, "a line of over %s, so this is not a list of problems",
                text_size(MAX_LIST_LINE_BYTES).text);
}

static bool read_line(struct lines *lines, struct error *error)
{
    gzFile stream = lines->stream;
    char *line = lines->buffer;
    size_t length = 0;
    int c;

    while ((c = gzgetc(stream)) >= 0 && c != '\n' && c != '\r') {
        if (c != '\0' && length < MAX_LIST_LINE_BYTES)
            line[length++] = (char)c;
        else if (!lines->is_lenient)
            return refuse(c, error);
    }
    line[length] = '\0';
    if (c < 0)
        return ended_well(stream, error) && length > 0;
    if (c == '\r' && (c = gzgetc(stream)) >= 0 && c != '\n')
        gzungetc(c, stream);
    return true;
}

const char *lines_next(struct lines *lines, struct error *error)
{
    size_t bom = strlen(UTF8_BOM);

    lines->number++;
    if (!read_line(lines, error))
        return NULL;
    /* A byte order mark may start any line, since files are often joined with cat. */
    return lines->buffer + (strncmp(lines->buffer, UTF8_BOM, bom) == 0 ? bom : 0);
}
