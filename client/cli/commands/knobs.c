/* `pretune knobs` lists the engines that can run a problem, best first, with the range of each of
 * their knobs. */
#include <inttypes.h>

#include "client/cli/base/output.h"
#include "client/cli/base/table.h"
#include "client/cli/commands/commands.h"
#include "client/lib/engines.h"
#include "proto/result/candidate.h"
#include "proto/result/knobs.h"

#define RANGE_COLUMNS 48

static json_t *knobs_json(Pretune__KnobInfo *const *knobs, size_t count)
{
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++) {
        const Pretune__KnobInfo *knob = knobs[i];
        json_t *values = knob->n_values ? json_array() : json_null();
        for (size_t v = 0; v < knob->n_values; v++)
            json_array_append_new(values, json_integer(knob->values[v]));
        json_array_append_new(
            list, json_pack("{ss ss so sI sI sI so ss}", "name", knob->name, "type",
                            knob_type_name(knob->type), "default",
                            knob->has_default ? json_integer(knob->default_value) : json_null(),
                            "minimum", (json_int_t)knob->minimum, "maximum",
                            (json_int_t)knob->maximum, "stride", (json_int_t)knob->stride, "values",
                            values, "description", knob->description));
    }
    return list;
}

static void print_json(const Pretune__Engines *engines)
{
    json_t *list = json_array();

    for (size_t i = 0; i < engines->n_engines; i++) {
        const Pretune__Engine *engine = engines->engines[i];
        json_array_append_new(list, json_pack("{ss so so}", "engine", engine->best->algo, "best",
                                              output_candidate_json(engine->best), "knobs",
                                              knobs_json(engine->knobs, engine->n_knobs)));
    }
    output_json(json_pack("{ss ss so so so}", "status", "ok", "problem", engines->problem,
                          "environment", output_environment_json(engines->environment), "engines",
                          list, "global_knobs",
                          knobs_json(engines->global_knobs, engines->n_global_knobs)));
}

static void add_knobs(struct libscols_table *table, Pretune__KnobInfo *const *knobs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const Pretune__KnobInfo *knob = knobs[i];
        char range[2 * RANGE_COLUMNS];
        char preset[32] = "auto";
        struct text text = text_on(range, sizeof range);
        knob_write_range(knob, &text);
        if (text.length > RANGE_COLUMNS)
            snprintf(range, sizeof range, "%zu values from %" PRId64 " to %" PRId64, knob->n_values,
                     knob->minimum, knob->maximum);
        if (knob->type == KNOB_BYTES)
            snprintf(preset, sizeof preset, "%s", text_size((uint64_t)knob->default_value).text);
        else if (knob->has_default)
            snprintf(preset, sizeof preset, "%" PRId64, knob->default_value);
        table_add(table, "  %s\t%s\t%s\t%s\t%s", knob->name, knob_type_name(knob->type), preset,
                  range, knob->description);
    }
}

static void add_engine(struct libscols_table *table, const Pretune__Engine *engine)
{
    const Pretune__Candidate *best = engine->best;
    char about[512];
    struct text text = text_on(about, sizeof about);

    if (best->outcome == OUTCOME_RANKED || best->outcome == OUTCOME_DEFERRED)
        text_add(&text, "%s", best->time_us > 0 ? output_time(best).text : "no time kept");
    else
        text_add(&text, "%s: %s", outcome_name(best->outcome), best->reason);
    text_add(&text, "%s%s%s", best->pinned ? "; pinned" : "", best->notes ? "; " : "",
             output_notes(best).text);
    table_add(table, "%s\t\t\t\t(%s)", best->algo, about);
    add_knobs(table, engine->knobs, engine->n_knobs);
}

static void print_text(const Pretune__Engines *engines, const pretune_client *client)
{
    struct libscols_table *table = table_new(
        (const char *[]){"ENGINE AND KNOB", "TYPE", ">DEFAULT", "RANGE", "DESCRIPTION", NULL});

    printf("%s\n  for %s\n\n", engines->problem,
           output_environment(engines->environment, client).text);
    for (size_t i = 0; i < engines->n_engines; i++)
        add_engine(table, engines->engines[i]);
    table_add(table, "any engine");
    add_knobs(table, engines->global_knobs, engines->n_global_knobs);
    table_print(table, stdout);
}

static pretune_status list(const struct options *options, pretune_client *client,
                           const char *problem)
{
    pretune_engines *engines;
    pretune_status status = pretune_list_engines(client, problem, &options->request, &engines);

    if (engines && options->json)
        print_json(engines_message(engines));
    else if (engines)
        print_text(engines_message(engines), client);
    pretune_engines_free(engines);
    return status;
}

int command_knobs(const struct options *options)
{
    return cli_with_problem(options, list);
}
