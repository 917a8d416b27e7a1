/* The options that narrow an export, an import or a retune, as a Filter. */
#ifndef CLIENT_CLI_SELECTION_H
#define CLIENT_CLI_SELECTION_H

#include "client/cli/commands.h"

/* The filter points into it. All zeros can be freed. */
struct selection {
    Pretune__Filter filter;
    struct library_set libraries;
};

/* `build` is a version, an id, a folder of libraries, or NULL. */
bool selection_read(struct selection *selection, const struct options *options, const char *build,
                    struct error *error);
void selection_free(struct selection *selection);

#endif
