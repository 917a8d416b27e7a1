/* The JSON files that the daemon's flags name. */
#ifndef DAEMON_BASE_JSON_FILE_H
#define DAEMON_BASE_JSON_FILE_H

#include <jansson.h>

/* NULL, with the cause in `flaw`, if it cannot be read. */
json_t *json_file_load(const char *path, json_error_t *flaw);

#endif
