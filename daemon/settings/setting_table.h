/* This is the table of the daemon's settings, with the code that parses a value of each kind. One
 * row makes a setting a flag, an environment variable and a line of the config, and describes it in
 * --help. To add a setting, add its row and a field in struct settings, and raise SETTING_COUNT.
 *
 * The table is constant. setting_variable() interns its result, and so runs only on the loop. */
#pragma once

#include "proto/base/error.h"

#define SETTING_COUNT 29

enum setting_kind {
    SETTING_TEXT,
    SETTING_SECRET, /* never a flag, which every user could see, and never shown */
    SETTING_ADDRESS,
    SETTING_PATH,
    SETTING_PATHS,   /* a list, which may be given several times */
    SETTING_PROGRAM, /* a path only if it has a slash */
    SETTING_GROUP,   /* the name or the number of a Unix group */
    SETTING_NUMBER,
    SETTING_SIZE,
    SETTING_CHOICE,
};

struct setting {
    const char *name;
    size_t offset, bytes; /* of its field in struct settings */
    const char *argument; /* what --help calls its value */
    const char *help;
    const char *default_text; /* NULL if it has no default, or one from default_paths.h */
    enum setting_kind kind;
    bool needs_restart; /* a reload does not change it */
    /* The range of a number, where a maximum of 0 means UINT32_MAX. A size has only a minimum, and
     * may also be 0. */
    uint64_t minimum, maximum;
    const char *const *choices; /* each a list of spellings, as in "yes|true" */
    /* The name of a setting that says the same in another way. If the two have different origins,
     * only the one with the higher origin is used. */
    const char *alternative;
    const char *other_variable; /* a variable that is read if the setting's own is not set */
};

/* The last row has a NULL name. */
extern const struct setting setting_table[];

/* Where a value comes from, in rising order of precedence. */
enum setting_origin {
    BY_DEFAULT,
    FROM_CONFIG,
    FROM_VARIABLE,
    FROM_FLAG
};

/* One value of a setting, as it was given. Its strings are never freed. */
struct setting_value {
    const struct setting *setting;
    enum setting_origin origin;
    const char *where; /* the flag, the variable, or FILE:LINE */
    const char *text;
    uint64_t number; /* the parsed number, size or gid, or the index of the choice */
};

struct setting_values {
    struct setting_value *items;
    size_t count;
};

/* Returns NULL if no setting has that name. */
const struct setting *setting_find(const char *name);

/* Returns the name of the setting's variable, such as PRETUNE_TIER_ADDRESS. */
const char *setting_variable(const struct setting *setting);

/* Says whether `text`, as a value of this setting, is a path. */
bool setting_is_path(const struct setting *setting, const char *text);

/* Checks the value's text, and sets its number. An error's message is written to follow the
 * setting's name, as in "takes a value", and quotes nothing that might be secret. */
bool setting_read(struct setting_value *value, struct error *error);
