#include "client/cli/base/options.h"

#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "client/cli/base/entry_filter.h"
#include "client/cli/base/time_text.h"
#include "client/cli/base/top_entries.h"
#include "client/run/variables.h"
#include "proto/base/text.h"
#include "proto/result/candidate.h"

/* Each of these readers stores an option's value in a field of struct options, and returns false if
 * the value is not of its kind. */
static bool read_text(const char *value, void *text)
{
    *(const char **)text = value;
    return *value;
}

static bool read_wait(const char *value, void *text)
{
    return read_text(value, text) && variables_read_wait(value, &(int64_t){0});
}

static bool read_time(const char *value, void *text)
{
    return read_text(value, text) && time_text_read(value, &(int64_t){0});
}

static bool read_effort(const char *value, void *field)
{
    int effort = effort_from_name(value);

    *(pretune_effort *)field = (pretune_effort)effort;
    return effort >= 0;
}

static bool read_workspace_limit(const char *value, void *field)
{
    pretune_request *request = field;

    request->has_workspace_limit = true;
    return text_read_size(value, &request->workspace_limit_bytes);
}

static bool read_count(const char *value, void *count)
{
    uint64_t read = 0;
    bool ok = text_read_number(value, UINT32_MAX, &read) && read > 0;

    *(uint32_t *)count = (uint32_t)read;
    return ok;
}

static bool read_seconds(const char *value, void *ms)
{
    char *end;
    double milliseconds = ceil(1e3 * strtod(value, &end));

    if (*end || !(milliseconds > 0 && milliseconds < PRETUNE_NO_DEADLINE))
        return false;
    *(uint32_t *)ms = (uint32_t)milliseconds;
    return true;
}

/* Reads a whole number, a size such as 4MiB, true or false. */
static bool read_knob_value(const char *text, int64_t *value)
{
    bool negative = *text == '-';
    uint64_t size = strcasecmp(text, "true") == 0;

    bool is_size = strpbrk(text, "KMGTkmgt") && text_read_size(text, &size) && size <= INT64_MAX;

    if (!size && !is_size && strcasecmp(text, "false") != 0 &&
        !text_read_number(text + negative, INT64_MAX, &size))
        return false;
    *value = negative ? -(int64_t)size : (int64_t)size;
    return true;
}

/* Reads NAME=VALUE. One argument may hold several, as `pretune explain` prints them. It fills
 * several fields, so it gets the whole struct. */
static bool read_knobs(const char *value, void *whole)
{
    static const char separators[] = ", \t\r\n";
    struct options *options = whole;
    size_t before = options->request.knob_count;
    char word[96];

    options->request.knobs = options->knobs;
    for (size_t length; (length = strcspn(value += strspn(value, separators), separators)) > 0;
         value += length) {
        size_t index = options->request.knob_count++;
        snprintf(word, sizeof word, "%.*s", (int)length, value);
        int name_length = (int)strcspn(word, "=");
        if (index == COUNT_OF(options->knobs) || name_length == 0 || !word[name_length] ||
            !read_knob_value(word + name_length + 1, &options->knobs[index].value))
            return false;
        snprintf(options->knob_names[index], sizeof options->knob_names[0], "%.*s", name_length,
                 word);
        options->knobs[index].name = options->knob_names[index];
    }
    return options->request.knob_count > before;
}

#define SWITCH(field) .offset = offsetof(struct options, field)
#define READ(reader, field) .read = (reader), .offset = offsetof(struct options, field)
#define TEXT(field) READ(read_text, field)
#define FIRST_FLAG 256 /* past what getopt_long() itself returns */

/* The options, in the order of the help. If one takes a value, `value` is its name in the help, and
 * `read` stores it at `offset`. One without a value excludes the candidates with a note, selects a
 * mode, or sets the bool at `offset`. */
