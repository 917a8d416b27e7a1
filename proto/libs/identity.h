/* A library's identity is a hash that tells one build of it from another, wherever its file lies.
 * It is part of every entry's key. This module computes it by reading the files, and never loads or
 * runs them. It keeps no state, and any thread may call it. */
#pragma once

#include "proto/base/error.h"

#define IDENTITY_BYTES 33

/* Writes a hash, in hexadecimal, of the files' GNU build ids. A file that has none contributes its
 * whole content. Fails if a file cannot be read or is not 64-bit ELF. */
bool identity_of_files(const char *const *paths, size_t count, char identity[IDENTITY_BYTES],
                       struct error *error);

/* Says whether the text has the form of an identity. */
bool identity_is_valid(const char *id);
