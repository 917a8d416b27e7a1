/* What pretune retune works on, and its report. */
#pragma once

#include "client/cli/base/cli.h"

struct winner {
    char algo[48];  /* empty if there is none */
    double time_us; /* 0 if it was not measured */
};

struct retuned {
    Pretune__ListedEntry *old; /* without its candidates */
    struct winner before, after;
    Pretune__Status status;
    char *error; /* NULL with STATUS_OK */
    bool cached, noisy;
};

struct retuning {
    struct retuned *items; /* the most used first */
    size_t count;
    const pretune_client *client;
    Pretune__Environment *environment; /* that they are tuned for */
    double started_us;
};

/* Returns how many failed. */
size_t retune_report(const struct retuning *retuning, bool as_json);
