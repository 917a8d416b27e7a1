/* Engines and their knobs: finding them by what users type, and checking a setting. */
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

/* These stand for parts of a request, and belong to no engine. */
enum global_knob {
    GLOBAL_BENCHMARKING,
    GLOBAL_WORKSPACE_LIMIT,
    GLOBAL_DETERMINISTIC,
    GLOBAL_KNOB_COUNT
};
#define GLOBAL_KNOB_PREFIX "global."

/* With every default but the workspace limit's, which depends on the GPU. */
Pretune__KnobInfo knob_global(enum global_knob which);
bool knob_is_global(const char *name);
/* Refuses an unknown name and a value out of range. */
bool knob_check_global(const char *name, int64_t value, enum global_knob *which,
                       struct error *error);

const char *knob_type_name(Pretune__KnobType type);

/* Such as "0 to 23" or "1, 2, 4 to 9". */
void knob_write_range(const Pretune__KnobInfo *knob, struct text *text);

/* Names match in any letter case. Each failure is STATUS_INVALID, and says what is allowed. */
bool engine_is_named(const Pretune__Candidate *candidate, const char *name);
const Pretune__Engine *engine_find(const Pretune__Engines *engines, const char *name,
                                   struct error *error);
const Pretune__KnobInfo *engine_find_knob(const Pretune__Engine *engine, const char *name,
                                          struct error *error);
bool engine_check_value(const Pretune__Engine *engine, const Pretune__KnobInfo *knob, int64_t value,
                        struct error *error);
