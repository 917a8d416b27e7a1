/* cudnn-frontend's errata file: rules that keep engines from being used. */
#ifndef DAEMON_CACHE_ERRATA_H
#define DAEMON_CACHE_ERRATA_H

#include "daemon/cache/rows.h"

/* Once, at start. The rules never change afterwards, so any thread may read them. */
bool errata_load(const char *path, struct error *error);

/* Adds a pattern, with its reason, for each rule that holds for the problem in that version. */
void errata_add_patterns(const char *problem, const char *cudnn_version,
                         struct candidates *patterns);

#endif
