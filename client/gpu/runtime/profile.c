#include "client/gpu/runtime/profile.h"

#include <jansson.h>
#include <string.h>

#include "proto/base/error.h"

/* A fact may be here only if cuDNN's answers from a profile do not depend on its value.
 * tests/integration/profile.c checks that. */
static const char *const added_facts[] = {"memoryBusWidth"};

char *profile_complete(const char *profile_json)
{
    json_t *profile = json_loads(profile_json, 0, NULL);

    for (size_t i = 0; i < COUNT_OF(added_facts); i++)
        if (!json_object_get(profile, added_facts[i]))
            json_object_set_new(profile, added_facts[i], json_integer(0));
    char *text = json_is_object(profile) ? json_dumps(profile, JSON_COMPACT) : strdup(profile_json);
    json_decref(profile);
    return text;
}
