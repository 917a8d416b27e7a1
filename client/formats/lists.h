/* This module reads the files of problems that users give to commands such as `pretune warm`. A
 * file is a list in pretune's own syntax, or another tool's list or log in one of the formats of
 * format.h.
 *
 * A file of any length is read in bounded memory, apart from the problems that it yields. Reading
 * blocks the calling thread, and leaves no file open. */
#pragma once

#include "client/formats/problem_list.h"

/* Adds the problems of the files to `list`. The path "-" is standard input. `format` names the
 * files' format, in any letter case. If it is NULL, the first line of a file that surely belongs to
 * some format decides.
 *
 * Each bad line or file is reported on standard error and counted in `list->bad_count`, and the
 * rest is still read. */
void lists_read(struct problem_list *list, char *const *paths, int path_count, const char *format);
