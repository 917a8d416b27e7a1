#include "daemon/settings.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "daemon/worker_link.h"
#include "proto/limits.h"
#include "proto/paths.h"
#include "proto/text.h"
#include "proto/version.h"

struct settings settings = {
    .hang_timeout_ms = 5000,
    .idle_timeout_ms = 10000,
    .index_bytes = 256 * MIB,
    .timing = "warm",
};

/* Exactly one of the three targets is set. */
static const struct flag {
    const char *name;
    const char *argument;
    const char *help;
    const char **text;
    uint64_t *number;
    uint64_t *bytes;
} flags[] = {
    {"socket", "PATH", "where to listen (default: PRETUNE_SOCKET, or as docs/daemon.md says)",
     .text = &settings.socket_path},
    {"db", "PATH", "the SQLite file, on a local disk", .text = &settings.db_path},
    {"device-profile", "FILE", "use no GPU, and serve cuDNN's unmeasured order for this profile",
     .text = &settings.profile_path},
    {"libs", "DIR", "the folder of the cuDNN and cuBLASLt to tune with", .text = &settings.libs},
    {"python", "EXE", "tune with the wheels of this interpreter", .text = &settings.python},
    {"worker", "PATH", "the worker program (default: " WORKER_PROGRAM " beside pretuned)",
     .text = &settings.worker_path},
    {"hang-timeout-ms", "N", "how long past its due time a candidate counts as hung (5000)",
     .number = &settings.hang_timeout_ms},
    {"idle-timeout-ms", "N", "how long an idle worker stays (10000)",
     .number = &settings.idle_timeout_ms},
    {"linger-ms", "N", "end after this long with no client and no job, as for pretune run",
     .number = &settings.linger_ms},
    {"index-size", "SIZE", "memory for entries; the rest is read from disk (256MiB)",
     .bytes = &settings.index_bytes},
    {"workers", "N", "how many jobs share a vacant GPU (default: by its memory and the cores)",
     .number = &settings.workers},
    {"gpu-memory", "SIZE", "the most that a job's tensors and workspace take of the GPU",
     .bytes = &settings.gpu_memory_bytes},
    {"timing", "MODE", "warm (the default), or rotating over buffers that outgrow the L2 cache",
     .text = &settings.timing},
    {"errata", "FILE", "cudnn-frontend's errata (default: CUDNN_ERRATA_JSON_FILE)",
     .text = &settings.errata_path},
};

enum {
    FLAG_HELP = COUNT_OF(flags),
    FLAG_VERSION
};

static _Noreturn void print_help(void)
{
    char left[64];

    puts("Usage: pretuned [OPTION]...\n"
         "Tunes GPU problems for pretune's clients and remembers the results. Stays in the "
         "foreground.\n");
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        snprintf(left, sizeof left, "--%s %s", flags[i].name, flags[i].argument);
        printf("  %-22s %s\n", left, flags[i].help);
    }
    puts("  --help, --version");
    exit(0);
}

static bool apply(const struct flag *flag, const char *value, struct error *error)
{
    if (flag->text)
        *flag->text = value;
    if (!*value || (flag->number && !text_read_number(value, UINT32_MAX, flag->number)) ||
        (flag->bytes && !text_read_size(value, flag->bytes)))
        return fail(error, STATUS_INVALID, "--%s takes %s, not \"%s\"", flag->name,
                    flag->text    ? "a value"
                    : flag->bytes ? "a size such as 256MiB"
                                  : "a whole number",
                    value);
    return true;
}

static void fill_in_defaults(void)
{
    static char worker[PATH_MAX];

    if (!settings.socket_path)
        settings.socket_path = path_from_environment("PRETUNE_SOCKET");
    if (!settings.errata_path)
        settings.errata_path = path_from_environment("CUDNN_ERRATA_JSON_FILE");
    if (!settings.worker_path && path_beside_program(worker, WORKER_PROGRAM))
        settings.worker_path = worker;
}

static bool check_values(struct error *error)
{
    settings.rotating = strcasecmp(settings.timing, "rotating") == 0;
    if (!settings.rotating && strcasecmp(settings.timing, "warm") != 0)
        return fail(error, STATUS_INVALID, "--timing takes warm or rotating, not \"%s\"",
                    settings.timing);
    return settings.workers <= MAX_WORKERS ||
           fail(error, STATUS_INVALID, "--workers takes at most %d", MAX_WORKERS);
}

bool settings_parse(int argc, char **argv, struct error *error)
{
    struct option options[COUNT_OF(flags) + 3] = {
        [FLAG_HELP] = {"help", no_argument, NULL, FLAG_HELP},
        [FLAG_VERSION] = {"version", no_argument, NULL, FLAG_VERSION},
    };

    for (size_t i = 0; i < COUNT_OF(flags); i++)
        options[i] = (struct option){flags[i].name, required_argument, NULL, (int)i};
    for (int found; (found = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (found == FLAG_HELP || found == 'h')
            print_help();
        if (found == FLAG_VERSION) {
            puts("pretuned " VERSION);
            exit(0);
        }
        if (found > FLAG_VERSION)
            return fail(error, STATUS_INVALID, "%s %s", argv[optind - 1],
                        found == ':' ? "needs a value" : "is not an option");
        if (!apply(&flags[found], optarg, error))
            return false;
    }
    if (optind < argc)
        return fail(error, STATUS_INVALID, "%s is not an option", argv[optind]);
    fill_in_defaults();
    return check_values(error);
}
