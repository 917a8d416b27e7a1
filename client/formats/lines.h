/* The lines of a file, which may be compressed with gzip. */
#pragma once

#include <zlib.h>

#include "proto/base/error.h"

struct lines {
    gzFile stream;
    size_t number;
    bool is_lenient; /* drop NUL bytes and cut endless lines, which are otherwise errors */
    char *buffer;
};

/* "-" is standard input. On failure there is nothing to close. */
bool lines_open(struct lines *lines, const char *path, struct error *error);
void lines_close(struct lines *lines);

/* The next line, without any BOM or its end: LF, CRLF or CR. It lives until the next call. NULL at
 * the end, and with `error` set if that came early. */
const char *lines_next(struct lines *lines, struct error *error);