static const struct flag {
    const char *name;
    unsigned group;
    const char *help;
    const char *value;
    bool (*read)(const char *value, void *field);
    uint32_t excludes;
    pretune_mode mode;
    size_t offset;
} flags[] = {
    {"effort", TAKES_REQUEST | TAKES_SHARD, "heuristic, quick (the default) or exhaustive", "LEVEL",
     READ(read_effort, request.effort)},
    {"workspace-limit", TAKES_REQUEST,
     "a size such as 64MiB (default: a quarter of the GPU's memory)", "SIZE",
     READ(read_workspace_limit, request)},
    {"deterministic", TAKES_REQUEST, "only candidates that repeat their results bit for bit",
     .excludes = PRETUNE_NOTE_NONDETERMINISTIC},
    {"no-tf32", TAKES_REQUEST, "only candidates that keep f32's precision",
     .excludes = PRETUNE_NOTE_TF32},
    {"allow-down-convert", TAKES_REQUEST, "also candidates that convert f32 inputs to f16",
     SWITCH(request.allow_down_convert)},
    {"any-size", TAKES_REQUEST, "on a dynamic problem's miss, what its other sizes have compiled",
     SWITCH(request.any_size)},
    {"candidates", TAKES_REQUEST, "how many of the ranking to show, from 1", "N",
     READ(read_count, request.max_candidates)},
    {"engine", TAKES_ENGINE, "an engine's name or number, as pretune knobs lists it", "ENGINE",
     TEXT(request.engine)},
    {"knob", TAKES_ENGINE | TAKES_REQUEST,
     "a knob of that engine or a global one, and a whole number, as in split_k=4", "NAME=VALUE",
     .read = read_knobs},
    {"device", TAKES_TARGET | TAKES_FILTER,
     "a GPU's ordinal or UUID (to answer for, the first by default)", "GPU", TEXT(request.device)},
    {"libs", TAKES_TARGET | TAKES_FILTER, "the folder of the cuDNN and cuBLASLt to answer for",
     "DIR", TEXT(libs)},
    {"python", TAKES_TARGET | TAKES_FILTER, "the interpreter whose wheels to answer for", "EXE",
     TEXT(python)},
    {"deadline", TAKES_WAITING, "the seconds to wait at most; the tuning then goes on", "SECONDS",
     READ(read_seconds, request.deadline_ms)},
    {"background", TAKES_WAITING, "queue the tuning and return", .mode = PRETUNE_MODE_BACKGROUND},
    {"format", TAKES_FORMAT,
     "the lists' format, if it is not recognised: pretune, miopen, tunableop, cudnn-log, "
     "cublaslt-log or cudnn-frontend",
     "NAME", TEXT(format)},
    {"shard", TAKES_SHARD,
     "one of N parts of like cost: I/N, or auto or auto/N under Slurm or Kubernetes", "I/N",
     TEXT(shard)},
    {"missed", TAKES_MISSED, "also the backlog: what programs missed, and what was queued",
     SWITCH(missed)},
    {"wait", TAKES_PRELOAD, "wait for tuning at every miss, up to this long in each process",
     "SECONDS", READ(read_wait, preload.wait)},
    {"no-wait", TAKES_PRELOAD, "never wait for tuning, even where the program would search",
     SWITCH(preload.no_wait)},
    {"wait-matmul", TAKES_PRELOAD, "wait at every miss, matrix products too",
     SWITCH(preload.wait_matmul)},
    {"frozen", TAKES_PRELOAD, "never tune, and keep the misses for warm --missed",
     SWITCH(preload.frozen)},
    {"strict", TAKES_PRELOAD, "never tune, and make a miss an error", SWITCH(preload.strict)},
    {"record", TAKES_PRELOAD, "write the run's problems, for warm", "FILE", TEXT(preload.record)},
    {"lock", TAKES_PRELOAD, "replay the choices in the file, and add the new ones", "FILE",
     TEXT(preload.lock)},
    {"trace", TAKES_PRELOAD, "log each rank's problems, choices and reasons", "FILE",
     TEXT(preload.trace)},
    {"cache-dir", TAKES_CACHE_DIR,
     "load this folder's bundles first, and save what is new there last", "DIR", TEXT(cache_dir)},
    {"quiet", TAKES_PRELOAD, "print only errors, and the last line if it is JSON",
     SWITCH(preload.quiet)},
    {"no-daemon", TAKES_PRELOAD, "start no daemon", SWITCH(preload.no_daemon)},
    {"db", TAKES_PRELOAD | TAKES_DOCTOR | TAKES_DATABASE, "use this database", "PATH",
     TEXT(preload.db)},
    {"bundle", TAKES_BUNDLE, "show this bundle, or a folder of them, in place of the cache", "FILE",
     TEXT(bundle)},
    {"device-profile", TAKES_PRELOAD | TAKES_DOCTOR, "the profile of a daemon that is started",
     "FILE", TEXT(preload.device_profile)},
    {"timeout", TAKES_DOCTOR, "the seconds after which a check counts as hung (60)", "SECONDS",
     READ(read_seconds, request.deadline_ms)},
    {"type", TAKES_TYPE, "one problem type, such as conv_forward", "TYPE", TEXT(type)},
    {"from", TAKES_FROM, "the old cuDNN or cuBLASLt: a version such as 9.14, an id or a folder",
     "BUILD", TEXT(from)},
    {"build", TAKES_FILTER, "one cuDNN or cuBLASLt: a version such as 9.14, an id or a folder",
     "BUILD", TEXT(build)},
    {"gpu", TAKES_FILTER, "GPUs with this in their name, such as H100", "NAME", TEXT(gpu)},
    {"list", TAKES_LIST, "the problems of this list", "FILE", TEXT(list)},
    {"no-plans", TAKES_PLANS, "without stored plans and kernel caches", SWITCH(no_plans)},
    {"dry-run", TAKES_DRY_RUN, "say what would change, and change nothing", SWITCH(dry_run)},
    {"match", TAKES_MATCH, "with each of these in its problem or algo, as in \"k=64 nhwc x=128x*\"",
     "WORDS", TEXT(match)},
    {"only", TAKES_MATCH, ENTRY_FILTER_KINDS, "KIND", TEXT(only)},
    {"made-since", TAKES_MATCH, "a time ago such as 15m, 2h or 7d, or a date such as 2026-12-24",
     "WHEN", READ(read_time, made_since)},
    {"sort", TAKES_SORT, TOP_ENTRIES_KEYS, "KEY", TEXT(sort)},
    {"reverse", TAKES_SORT, "sort the smallest first", SWITCH(reverse)},
    {"limit", TAKES_MATCH | TAKES_STATS | TAKES_REPORT | TAKES_LAST,
     "how many entries, frequent misses or lines of a run to show, from 1", "N",
     READ(read_count, limit)},
    {"since", TAKES_STATS | TAKES_REPORT,
     "counts from a time ago such as 15m, 2h or 7d, or from a date such as 2026-12-24", "WHEN",
     READ(read_time, since)},
    {"watch", TAKES_STATS, "show them again and again", SWITCH(watch)},
    {"interval", TAKES_STATS, "the seconds between those (2)", "SECONDS",
     READ(read_seconds, interval_ms)},
    {"reset", TAKES_STATS, "show the counts, and start them again from 0", SWITCH(reset)},
    {"prometheus", TAKES_STATS, "print metrics for node_exporter's textfile collector",
     SWITCH(prometheus)},
    {"output", TAKES_STATS | TAKES_REPORT, "also -o: the file to write, which is replaced at once",
     "FILE", TEXT(output)},
    {"bans", TAKES_BANS, "lift the bans too", SWITCH(bans)},
    {"pins", TAKES_BANS, "remove pinned entries too", SWITCH(pins)},
    {"socket", TAKES_GLOBAL, "the daemon's socket (default: PRETUNE_SOCKET, the system's, yours)",
     "PATH", TEXT(socket_path)},
    {"json", TAKES_GLOBAL, "print JSON", SWITCH(json)},
    {"help", TAKES_GLOBAL, "print this help, or a command's", SWITCH(help)},
    {"version", TAKES_GLOBAL, "print the version", SWITCH(version)},
};

