/* This module turns the options that narrow a command to some entries, such as --type, --gpu,
 * --build and --list, into the Filter message that requests carry. */
#pragma once

#include "client/cli/base/options.h"
#include "proto/libs/libraries.h"

/* The filter points into this struct and into the options, so neither may move. The caller starts
 * it as all zeros, and calls filter_options_free() after a failure too. */
struct filter_options {
    Pretune__Filter filter;
    struct library_set libraries;
    char gpu[256];
};

/* Reads --type, --gpu, --list and --no-plans, without the daemon. `build` narrows the filter to one
 * build of the libraries: it is a version, an id, a folder of libraries, or NULL for any. */
bool filter_options_read(struct filter_options *narrowing, const struct options *options,
                         const char *build, struct error *error);

/* Calls filter_options_read() with the build that --build, --libs or --python names. Under --device
 * it also asks the daemon for that GPU's model. */
bool filter_options_resolve(struct filter_options *narrowing, const struct options *options,
                            struct error *error);
void filter_options_free(struct filter_options *narrowing);
