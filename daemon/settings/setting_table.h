/* What can be set. Each setting is a flag, a variable and a line of the config. */
#pragma once

#include "proto/base/error.h"

#define SETTING_COUNT 29

enum setting_kind {
    SETTING_TEXT,
    SETTING_SECRET, /* never a flag, which every user could see, and never shown */
    SETTING_ADDRESS,
    SETTING_PATH,
    SETTING_PATHS,
    SETTING_PROGRAM, /* a path only if it has a slash */
    SETTING_GROUP,   /* its number is the gid */
    SETTING_NUMBER,
    SETTING_SIZE,
    SETTING_CHOICE,
};

struct setting {
    const char *name;
    size_t offset, bytes; /* of its field in struct settings */
    const char *argument;
    const char *help;
    const char *fallback; /* its default, unless it has none or that depends on the user */
    enum setting_kind kind;
    bool needs_restart;
    uint64_t least, most;       /* of a number; 0 for the most there is. A size may also be 0. */
    const char *const *choices; /* each a list of spellings, as in "yes|true" */
    const char *rival;          /* another way to say the same, which a higher origin overrules */
    const char *other_variable; /* for when its own is not set */
};

/* It ends with a NULL name. */
extern const struct setting setting_table[];

/* In rising order of precedence. */
enum origin {
    BY_DEFAULT,
    FROM_CONFIG,
    FROM_VARIABLE,
    FROM_FLAG
};

/* A value as it was given. Its texts are kept(). */
struct setting_value {
    const struct setting *setting;
    enum origin origin;
    const char *where; /* the flag, the variable, or FILE:LINE */
    const char *text;
    uint64_t number; /* or the place among the choices */
};

struct setting_values {
    struct setting_value *items;
    size_t count;
};

/* NULL if there is none. */
const struct setting *setting_find(const char *name);

/* Such as PRETUNE_TIER_ADDRESS. */
const char *setting_variable(const struct setting *setting);

bool setting_is_path(const struct setting *setting, const char *text);

/* Checks the value's text, and sets its number. The message follows the setting's name, and quotes
 * nothing that might be secret. */
bool setting_read(struct setting_value *value, struct error *error);