_Static_assert(COUNT_OF(flags) <= 64, "options.given has a bit for each");

/* The two options of a row set the same thing, so one of them would be ignored. */
static const char *const alternatives[][2] = {
    {"libs", "python"}, {"build", "libs"}, {"build", "python"}, {"gpu", "device"}, {"bundle", "db"},
};

/* The groups of the options that select entries. */
#define SELECTS (TAKES_FILTER | TAKES_TYPE | TAKES_LIST | TAKES_MATCH)

static bool apply(const struct flag *flag, const char *value, struct options *options,
                  struct error *error)
{
    uint64_t bit = UINT64_C(1) << (flag - flags);

    options->repeated |= options->given & bit;
    options->given |= bit;
    options->request.excluded_notes |= flag->excludes;
    if (flag->mode)
        options->request.mode = flag->mode;
    if (!flag->value) {
        if (flag->offset)
            *((bool *)options + flag->offset) = true;
        return true;
    }
    return flag->read(value, (char *)options + flag->offset) ||
           fail(error, STATUS_INVALID, "--%s cannot be \"%.80s\"; it takes %s", flag->name, value,
                flag->help);
}

/* Returns the number that getopt_long() returns for the option, which must exist. */
static int flag_named(const char *name)
{
    int index = 0;

    while (strcmp(flags[index].name, name) != 0)
        index++;
    return FIRST_FLAG + index;
}

