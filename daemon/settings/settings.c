#include "daemon/settings/settings.h"

#include <sys/param.h>

#include "daemon/base/intern.h"
#include "daemon/settings/default_paths.h"
#include "daemon/settings/ini_file.h"
#include "daemon/settings/invocation.h"
#include "proto/base/memory.h"

struct settings settings;

#define VALUES_OF(loaded, setting) (&(loaded)->values[(setting)-setting_table])
#define END_OF(array) ((array) + COUNT_OF(array))

static void *field_of(struct settings *loaded, const struct setting *setting)
{
    return (char *)loaded + setting->offset;
}

static enum origin origin_of(const struct settings *loaded, const struct setting *setting)
{
    const struct setting_values *values = VALUES_OF(loaded, setting);

    return values->count > 0 ? values->items[0].origin : BY_DEFAULT;
}

/* A list takes all the values of its highest origin, and any other setting the last of them. */
static void offer(struct settings *loaded, struct setting_value value)
{
    const struct setting *setting = value.setting;
    const struct setting *rival = setting->rival ? setting_find(setting->rival) : setting;
    struct setting_values *values = VALUES_OF(loaded, setting);

    if (value.origin < MAX(origin_of(loaded, setting), origin_of(loaded, rival)))
        return;
    if (value.origin > origin_of(loaded, rival))
        VALUES_OF(loaded, rival)->count = 0;
    if (setting->kind != SETTING_PATHS)
        values->count = 0;
    APPEND(values->items, values->count) = value;
}

static void offer_default(struct settings *loaded, const struct setting *setting, const char *text)
{
    struct setting_value value = {setting, BY_DEFAULT, "default",
                                  .text = text ? intern(text) : NULL};
    struct error ignored;

    if (text && setting_read(&value, &ignored))
        offer(loaded, value);
}

static void offer_defaults(struct settings *loaded)
{
    for (const struct setting *setting = setting_table; setting->name; setting++)
        offer_default(loaded, setting, setting->fallback);
    offer_default(loaded, setting_find("config"),
                  daemon_files_default_config(invocation.is_on_demand));
    offer_default(loaded, setting_find("socket"), daemon_files_default_socket());
    offer_default(loaded, setting_find("db"), daemon_files_default_db(invocation.is_on_demand));
    offer_default(loaded, setting_find("worker"), daemon_files_default_worker());
}

struct file_reading {
    struct settings *loaded;
    bool is_set[SETTING_COUNT];
};

/* A line is checked even if it is overruled. */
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
    offer(reading->loaded, value);
    return true;
}

static bool offer_config(struct settings *loaded, struct error *error)
{
    struct setting_values *config = VALUES_OF(loaded, setting_find("config"));

    if (config->count == 0)
        return true;
    if (config->items->origin == BY_DEFAULT && daemon_files_lacks_config(config->items->text)) {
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

    offer_defaults(loaded);
    for (size_t i = 0; i < invocation.values.count; i++)
        offer(loaded, invocation.values.items[i]);
    if (!offer_config(loaded, error))
        return false;
    for (const struct setting_values *values = loaded->values; values < END_OF(loaded->values);
         values++)
        for (size_t i = 0; i < values->count; i++)
            fill_field(loaded, &values->items[i]);
    return !tier->password_path ||
           (tier->password = ini_file_read_secret(tier->password_path, error)) ||
           settings_blame(loaded, tier->password_path, error);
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

bool settings_blame(const struct settings *loaded, const char *path, struct error *error)
{
    for (const struct setting_values *values = loaded->values; values < END_OF(loaded->values);
         values++)
        for (size_t i = 0; i < values->count; i++)
            if (values->items[i].text == path && values->items[i].origin != BY_DEFAULT)
                return fail(error, error->status, "%s: %s", values->items[i].where, error->message);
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

static void exchange_bytes(void *a, void *b, size_t bytes)
{
    char spare[MAX(sizeof(struct path_list), sizeof(struct setting_values))];

    memcpy(spare, a, bytes);
    memcpy(a, b, bytes);
    memcpy(b, spare, bytes);
}

void settings_exchange(struct settings *loaded, const struct setting *setting)
{
    exchange_bytes(field_of(&settings, setting), field_of(loaded, setting), setting->bytes);
    exchange_bytes(VALUES_OF(&settings, setting), VALUES_OF(loaded, setting),
                   sizeof(struct setting_values));
}
