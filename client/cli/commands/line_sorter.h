/* Sorts more lines than memory holds. SQLite does the work, in temporary files that it removes. */
#pragma once

#include <sqlite3.h>

#include "proto/base/error.h"

struct line_sorter {
    sqlite3 *db;
    sqlite3_stmt *insert;
    struct error failure; /* the first, which line_sorter_end() reports */
};

void line_sorter_start(struct line_sorter *sorter);

/* Lines are ordered by ascending `number`, then by `name` as strverscmp() has it, and then as they
 * were added. */
void line_sorter_add(struct line_sorter *sorter, double number, const char *name, const char *line);

/* Calls `visit` with the first `limit` lines, or with all for 0, and frees the sorter. With a NULL
 * `visit` it only frees it. */
bool line_sorter_end(struct line_sorter *sorter, bool reverses_names, size_t limit,
                     void (*visit)(void *context, const char *line), void *context,
                     struct error *error);