/* The words that are not options move to the front of argv, which getopt_long() has passed. */
bool options_parse(int argc, char **argv, struct options *options, struct error *error)
{
    struct option table[COUNT_OF(flags) + 1] = {0};
    int words = 0;

    *options = (struct options){.request = PRETUNE_REQUEST_INIT};
    options->request.deadline_ms = PRETUNE_NO_DEADLINE;
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        table[i] =
            (struct option){flags[i].name, flags[i].value != NULL, NULL, FIRST_FLAG + (int)i};
    for (int found; !(words == 2 && strcmp(argv[1], "run") == 0) &&
                    (found = getopt_long(argc, argv, "-:ho:", table, NULL)) != -1;) {
        if (found == 'o')
            found = flag_named("output");
        if (found == 1)
            argv[++words] = optarg;
        else if (found == 'h')
            options->help = true;
        else if (found < FIRST_FLAG)
            return fail(error, STATUS_INVALID, "%s %s; see pretune --help", argv[optind - 1],
                        found == ':' ? "needs a value" : "is not an option");
        else if (!apply(&flags[found - FIRST_FLAG], optarg, options, error))
            return false;
    }
    while (optind < argc)
        argv[++words] = argv[optind++];
    argv[words + 1] = NULL;
    options->command = argv[1];
    options->arguments = argv + 2;
    options->argument_count = words > 0 ? words - 1 : 0;
    return true;
}

static bool is_given(const struct options *options, const char *name)
{
    return options->given & UINT64_C(1) << (flag_named(name) - FIRST_FLAG);
}

bool options_check(const struct options *options, unsigned groups, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        uint64_t bit = UINT64_C(1) << i;
        if ((options->given & bit) && !(flags[i].group & groups))
            return fail(error, STATUS_INVALID, "%s does not take --%s", options->command,
                        flags[i].name);
        if ((options->repeated & bit) && (groups & TAKES_TYPE) && (flags[i].group & SELECTS))
            return fail(error, STATUS_INVALID, "%s takes --%s only once", options->command,
                        flags[i].name);
    }
    for (size_t i = 0; i < COUNT_OF(alternatives); i++)
        if (is_given(options, alternatives[i][0]) && is_given(options, alternatives[i][1]))
            return fail(error, STATUS_INVALID, "give --%s or --%s, not both", alternatives[i][0],
                        alternatives[i][1]);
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
