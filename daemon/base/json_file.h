/* The JSON files that the daemon's flags name. */
#pragma once

#include <jansson.h>

/* NULL, with the cause in `flaw`, if it cannot be read. */
json_t *json_file_load(const char *path, json_error_t *flaw);
