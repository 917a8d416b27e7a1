#include "proto/result/knobs.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

static const struct knob_kind globals[GLOBAL_KNOB_COUNT] = {
    [GLOBAL_BENCHMARKING] = {GLOBAL_KNOB_PREFIX "benchmarking", KNOB_BOOL,
                             "time and verify candidates; 0 takes the library's own order"},
    [GLOBAL_WORKSPACE_LIMIT] = {GLOBAL_KNOB_PREFIX "workspace_size_limit", KNOB_BYTES,
                                "the most workspace that an answer may need"},
    [GLOBAL_DETERMINISTIC] = {GLOBAL_KNOB_PREFIX "deterministic", KNOB_BOOL,
                              "only candidates that repeat their results bit for bit"},
};

Pretune__KnobInfo knob_global(enum global_knob which)
{
    Pretune__KnobInfo knob = PRETUNE__KNOB_INFO__INIT;

    knob.name = (char *)globals[which].name;
    knob.type = globals[which].type;
    knob.description = (char *)globals[which].description;
    knob.has_default = true;
    knob.default_value = which == GLOBAL_BENCHMARKING;
    knob.maximum = knob.type == KNOB_BOOL ? 1 : INT64_MAX;
    knob.stride = 1;
    return knob;
}

const char *knob_type_name(Pretune__KnobType type)
{
    static const char *const names[] = {"choice", "count", "bool", "bytes"};

    return (size_t)type < COUNT_OF(names) ? names[type] : "unknown";
}

void knob_write_range(const Pretune__KnobInfo *knob, struct text *text)
{
    for (size_t first = 0, last = 0; first < knob->n_values; first = ++last) {
        while (last + 1 < knob->n_values && knob->values[last + 1] == knob->values[last] + 1)
            last++;
        text_add(text, "%s%" PRId64, first ? ", " : "", knob->values[first]);
        if (last > first)
            text_add(text, "%s%" PRId64, last > first + 1 ? " to " : ", ", knob->values[last]);
    }
    if (knob->n_values > 0)
        return;
    text_add(text, "%" PRId64, knob->minimum);
    if (knob->maximum == INT64_MAX)
        text_add(text, " or more");
    else if (knob->maximum > knob->minimum)
        text_add(text, " %s %" PRId64, knob->maximum == knob->minimum + 1 ? "or" : "to",
                 knob->maximum);
    if (knob->stride > 1)
        text_add(text, " in steps of %" PRId64, knob->stride);
}

static bool allows(const Pretune__KnobInfo *knob, int64_t value)
{
    for (size_t i = 0; i < knob->n_values; i++)
        if (knob->values[i] == value)
            return true;
    return knob->n_values == 0 && value >= knob->minimum && value <= knob->maximum &&
           (knob->stride < 2 || (value - knob->minimum) % knob->stride == 0);
}

static bool check_value(const char *owner, const Pretune__KnobInfo *knob, int64_t value,
                        struct error *error)
{
    char range[512];
    struct text text = text_on(range, sizeof range);

    /* The libraries' own suggestions hold values outside the ranges that they declare. */
    if (allows(knob, value) || (knob->has_default && value == knob->default_value))
        return true;
    knob_write_range(knob, &text);
    return fail(error, STATUS_INVALID, "%s%s%s cannot be %" PRId64 "; it takes %s", knob->name,
                *owner ? " of " : "", owner, value, range);
}

bool engine_check_value(const Pretune__Engine *engine, const Pretune__KnobInfo *knob, int64_t value,
                        struct error *error)
{
    return check_value(engine->best->algo, knob, value, error);
}

bool knob_is_global(const char *name)
{
    return strncasecmp(name, GLOBAL_KNOB_PREFIX, strlen(GLOBAL_KNOB_PREFIX)) == 0;
}

bool knob_check_global(const char *name, int64_t value, enum global_knob *which,
                       struct error *error)
{
    for (*which = 0; *which < GLOBAL_KNOB_COUNT; ++*which) {
        Pretune__KnobInfo knob = knob_global(*which);
        if (strcasecmp(name, knob.name) == 0)
            return check_value("", &knob, value, error);
    }
    return fail(error, STATUS_INVALID, "there is no knob %.60s; the global ones are %s, %s and %s",
                name, globals[0].name, globals[1].name, globals[2].name);
}

bool engine_is_named(const Pretune__Candidate *candidate, const char *name)
{
    uint64_t number;

    return strcasecmp(candidate->algo, name) == 0 ||
           (text_read_number(name, INT64_MAX, &number) && candidate->algo_id == (int64_t)number);
}

/* Names that differ only in their number are written once, as "cudnn_engine_62, 58, 0". */
static void write_engines(const Pretune__Engines *engines, struct text *text)
{
    const char *before = "";

    for (size_t i = 0; i < engines->n_engines; i++) {
        const char *name = engines->engines[i]->best->algo;
        const char *last_part = strrchr(name, '_');
        size_t stem = last_part ? (size_t)(last_part + 1 - name) : 0;
        uint64_t number;
        bool is_short = strncmp(name, before, stem) == 0 &&
                        text_read_number(name + stem, INT64_MAX, &number) &&
                        (int64_t)number == engines->engines[i]->best->algo_id;
        text_add(text, "%s%s", i ? ", " : "", is_short ? name + stem : name);
        before = name;
    }
}

const Pretune__Engine *engine_find(const Pretune__Engines *engines, const char *name,
                                   struct error *error)
{
    const Pretune__Engine *found = NULL;
    char list[640];
    struct text text = text_on(list, sizeof list);

    for (size_t i = 0; i < engines->n_engines; i++) {
        const Pretune__Engine *engine = engines->engines[i];
        if (!engine_is_named(engine->best, name))
            continue;
        if (found) {
            error_set(error, STATUS_INVALID, "engine %.60s could be %s or %s; give its name", name,
                      found->best->algo, engine->best->algo);
            return NULL;
        }
        found = engine;
    }
    if (found)
        return found;
    write_engines(engines, &text);
    error_set(error, STATUS_INVALID, "this problem has no engine \"%.60s\"; it has %s", name,
              *list ? list : "none");
    return NULL;
}

const Pretune__KnobInfo *engine_find_knob(const Pretune__Engine *engine, const char *name,
                                          struct error *error)
{
    char list[512];
    struct text text = text_on(list, sizeof list);

    for (size_t i = 0; i < engine->n_knobs; i++) {
        if (strcasecmp(engine->knobs[i]->name, name) == 0)
            return engine->knobs[i];
        text_add(&text, "%s%s", i ? ", " : "", engine->knobs[i]->name);
    }
    error_set(error, STATUS_INVALID, "%s has no knob \"%.60s\"; it has %s", engine->best->algo,
              name, *list ? list : "none");
    return NULL;
}
