/* This module reads the JSON files that settings name: the errata and the device profile. It skips
 * a byte order mark, and refuses an object that has a key twice. It keeps no state. */
#pragma once

#include <jansson.h>

/* Returns a value for the caller to release with json_decref(). If the file cannot be read or
 * parsed, it returns NULL and puts the cause into `flaw`. */
json_t *json_file_load(const char *path, json_error_t *flaw);
