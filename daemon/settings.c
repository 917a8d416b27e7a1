#include "daemon/settings.h"

#include <fnmatch.h>
#include <getopt.h>
#include <inttypes.h>

#include "daemon/config.h"
#include "daemon/tier/address.h"
#include "daemon/worker_link.h"
#include "proto/limits.h"
#include "proto/memory.h"
#include "proto/paths.h"
#include "proto/text.h"
#include "proto/version.h"

struct settings settings = {
    .hang_timeout_ms = 5000,
    .idle_timeout_ms = 10000,
    .index_bytes = 256 * MIB,
    .tier = {.prefix = "pretune", .timeout_ms = 500, .lease_ms = 10000, .sync_ms = 5000},
};

/* A setting is a flag, and a line of the config. It has one of the targets. */
static const struct flag {
    const char *name;
    const char *argument;
    const char *help; /* NULL for a secret, which a command line would show to every user */
    const char *variable;
    const char **text;
    struct path_list *list;
    uint64_t *number;
    uint64_t *bytes;
    bool *choice;
    uint64_t least, most; /* of a number; 0 for the most there is */
    const char *off, *on; /* a choice's words, as patterns */
    bool is_path;
} flags[] = {
    {"config", "FILE", "settings under these names, which flags overrule (default: PRETUNE_CONFIG)",
     "PRETUNE_CONFIG", .text = &settings.config_path},
    {"socket", "PATH", "where to listen (default: PRETUNE_SOCKET, or as docs/daemon.md says)",
     "PRETUNE_SOCKET", .text = &settings.socket_path, .is_path = true},
    {"db", "PATH", "the SQLite file, on a local disk", .text = &settings.db_path, .is_path = true},
    {"bundle", "PATH", "a bundle, or a folder of them, to load at start; may be repeated",
     .list = &settings.bundles, .is_path = true},
    {"device-profile", "FILE", "use no GPU, and serve cuDNN's unmeasured order for this profile",
     .text = &settings.profile_path, .is_path = true},
    {"libs", "DIR", "the folder of the cuDNN and cuBLASLt to tune with", .text = &settings.libs,
     .is_path = true},
    {"python", "EXE", "tune with the wheels of this interpreter", .text = &settings.python},
    {"worker", "PATH", "the worker program (default: " WORKER_PROGRAM " beside pretuned)",
     .text = &settings.worker_path, .is_path = true},
    {"hang-timeout-ms", "N", "how long past its due time a candidate counts as hung (5000)",
     .number = &settings.hang_timeout_ms},
    {"idle-timeout-ms", "N", "how long an idle worker stays (10000)",
     .number = &settings.idle_timeout_ms},
    {"linger-ms", "N", "end after this long with no client and no job, as for pretune run",
     .number = &settings.linger_ms},
    {"index-size", "SIZE", "memory for entries; the rest is read from disk (256MiB)",
     .bytes = &settings.index_bytes},
    {"workers", "N", "how many jobs share a vacant GPU (default: by its memory and the cores)",
     .number = &settings.workers, .most = MAX_WORKERS},
    {"gpu-memory", "SIZE", "the most that a job's tensors and workspace take of the GPU",
     .bytes = &settings.gpu_memory_bytes},
    {"timing", "warm or rotating", "a warm L2 cache (the default), or buffers that outgrow it",
     .choice = &settings.rotating, .off = "warm", .on = "rotating"},
    {"errata", "FILE", "cudnn-frontend's errata (default: CUDNN_ERRATA_JSON_FILE)",
     "CUDNN_ERRATA_JSON_FILE", .text = &settings.errata_path, .is_path = true},
    {"tier-address", "ADDRESS", "share results through Valkey or Redis at HOST:PORT or /SOCKET",
     .text = &settings.tier.address},
    {"tier-prefix", "TEXT", "what its keys start with (pretune)", .text = &settings.tier.prefix},
    {"tier-user", "NAME", "its ACL user", .text = &settings.tier.user},
    {"tier-password", .text = &settings.tier.password},
    {"tier-password-file", "FILE", "its password, which may also be in the config",
     .text = &settings.tier.password_path, .is_path = true},
    {"tier-plans", "yes or no", "share stored plans too, which are GPU code (no)",
     .choice = &settings.tier.shares_plans, .off = "@(no|false|off|0)", .on = "@(yes|true|on|1)"},
    {"tier-timeout-ms", "N", "the most that a miss waits for it (500)",
     .number = &settings.tier.timeout_ms, .least = 1},
    {"tier-lease-ms", "N", "how long others wait for a node that has died while tuning (10000)",
     .number = &settings.tier.lease_ms, .least = 100},
    {"tier-sync-ms", "N", "how often to publish what is left and follow others' changes (5000)",
     .number = &settings.tier.sync_ms, .least = 10},
};

enum {
    FLAG_HELP = COUNT_OF(flags),
    FLAG_VERSION
};

static enum {
    BY_DEFAULT,
    FROM_CONFIG,
    FROM_OUTSIDE /* a flag or a variable */
} origins[COUNT_OF(flags)];

