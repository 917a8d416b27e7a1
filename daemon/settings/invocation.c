#include "daemon/settings/invocation.h"

#include <getopt.h>
#include <unistd.h>

#include "daemon/base/intern.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/base/version.h"

struct invocation invocation;

/* The codes of the long options lie above any character that getopt_long() returns. */
enum {
    FLAG_HELP = 256,
    FLAG_VERSION,
    FLAG_CHECK,
    FLAG_PASSIVE,
    FLAG_FIRST_SETTING
};

static _Noreturn void print_help(void)
{
    char left[64];

    puts("Usage: pretuned [OPTION]...\n"
         "Tunes GPU problems for pretune's clients and remembers the results. Stays in the "
         "foreground.\n");
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        if (setting->kind == SETTING_SECRET)
            continue;
        snprintf(left, sizeof left, "--%s %s", setting->name, setting->argument);
        printf("  %-25s  %s", left, setting->help);
        if (setting->default_text)
            printf(" (%s)", setting->default_text);
        putchar('\n');
    }
    puts("  --check-config             print each setting and where it comes from, and exit\n"
         "  --passive                  serve a database that exists, and start no work unasked\n"
         "  --help, --version\n\n"
         "A flag such as --index-size overrules the variable PRETUNE_INDEX_SIZE, which overrules\n"
         "index-size in the config. SIGHUP reloads the config.");
    exit(0);
}

static bool add_value(struct setting_value value, struct error *error)
{
    if (!setting_read(&value, error))
        return fail(error, STATUS_INVALID, "%s %s", value.where, error->message);
    APPEND(invocation.values.items, invocation.values.count) = value;
    return true;
}

static bool add_flag(const struct setting *setting, const char *text, struct error *error)
{
    const char *flag = intern_take(must_format("--%s", setting->name));

    if (setting->kind == SETTING_SECRET)
        return fail(error, STATUS_INVALID, "%s is only for the config and %s; %s-file is an option",
                    flag, setting_variable(setting), flag);
    return add_value((struct setting_value){setting, FROM_FLAG, flag, .text = intern(text)}, error);
}

bool invocation_read_flags(int argc, char **argv, struct error *error)
{
    struct option options[SETTING_COUNT + 5] = {
        [SETTING_COUNT] = {"help", no_argument, NULL, FLAG_HELP},
        {"version", no_argument, NULL, FLAG_VERSION},
        {"check-config", no_argument, NULL, FLAG_CHECK},
        {"passive", no_argument, NULL, FLAG_PASSIVE},
    };

    for (int i = 0; i < SETTING_COUNT; i++)
        options[i] =
            (struct option){setting_table[i].name, required_argument, NULL, FLAG_FIRST_SETTING + i};
    for (int found; (found = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (found == FLAG_HELP || found == 'h')
            print_help();
        if (found == FLAG_VERSION) {
            puts("pretuned " VERSION);
            exit(0);
        }
        if (found < FLAG_HELP)
            return fail(error, STATUS_INVALID, "%.*s %s", (int)strcspn(argv[optind - 1], "="),
                        argv[optind - 1], found == ':' ? "needs a value" : "is not an option");
        if (found == FLAG_CHECK)
            invocation.checks_config = true;
        else if (found == FLAG_PASSIVE)
            invocation.is_passive = true;
        else if (!add_flag(&setting_table[found - FLAG_FIRST_SETTING], optarg, error))
            return false;
    }
    return optind == argc || fail(error, STATUS_INVALID, "%s is not an option", argv[optind]);
}

/* A list has colons between its items, as PATH has. */
static bool add_variable(const struct setting *setting, const char *name, struct error *error)
{
    const char *separators = setting->kind == SETTING_PATHS ? ":" : "";
    const char *rest = getenv(name);

    for (size_t length; rest && *(rest += strspn(rest, separators)); rest += length) {
        length = strcspn(rest, separators);
        const char *text = intern_take(strndup(rest, length));
        if (!add_value((struct setting_value){setting, FROM_VARIABLE, name, .text = text}, error))
            return false;
    }
    if (setting->kind == SETTING_SECRET)
        unsetenv(name);
    return true;
}

static bool has_linger_time(void)
{
    const struct setting_value *chosen = NULL;

    for (size_t i = 0; i < invocation.values.count; i++) {
        const struct setting_value *value = &invocation.values.items[i];
        if (value->setting == setting_find("linger-ms") &&
            (!chosen || value->origin >= chosen->origin))
            chosen = value;
    }
    return chosen && chosen->number > 0;
}

/* A daemon on demand outlives the run that started it, whose working folder may then be removed or
 * unmounted. */
static bool leave_working_folder(struct error *error)
{
    char path[PATH_MAX];

    for (size_t i = 0; i < invocation.values.count; i++) {
        struct setting_value *value = &invocation.values.items[i];
        if (!setting_is_path(value->setting, value->text))
            continue;
        if (!path_absolute(path, value->text))
            return fail(error, STATUS_INVALID, "%s needs an absolute path here", value->where);
        value->text = intern(path);
    }
    return chdir("/") == 0 || fail(error, STATUS_FAILED, "cannot change to the folder /: %m");
}

bool invocation_read_variables(struct error *error)
{
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        const char *name = setting_variable(setting);
        if (setting->other_variable && !path_from_environment(name))
            name = setting->other_variable;
        if (!add_variable(setting, name, error))
            return false;
    }
    invocation.is_on_demand = has_linger_time() && !invocation.is_activated;
    return !invocation.is_on_demand || leave_working_folder(error);
}
