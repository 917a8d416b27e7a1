#include "daemon/check_config.h"

#include <stdio.h>

#include "daemon/base/daemon_locks.h"
#include "daemon/base/log.h"
#include "daemon/policy/record_validate.h"
#include "daemon/settings/settings.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/storage/bundle.h"
#include "proto/wire/message.h"

#define VALUE_COLUMNS 40

static bool check_record(void *path, ProtobufCBinaryData packed, struct error *error)
{
    Pretune__Record *record = record_validate(packed, error);

    if (!record)
        log_warning("%s has a record that would be skipped: %s", (char *)path, error->message);
    message_free(record);
    return true;
}

static bool check_bundles(const char *path, struct error *error)
{
    struct bundle_paths found = {0};
    bool ok = bundle_find(path, &found, error);

    for (size_t i = 0; ok && i < found.count; i++)
        ok = bundle_read_file(found.items[i], check_record, found.items[i], error);
    bundle_paths_free(&found);
    return ok;
}

static void print_line(const char *name, const char *text, const char *where)
{
    char *raw = must_format("%-18s = %-*s # %s", name, VALUE_COLUMNS, text, where);
    char *line = must_printable(raw);

    puts(line);
    free(line);
    free(raw);
}

static void print_setting(const struct setting *setting)
{
    const struct setting_values *values = settings_values(&settings, setting);

    if (values->count == 0)
        print_line(setting->name, "", "not set");
    for (size_t i = 0; i < values->count; i++)
        print_line(setting->name,
                   setting->kind == SETTING_SECRET ? "(hidden)" : values->items[i].text,
                   values->items[i].where);
}

bool check_config(struct error *error)
{
    struct sockaddr_un address;

    if (!path_to_socket_address(settings.socket_path, &address, error))
        return settings_add_origin(&settings, settings.socket_path, error);
    for (size_t i = 0; i < settings.bundles.count; i++)
        if (!check_bundles(settings.bundles.items[i], error))
            return settings_add_origin(&settings, settings.bundles.items[i], error);
    daemon_locks_warn_of_network(settings.db_path);
    for (const struct setting *setting = setting_table; setting->name; setting++)
        print_setting(setting);
    return true;
}
