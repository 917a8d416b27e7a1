/* The daemon's list of what programs asked for and did not wait for. */
#pragma once

#include "client/cli/base/cli.h"
#include "client/formats/lists.h"

/* Problems for one set of libraries. */
struct part {
    pretune_client *client;
    struct problem_list list;
};

struct parts {
    struct part *items;
    size_t count;
};

/* Appends a part for each set of libraries that the list names. */
bool missed_read(const struct options *options, struct parts *parts, struct error *error);
