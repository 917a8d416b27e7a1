/* Other tools' lists and logs. A format is given a file's lines one by one, and tells `findings`
 * of the problems in them. */
#pragma once

#include "client/formats/findings.h"

#define BLANKS " \t\v\f"

struct format {
    const char *name;
    const char *hint; /* for a file that holds no problem */
    /* True if the line is surely of this format, with a problem in it or not. `state` starts as
     * that many zero bytes. */
    bool (*read)(void *state, const char *line, struct findings *findings);
    size_t state_bytes;
    /* Optional: the file has ended, so it reports what is half read, and frees what it holds. */
    void (*finish)(void *state, struct findings *findings);
};

extern const struct format miopen_format;
extern const struct format tunableop_format;
extern const struct format cudnn_log_format;
extern const struct format cublaslt_log_format;
extern const struct format frontend_format;