static _Noreturn void print_help(void)
{
    char left[64];

    puts("Usage: pretuned [OPTION]...\n"
         "Tunes GPU problems for pretune's clients and remembers the results. Stays in the "
         "foreground.\n");
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (!flags[i].help)
            continue;
        snprintf(left, sizeof left, "--%s %s", flags[i].name, flags[i].argument);
        printf("  %-26s %s\n", left, flags[i].help);
    }
    puts("  --help, --version");
    exit(0);
}

static bool is_word(const char *pattern, const char *value)
{
    return fnmatch(pattern, value, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

/* The message follows the setting's name. A text is never quoted in it. */
static bool read_value(const struct flag *flag, const char *value, uint64_t *read,
                       struct error *error)
{
    uint64_t most = flag->most ? flag->most : UINT32_MAX;
    struct address address;

    if (flag->choice)
        return (*read = is_word(flag->on, value)) || is_word(flag->off, value) ||
               fail(error, STATUS_INVALID, "takes %s, not \"%s\"", flag->argument, value);
    if (flag->bytes)
        return text_read_size(value, read) ||
               fail(error, STATUS_INVALID, "takes a size such as 256MiB, not \"%s\"", value);
    if (flag->number)
        return (text_read_number(value, most, read) && *read >= flag->least) ||
               fail(error, STATUS_INVALID,
                    "takes a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"", flag->least,
                    most, value);
    if (flag->text == &settings.tier.address && !address_read(value, &address))
        return fail(error, STATUS_INVALID, "takes " ADDRESS_FORMS);
    return *value || fail(error, STATUS_INVALID, "takes a value");
}

static void set(const struct flag *flag, const char *value, uint64_t read)
{
    if (flag->text)
        *flag->text = value;
    else if (flag->list)
        APPEND(flag->list->items, flag->list->count) = value;
    else if (flag->choice)
        *flag->choice = read;
    else
        *(flag->number ? flag->number : flag->bytes) = read;
}

static bool take_flag(const struct flag *flag, const char *value, struct error *error)
{
    uint64_t read = 0;

    if (!flag->help)
        return fail(error, STATUS_INVALID, "--%s is only for the config; --%s-file is an option",
                    flag->name, flag->name);
    if (!read_value(flag, value, &read, error))
        return fail(error, STATUS_INVALID, "--%s %s", flag->name, error->message);
    set(flag, value, read);
    origins[flag - flags] = FROM_OUTSIDE;
    return true;
}

static bool take_line(const char *name, const char *value, struct error *error)
{
    size_t index = 0;
    uint64_t read = 0;

    while (index < COUNT_OF(flags) && strcmp(flags[index].name, name) != 0)
        index++;
    const struct flag *flag = &flags[index];
    if (index == COUNT_OF(flags) || flag->text == &settings.config_path)
        return fail(error, STATUS_INVALID, "%s is not a setting; pretuned --help lists them", name);
    if (origins[index] == FROM_CONFIG && !flag->list)
        return fail(error, STATUS_INVALID, "%s is set twice", name);
    if (!read_value(flag, value, &read, error))
        return fail(error, STATUS_INVALID, "%s %s", name, error->message);
    if (origins[index] != FROM_OUTSIDE) {
        set(flag, flag->is_path ? config_resolve(settings.config_path, value) : value, read);
        origins[index] = FROM_CONFIG;
    }
    return true;
}

bool settings_parse(int argc, char **argv, struct error *error)
{
    struct option options[COUNT_OF(flags) + 3] = {
        [FLAG_HELP] = {"help", no_argument, NULL, FLAG_HELP},
        [FLAG_VERSION] = {"version", no_argument, NULL, FLAG_VERSION},
    };

    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        const char *value = flags[i].variable ? path_from_environment(flags[i].variable) : NULL;
        options[i] = (struct option){flags[i].name, required_argument, NULL, (int)i};
        if (value && !take_flag(&flags[i], value, error))
            return false;
    }
    for (int found; (found = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (found == FLAG_HELP || found == 'h')
            print_help();
        if (found == FLAG_VERSION) {
            puts("pretuned " VERSION);
            exit(0);
        }
        if (found > FLAG_VERSION)
            return fail(error, STATUS_INVALID, "%.*s %s", (int)strcspn(argv[optind - 1], "="),
                        argv[optind - 1], found == ':' ? "needs a value" : "is not an option");
        if (!take_flag(&flags[found], optarg, error))
            return false;
    }
    return optind == argc || fail(error, STATUS_INVALID, "%s is not an option", argv[optind]);
}

bool settings_read_files(struct error *error)
{
    static char worker[PATH_MAX];
    struct tier_settings *tier = &settings.tier;

    if (settings.config_path && !config_read(settings.config_path, take_line, error))
        return false;
    if (!settings.worker_path && path_beside_program(worker, WORKER_PROGRAM))
        settings.worker_path = worker;
    return !tier->password_path ||
           (tier->password = config_read_secret(tier->password_path, error));
}
