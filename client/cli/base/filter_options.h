/* The options that narrow a command to some entries, as a Filter. */
#pragma once

#include "client/cli/base/cli.h"

/* The filter points into it. All zeros can be freed. */
struct selection {
    Pretune__Filter filter;
    struct library_set libraries;
    char gpu[256];
};

/* `build` is a version, an id, a folder of libraries, or NULL. */
bool selection_read(struct selection *selection, const struct options *options, const char *build,
                    struct error *error);

/* The same, with the build of --build, --libs or --python, and the model of --device. */
bool selection_resolve(struct selection *selection, const struct options *options,
                       struct error *error);
void selection_free(struct selection *selection);
