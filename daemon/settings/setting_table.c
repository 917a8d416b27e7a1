#include "daemon/settings/setting_table.h"

#include <ctype.h>
#include <fnmatch.h>
#include <grp.h>
#include <inttypes.h>

#include "daemon/base/intern.h"
#include "daemon/settings/settings.h"
#include "daemon/settings/tier_address.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/wire/worker_link.h"

#define FIELD(its_kind, member) \
    .kind = SETTING_##its_kind, .offset = offsetof(struct settings, member), sizeof settings.member
#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})

const struct setting setting_table[] = {
    {"config", FIELD(PATH, config_path), "FILE", "the file of settings", .needs_restart = true},
    {"socket", FIELD(PATH, socket_path), "PATH", "where to listen", .needs_restart = true},
    {"db", FIELD(PATH, db_path), "PATH", "the SQLite file, on a local disk", .needs_restart = true},
    {"db-size", FIELD(SIZE, db_bytes), "SIZE",
     "the most that it holds, or 0 for no limit; the least used goes", .default_text = "8GiB",
     .minimum = MIB},
    {"admin-group", FIELD(GROUP, admin_group), "GROUP",
     .help = "who may change the cache by hand, besides root and the daemon's user"},
    {"bundle", FIELD(PATHS, bundles), "PATH",
     "a bundle, or a folder of them, to load at start; may be repeated", .needs_restart = true},
    {"libs", FIELD(PATH, libs), "DIR", "the folder of the cuDNN and cuBLASLt to tune with",
     .alternative = "python"},
    {"python", FIELD(PROGRAM, python), "EXE", "tune with the wheels of this interpreter",
     .alternative = "libs"},
    {"allow-libs", FIELD(PATHS, allowed_libs), "DIR",
     .help = "more libraries to tune with for any user; may be repeated"},
    {"errata", FIELD(PATH, errata_path), "FILE", "cudnn-frontend's errata",
     .other_variable = "CUDNN_ERRATA_JSON_FILE"},
    {"device-profile", FIELD(PATH, profile_path), "FILE",
     "use no GPU, and serve cuDNN's unmeasured order for this profile", .needs_restart = true},
    {"workers", FIELD(NUMBER, workers), "N",
     "how many jobs share a vacant GPU, or 0 to go by its memory and the cores",
     .default_text = "0", .maximum = MAX_WORKERS},
    {"gpu-memory", FIELD(SIZE, gpu_memory_bytes), "SIZE",
     "the most that a job's tensors and workspace take, or 0 for no budget", .default_text = "0"},
    {"timing", FIELD(CHOICE, rotating), "warm or rotating",
     "a warm L2 cache, or buffers that outgrow it", .default_text = "warm",
     CHOICES("warm", "rotating")},
    {"hang-timeout-ms", FIELD(NUMBER, hang_timeout_ms), "N",
     "how long past its due time a candidate counts as hung", .default_text = "5000"},
    {"idle-timeout-ms", FIELD(NUMBER, idle_timeout_ms), "N", "how long an idle worker stays",
     .default_text = "10000"},
    {"worker", FIELD(PATH, worker_path), "PATH",
     .help = "the worker program, if not the " WORKER_PROGRAM " beside pretuned"},
    {"index-size", FIELD(SIZE, index_bytes), "SIZE",
     "the daemon's memory when full; the rest is read from disk", .default_text = "256MiB"},
    {"linger-ms", FIELD(NUMBER, linger_ms), "N",
     "end after this long with no client and no job, or 0 for never", .default_text = "0",
     .needs_restart = true},
    {"log-level", FIELD(CHOICE, log_level), "error, warning, info or debug", "what to log",
     .default_text = "info", CHOICES("error|err", "warning|warn", "info", "debug")},
    {"tier-address", FIELD(ADDRESS, tier.address), "ADDRESS",
     "share results through Valkey or Redis at HOST:PORT or /SOCKET", .needs_restart = true},
    {"tier-prefix", FIELD(TEXT, tier.prefix), "TEXT", "what its keys start with",
     .default_text = "pretune", .needs_restart = true},
    {"tier-user", FIELD(TEXT, tier.user), "NAME", .help = "its ACL user"},
    {"tier-password", FIELD(SECRET, tier.password), .alternative = "tier-password-file"},
    {"tier-password-file", FIELD(PATH, tier.password_path), "FILE",
     "its password, which may also be in the config", .alternative = "tier-password"},
    {"tier-plans", FIELD(CHOICE, tier.shares_plans), "yes or no",
     "share stored plans too, which are GPU code", .default_text = "no", .needs_restart = true,
     CHOICES("no|false|off|0", "yes|true|on|1")},
    {"tier-timeout-ms", FIELD(NUMBER, tier.timeout_ms), "N", "the most that a miss waits for it",
     .default_text = "500", .minimum = 1},
    {"tier-lease-ms", FIELD(NUMBER, tier.lease_ms), "N",
     "how long others wait for a node that has died while tuning", .default_text = "10000",
     .minimum = 100},
    {"tier-sync-ms", FIELD(NUMBER, tier.sync_ms), "N",
     "how often to publish what is left and follow others' changes", .default_text = "5000",
     .minimum = 10},
    {NULL},
};

