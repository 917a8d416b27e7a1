#include "client/cli/options.h"

#include <getopt.h>
#include <math.h>
#include <stdlib.h>

#include "proto/candidate.h"
#include "proto/text.h"

/* Each returns false for a value that it cannot read. */
static bool set_socket(struct options *options, const char *value)
{
    options->socket_path = value;
    return *value;
}

static bool set_libs(struct options *options, const char *value)
{
    options->libs = value;
    return *value;
}

static bool set_python(struct options *options, const char *value)
{
    options->python = value;
    return *value;
}

static bool set_type(struct options *options, const char *value)
{
    options->type = value;
    return *value;
}

static bool set_device(struct options *options, const char *value)
{
    options->request.device = value;
    return *value;
}

static bool set_effort(struct options *options, const char *value)
{
    int effort = effort_from_name(value);

    options->request.effort = (pretune_effort)effort;
    return effort >= 0;
}

static bool set_workspace_limit(struct options *options, const char *value)
{
    options->request.has_workspace_limit = true;
    return text_read_size(value, &options->request.workspace_limit_bytes);
}

static bool set_candidates(struct options *options, const char *value)
{
    uint64_t count = 0;
    bool ok = text_read_number(value, UINT32_MAX, &count) && count > 0;

    options->request.max_candidates = (uint32_t)count;
    return ok;
}

static bool set_deadline(struct options *options, const char *value)
{
    char *end;
    double milliseconds = ceil(1e3 * strtod(value, &end));

    if (*end || !(milliseconds > 0 && milliseconds < PRETUNE_NO_DEADLINE))
        return false;
    options->request.deadline_ms = (uint32_t)milliseconds;
    return true;
}

#define SWITCH(field) .offset = offsetof(struct options, field)

/* An option has a value that `set` reads, or excludes a note, or selects a mode, or is a switch. */
static const struct flag {
    const char *name;
    enum option_group group;
    const char *help;
    const char *value;
    bool (*set)(struct options *options, const char *value);
    uint32_t excludes;
    pretune_mode mode;
    size_t offset;
} flags[] = {
    {"effort", TAKES_REQUEST, "heuristic, quick (the default) or exhaustive", "LEVEL",
     .set = set_effort},
    {"workspace-limit", TAKES_REQUEST,
     "a size such as 64MiB (default: a quarter of the GPU's memory)", "SIZE",
     .set = set_workspace_limit},
    {"deterministic", TAKES_REQUEST, "only candidates that repeat their results bit for bit",
     .excludes = PRETUNE_NOTE_NONDETERMINISTIC},
    {"no-tf32", TAKES_REQUEST, "only candidates that keep f32's precision",
     .excludes = PRETUNE_NOTE_TF32},
    {"allow-down-convert", TAKES_REQUEST, "also candidates that convert f32 inputs to f16",
     SWITCH(request.allow_down_convert)},
    {"candidates", TAKES_REQUEST, "how many of the ranking to show, from 1", "N",
     .set = set_candidates},
    {"device", TAKES_REQUEST, "a GPU's ordinal or UUID (default: the first)", "GPU",
     .set = set_device},
    {"libs", TAKES_REQUEST, "the folder of the cuDNN and cuBLASLt to answer for", "DIR",
     .set = set_libs},
    {"python", TAKES_REQUEST, "the interpreter whose wheels to answer for", "EXE",
     .set = set_python},
    {"deadline", TAKES_WAITING, "the seconds to wait at most; the tuning then goes on", "SECONDS",
     .set = set_deadline},
    {"background", TAKES_WAITING, "queue the tuning and return", .mode = PRETUNE_MODE_BACKGROUND},
    {"type", TAKES_TYPE, "one problem type, such as conv_forward", "TYPE", .set = set_type},
    {"bans", TAKES_BANS, "lift the bans too", SWITCH(bans)},
    {"socket", TAKES_GLOBAL, "the daemon's socket (default: PRETUNE_SOCKET, the system's, yours)",
     "PATH", .set = set_socket},
    {"json", TAKES_GLOBAL, "print JSON", SWITCH(json)},
    {"help", TAKES_GLOBAL, "print this help, or a command's", SWITCH(help)},
    {"version", TAKES_GLOBAL, "print the version", SWITCH(version)},
};

static bool apply(const struct flag *flag, const char *value, struct options *options,
                  struct error *error)
{
    options->given |= 1U << (flag - flags);
    options->request.excluded_notes |= flag->excludes;
    if (flag->mode)
        options->request.mode = flag->mode;
    if (flag->offset)
        *((bool *)options + flag->offset) = true;
    return !flag->set || flag->set(options, value) ||
           fail(error, STATUS_INVALID, "--%s cannot be \"%.80s\"; it takes %s", flag->name, value,
                flag->help);
}

bool options_parse(int argc, char **argv, struct options *options, struct error *error)
{
    struct option table[COUNT_OF(flags) + 1] = {0};

    *options = (struct options){.request = PRETUNE_REQUEST_INIT};
    options->request.deadline_ms = PRETUNE_NO_DEADLINE;
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        table[i] = (struct option){flags[i].name, flags[i].value != NULL, NULL, (int)i};
    for (int found; (found = getopt_long(argc, argv, ":h", table, NULL)) != -1;) {
        if (found == 'h')
            options->help = true;
        else if (found >= (int)COUNT_OF(flags))
            return fail(error, STATUS_INVALID, "%s %s; see pretune --help", argv[optind - 1],
                        found == ':' ? "needs a value" : "is not an option");
        else if (!apply(&flags[found], optarg, options, error))
            return false;
    }
    options->command = optind < argc ? argv[optind++] : NULL;
    options->arguments = argv + optind;
    options->argument_count = argc - optind;
    return true;
}

bool options_check(const struct options *options, unsigned groups, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if ((options->given & 1U << i) && !(flags[i].group & groups))
            return fail(error, STATUS_INVALID, "%s does not take --%s", options->command,
                        flags[i].name);
    return true;
}

void options_print(unsigned groups)
{
    char left[64];

    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (!(flags[i].group & groups))
            continue;
        snprintf(left, sizeof left, "--%s %s", flags[i].name, flags[i].value ? flags[i].value : "");
        printf("  %-23s %s\n", left, flags[i].help);
    }
}
