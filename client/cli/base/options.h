/* This module parses the command line into one struct, which all commands share. Each option is one
 * row of the table in options.c, which also has its help text.
 *
 * The struct owns no memory. Its strings point into argv, and its request points into the struct
 * itself, so a copy is valid only as long as the original. */
#pragma once

#include <stdio.h>

#include "client/include/pretune.h"
#include "proto/base/error.h"
#include "proto/base/limits.h"

/* Options come in groups, and a command takes some of the groups. */
enum option_group {
    TAKES_GLOBAL = 1,
    TAKES_REQUEST = 2,
    TAKES_WAITING = 4,
    TAKES_TYPE = 8,
    TAKES_BANS = 16,
    TAKES_MISSED = 32,
    TAKES_PRELOAD = 64,
    TAKES_TARGET = 128,
    TAKES_ENGINE = 256,
    TAKES_FORMAT = 512,
    TAKES_SHARD = 1024,
    TAKES_CACHE_DIR = 2048,
    TAKES_FILTER = 4096,
    TAKES_LIST = 8192,
    TAKES_DRY_RUN = 16384,
    TAKES_FROM = 32768,
    TAKES_DOCTOR = 1 << 16,
    TAKES_PLANS = 1 << 17,
    TAKES_STATS = 1 << 18,
    TAKES_MATCH = 1 << 19,
    TAKES_SORT = 1 << 20,
    TAKES_REPORT = 1 << 21,
    TAKES_DATABASE = 1 << 22,
    TAKES_BUNDLE = 1 << 23,
    TAKES_LAST = 1 << 24,
};

struct options {
    const char *socket_path;
    const char *libs;
    const char *python;
    const char *type;
    const char *format;
    const char *shard;
    const char *cache_dir;
    const char *bundle;
    const char *gpu, *build, *list, *from;
    const char *since, *made_since; /* as typed; time_text_read() has accepted them */
    const char *match, *only, *sort, *output;
    uint32_t limit, interval_ms; /* 0 if not given */
    bool watch, reset, prometheus, reverse;
    bool no_plans;
    bool dry_run;
    bool missed;
    struct preload_options {
        const char *wait; /* seconds, as given; NULL for the default */
        bool no_wait, wait_matmul, frozen, strict, no_daemon, quiet;
        const char *lock, *record, *trace;
        const char *db;
        const char *device_profile; /* for a daemon that has to be started */
    } preload;
    bool json;
    bool bans;
    bool pins;
    bool help;
    bool version;
    pretune_request request;
    pretune_knob knobs[2 * MAX_KNOBS]; /* `request.knobs` points here */
    char knob_names[2 * MAX_KNOBS][48];

    const char *command; /* NULL if there is none */
    char **arguments;
    int argument_count;
    uint64_t given;    /* a bit for each row of the table whose option was given */
    uint64_t repeated; /* the same for those that were given more than once */
};

/* Options may stand before or after the command, but those of `run` end where its program begins.
 * The function reorders argv. After a failure `options` holds what was read until then. */
bool options_parse(int argc, char **argv, struct options *options, struct error *error);

/* Fails if an option was given that is in none of the groups, or together with its alternative. A
 * command that takes filters also fails if one is repeated, since only the last would count and
 * `clear` would then remove entries that the first rules out. */
bool options_check(const struct options *options, unsigned groups, struct error *error);
/* Prints a line of help for each option that is in one of the groups. */
void options_print(unsigned groups);
