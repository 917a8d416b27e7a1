/* One file of problems, in whichever format. */
#pragma once

#include "client/formats/format.h"

/* Finds a format by name, in any letter case. */
const struct format *file_find_format(const char *name, struct error *error);

/* Adds the file's problems, and names what is bad on standard error. With no `format`, the first
 * line that is surely of one decides. */
void file_read(struct problem_list *list, const char *path, const struct format *format);
