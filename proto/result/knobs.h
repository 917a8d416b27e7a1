/* An engine is one algorithm of a family, and its knobs are its tunable parameters. This module
 * finds engines and knobs by the names that users type, and checks the values that they give.
 *
 * Names match in any letter case. Each failure is STATUS_INVALID, with a message that says what is
 * allowed. Results point into the arguments. The module keeps no state, and any thread may call
 * it. */
#pragma once

#include "proto/base/error.h"
#include "proto/base/text.h"

#define KNOB_CHOICE PRETUNE__KNOB_TYPE__CHOICE
#define KNOB_COUNT PRETUNE__KNOB_TYPE__COUNT
#define KNOB_BOOL PRETUNE__KNOB_TYPE__BOOL
#define KNOB_BYTES PRETUNE__KNOB_TYPE__BYTES

struct knob_kind {
    const char *name;
    Pretune__KnobType type;
    const char *description;
};

/* Global knobs belong to no engine. They are another way to set parts of a request. */
enum global_knob {
    GLOBAL_BENCHMARKING,
    GLOBAL_WORKSPACE_LIMIT,
    GLOBAL_DETERMINISTIC,
    GLOBAL_KNOB_COUNT
};
#define GLOBAL_KNOB_PREFIX "global."

/* Describes a global knob. The workspace limit's default depends on the GPU, and is left at 0. */
Pretune__KnobInfo knob_global(enum global_knob which);

/* Says whether the name has the global knobs' prefix, whether or not there is such a knob. */
bool knob_is_global(const char *name);

/* Sets `which` to the global knob with that name. Fails for an unknown name, and for a value out of
 * range. */
bool knob_check_global(const char *name, int64_t value, enum global_knob *which,
                       struct error *error);

const char *knob_type_name(Pretune__KnobType type);

/* Writes the values that a knob takes, such as "0 to 23" or "1, 2, 4 to 9". */
void knob_write_range(const Pretune__KnobInfo *knob, struct text *text);

/* Says whether `name` is the candidate's algo, or its algo_id in digits. */
bool engine_is_named(const Pretune__Candidate *candidate, const char *name);

/* Fails if no engine has the name, or more than one does. */
const Pretune__Engine *engine_find(const Pretune__Engines *engines, const char *name,
                                   struct error *error);
const Pretune__KnobInfo *engine_find_knob(const Pretune__Engine *engine, const char *name,
                                          struct error *error);

/* Accepts any value in the knob's range, and also its default. */
bool engine_check_value(const Pretune__Engine *engine, const Pretune__KnobInfo *knob, int64_t value,
                        struct error *error);
