/* This module reads a text file line by line, and decompresses it if it is gzip data. An open
 * reader owns a file descriptor and a buffer of MAX_LIST_LINE_BYTES. */
#pragma once

#include <zlib.h>

#include "proto/base/error.h"

struct lines {
    gzFile stream;
    size_t number;
    bool is_lenient; /* drop NUL bytes and cut overlong lines, which are otherwise errors */
    char *buffer;
};

/* The path "-" is standard input. After a failure there is nothing to close. */
bool lines_open(struct lines *lines, const char *path, struct error *error);
void lines_close(struct lines *lines);

/* Returns the next line, without any byte order mark and without its LF, CRLF or CR. It is valid
 * until the next call. Returns NULL at the end of the file, and also after an error, which is the
 * only case in which `error` is set. */
const char *lines_next(struct lines *lines, struct error *error);
