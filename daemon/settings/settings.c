#include "daemon/settings/settings.h"

#include <sys/param.h>

#include "daemon/base/intern.h"
#include "daemon/settings/default_paths.h"
#include "daemon/settings/ini_file.h"
#include "daemon/settings/invocation.h"
#include "proto/base/memory.h"

struct settings settings;

#define VALUES_OF(loaded, setting) (&(loaded)->values[(setting)-setting_table])

static void *field_of(struct settings *loaded, const struct setting *setting)
{
    return (char *)loaded + setting->offset;
}

static enum setting_origin origin_of(const struct settings *loaded, const struct setting *setting)
{
    const struct setting_values *values = VALUES_OF(loaded, setting);

    return values->count > 0 ? values->items[0].origin : BY_DEFAULT;
}

/* Records the value, unless the setting or its alternative has one of a higher origin. A list keeps
 * all its values of one origin, and any other setting only the last. */
static void apply_value(struct settings *loaded, struct setting_value value)
{
    const struct setting *setting = value.setting;
    const struct setting *alternative =
        setting->alternative ? setting_find(setting->alternative) : setting;
    struct setting_values *values = VALUES_OF(loaded, setting);

    if (value.origin < MAX(origin_of(loaded, setting), origin_of(loaded, alternative)))
        return;
    if (value.origin > origin_of(loaded, alternative))
        VALUES_OF(loaded, alternative)->count = 0;
    if (setting->kind != SETTING_PATHS)
        values->count = 0;
    APPEND(values->items, values->count) = value;
}

static void apply_default(struct settings *loaded, const struct setting *setting, const char *text)
{
    struct setting_value value = {setting, BY_DEFAULT, "default",
                                  .text = text ? intern(text) : NULL};
    struct error ignored;

    if (text && setting_read(&value, &ignored))
        apply_value(loaded, value);
}

static void apply_defaults(struct settings *loaded)
{
    for (const struct setting *setting = setting_table; setting->name; setting++)
        apply_default(loaded, setting, setting->default_text);
    apply_default(loaded, setting_find("config"), default_paths_config(invocation.is_on_demand));
    apply_default(loaded, setting_find("socket"), default_paths_socket());
    apply_default(loaded, setting_find("db"), default_paths_db(invocation.is_on_demand));
    apply_default(loaded, setting_find("worker"), default_paths_worker());
}

struct file_reading {
    struct settings *loaded;
    bool is_set[SETTING_COUNT];
};

/* Checks the line even if a flag or a variable overrules it. */
static bool take_line(void *context, const struct ini_line *line, struct error *error)
{
    struct file_reading *reading = context;
    const struct setting *setting = setting_find(line->name);
    struct setting_value value = {setting, FROM_CONFIG, .text = line->value};

    if (!setting || setting == setting_find("config"))
        return fail(error, STATUS_INVALID, "%s is not a setting; pretuned --help lists them",
                    line->name);
    if (reading->is_set[setting - setting_table] && setting->kind != SETTING_PATHS)
        return fail(error, STATUS_INVALID, "%s is set twice", line->name);
    reading->is_set[setting - setting_table] = true;
    if (!setting_read(&value, error))
        return fail(error, STATUS_INVALID, "%s %s", line->name, error->message);
    if (setting_is_path(setting, value.text))
        value.text = ini_file_path_of(line);
    value.where = intern_take(must_format("%s:%d", line->path, line->number));
    apply_value(reading->loaded, value);
    return true;
}

static bool apply_config(struct settings *loaded, struct error *error)
{
    struct setting_values *config = VALUES_OF(loaded, setting_find("config"));

    if (config->count == 0)
        return true;
    if (config->items->origin == BY_DEFAULT &&
        default_paths_config_is_absent(config->items->text)) {
        config->items->where = "default, and absent";
        return true;
    }
    return ini_file_read(config->items->text, take_line, &(struct file_reading){.loaded = loaded},
                         error);
}

static void fill_field(struct settings *loaded, const struct setting_value *value)
{
    void *field = field_of(loaded, value->setting);
    struct path_list *list = field;

    switch (value->setting->kind) {
    case SETTING_PATHS:
        APPEND(list->items, list->count) = value->text;
        break;
    case SETTING_NUMBER:
    case SETTING_SIZE:
        *(uint64_t *)field = value->number;
        break;
    case SETTING_CHOICE:
        if (value->setting->bytes == sizeof(bool))
            *(bool *)field = value->number;
        else
            *(unsigned *)field = (unsigned)value->number;
        break;
    default:
        *(const char **)field = value->text;
    }
}

bool settings_load(struct settings *loaded, struct error *error)
{
    struct tier_settings *tier = &loaded->tier;

    apply_defaults(loaded);
    for (size_t i = 0; i < invocation.values.count; i++)
        apply_value(loaded, invocation.values.items[i]);
    if (!apply_config(loaded, error))
        return false;
    for (size_t row = 0; row < SETTING_COUNT; row++)
        for (size_t i = 0; i < loaded->values[row].count; i++)
            fill_field(loaded, &loaded->values[row].items[i]);
    return !tier->password_path ||
           (tier->password = ini_file_read_secret(tier->password_path, error)) ||
           settings_add_origin(loaded, tier->password_path, error);
}

void settings_free(struct settings *loaded)
{
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        if (setting->kind == SETTING_PATHS)
            free(((struct path_list *)field_of(loaded, setting))->items);
        free(VALUES_OF(loaded, setting)->items);
    }
}

const struct setting_values *settings_values(const struct settings *loaded,
                                             const struct setting *setting)
{
    return VALUES_OF(loaded, setting);
}

bool settings_add_origin(const struct settings *loaded, const char *path, struct error *error)
{
    for (size_t row = 0; row < SETTING_COUNT; row++)
        for (size_t i = 0; i < loaded->values[row].count; i++) {
            const struct setting_value *value = &loaded->values[row].items[i];
            if (value->text == path && value->origin != BY_DEFAULT)
                return fail(error, error->status, "%s: %s", value->where, error->message);
        }
    return false;
}

static bool is_same(const struct setting_value *a, const struct setting_value *b)
{
    enum setting_kind kind = a->setting->kind;

    if (kind == SETTING_NUMBER || kind == SETTING_SIZE || kind == SETTING_CHOICE)
        return a->number == b->number;
    return a->text == b->text;
}

bool settings_differ(const struct settings *loaded, const struct setting *setting)
{
    const struct setting_values *ours = VALUES_OF(&settings, setting);
    const struct setting_values *theirs = VALUES_OF(loaded, setting);
    bool same = ours->count == theirs->count;

    for (size_t i = 0; same && i < ours->count; i++)
        same = is_same(&ours->items[i], &theirs->items[i]);
    return !same;
}

static void swap_bytes(void *a, void *b, size_t bytes)
{
    char spare[MAX(sizeof(struct path_list), sizeof(struct setting_values))];

    memcpy(spare, a, bytes);
    memcpy(a, b, bytes);
    memcpy(b, spare, bytes);
}

void settings_swap(struct settings *loaded, const struct setting *setting)
{
    swap_bytes(field_of(&settings, setting), field_of(loaded, setting), setting->bytes);
    swap_bytes(VALUES_OF(&settings, setting), VALUES_OF(loaded, setting),
               sizeof(struct setting_values));
}
