/* A format is a reader of another tool's lists or logs. This header gives the interface that all of
 * them implement, and lists them.
 *
 * lists.c passes a file's lines to a format one by one, and the format reports the problems in them
 * to `findings`. A format keeps what it needs between lines in its `state`, of which there is one
 * for each file. Adding a format takes a file of its own, a line here and an item of the table in
 * lists.c.
 *
 * A format understands all of a record, or refuses it with the cause. It never ignores a part that
 * it does not know. */
#pragma once

#include "client/formats/findings.h"

#define BLANKS " \t\v\f"

struct format {
    const char *name; /* NULL if users cannot name it */
    const char *hint; /* tells users how to make such a file, if theirs holds no problem */
    /* Returns true if the line is surely of this format, whether or not it holds a problem. `state`
     * starts as `state_bytes` zero bytes. */
    bool (*read)(void *state, const char *line, struct findings *findings);
    /* If it is not NULL, this is given the line after each one that the format has recognised,
     * ahead of everything else. It returns true if that line is more of the same record. */
    bool (*read_more)(void *state, const char *line, struct findings *findings);
    size_t state_bytes;
    /* If it is not NULL, this is called at the end of the file. It reports what is half read, and
     * frees what the state holds. */
    void (*finish)(void *state, struct findings *findings);
};

extern const struct format miopen_format;
extern const struct format tunableop_format;
extern const struct format cudnn_log_format;
extern const struct format cublaslt_log_format;
extern const struct format frontend_format;
extern const struct format unread_format;
