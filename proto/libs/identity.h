/* What tells one build of a shared library from another, wherever its file lies. */
#pragma once

#include "proto/base/error.h"

#define IDENTITY_BYTES 33

/* A hash, in hex, of the files' GNU build ids; of the content for a file that has none. Nothing is
 * loaded or run. */
bool identity_of_files(const char *const *paths, size_t count, char identity[IDENTITY_BYTES],
                       struct error *error);

/* Whether the text has the form of one. */
bool identity_is_valid(const char *id);