_Static_assert(COUNT_OF(setting_table) == SETTING_COUNT + 1, "SETTING_COUNT is not the table's");

const struct setting *setting_find(const char *name)
{
    for (const struct setting *setting = setting_table; setting->name; setting++)
        if (strcmp(setting->name, name) == 0)
            return setting;
    return NULL;
}

const char *setting_variable(const struct setting *setting)
{
    char *name = must_format("PRETUNE_%s", setting->name);

    for (char *c = name; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    return intern_take(name);
}

bool setting_is_path(const struct setting *setting, const char *text)
{
    return setting->kind == SETTING_PATH || setting->kind == SETTING_PATHS ||
           (setting->kind == SETTING_PROGRAM && strchr(text, '/'));
}

static bool read_choice(struct setting_value *value, struct error *error)
{
    const char *const *choices = value->setting->choices;
    char pattern[64];

    for (value->number = 0; choices[value->number]; value->number++) {
        snprintf(pattern, sizeof pattern, "@(%s)", choices[value->number]);
        if (fnmatch(pattern, value->text, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
            return true;
    }
    return fail(error, STATUS_INVALID, "takes %s, not \"%s\"", value->setting->argument,
                value->text);
}

static bool read_number(struct setting_value *value, struct error *error)
{
    uint64_t minimum = value->setting->minimum;
    uint64_t maximum = value->setting->maximum ? value->setting->maximum : UINT32_MAX;

    return (text_read_number(value->text, maximum, &value->number) && value->number >= minimum) ||
           fail(error, STATUS_INVALID,
                "takes a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"", minimum,
                maximum, value->text);
}

static bool read_size(struct setting_value *value, struct error *error)
{
    uint64_t minimum = value->setting->minimum;

    if (!text_read_size(value->text, &value->number))
        return fail(error, STATUS_INVALID, "takes a size such as 256MiB, not \"%s\"", value->text);
    return value->number == 0 || value->number >= minimum ||
           fail(error, STATUS_INVALID, "takes 0 or at least %s, not \"%s\"",
                text_size(minimum).text, value->text);
}

static bool read_group(struct setting_value *value, struct error *error)
{
    const struct group *group = getgrnam(value->text);

    if (group)
        value->number = group->gr_gid;
    return group || text_read_number(value->text, UINT32_MAX - 1, &value->number) ||
           fail(error, STATUS_INVALID,
                "takes a group's name or number, and there is no group \"%s\"", value->text);
}

bool setting_read(struct setting_value *value, struct error *error)
{
    struct tier_address address;

    switch (value->setting->kind) {
    case SETTING_CHOICE:
        return read_choice(value, error);
    case SETTING_NUMBER:
        return read_number(value, error);
    case SETTING_SIZE:
        return read_size(value, error);
    case SETTING_GROUP:
        return read_group(value, error);
    case SETTING_ADDRESS:
        return tier_address_read(value->text, &address) ||
               fail(error, STATUS_INVALID, "takes " TIER_ADDRESS_FORMS);
    default:
        return *value->text || fail(error, STATUS_INVALID, "takes a value");
    }
}
