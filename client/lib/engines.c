#include "client/lib/engines.h"

#include <assert.h>
#include <stdlib.h>

#include "client/lib/answer.h"
#include "client/lib/call.h"
#include "proto/result/candidate.h"
#include "proto/result/knobs.h"
#include "proto/wire/message.h"

static_assert((int)PRETUNE_KNOB_COUNT == (int)KNOB_COUNT &&
                  (int)PRETUNE_KNOB_BYTES == (int)KNOB_BYTES,
              "knob types go over the wire as they are");

struct knobs_view {
    pretune_knob_info infos[MAX_KNOBS];
    const pretune_knob_info *list[MAX_KNOBS];
};

struct engine_view {
    pretune_engine view;
    pretune_candidate best;
    pretune_knob settings[MAX_KNOBS];
    struct knobs_view knobs;
};

/* A list is one allocation. The items are followed by the pointers to them. */
struct engines {
    pretune_engines view; /* first, so that the two pointers convert */
    Pretune__Response *response;
    struct knobs_view globals;
    struct engine_view items[];
};

static const pretune_knob_info *const *view_knobs(struct knobs_view *view,
                                                  Pretune__KnobInfo *const *knobs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const Pretune__KnobInfo *knob = knobs[i];
        view->infos[i] = (pretune_knob_info){
            .name = knob->name,
            .description = knob->description,
            .type = (pretune_knob_type)knob->type,
            .has_default = knob->has_default,
            .default_value = knob->default_value,
            .minimum = knob->minimum,
            .maximum = knob->maximum,
            .stride = knob->stride,
            .value_count = knob->n_values,
            .values = knob->values,
        };
        view->list[i] = &view->infos[i];
    }
    return view->list;
}

static bool is_whole(const Pretune__Engines *engines)
{
    for (size_t i = 0; i < engines->n_engines; i++) {
        const Pretune__Engine *engine = engines->engines[i];
        if (!engine->best || engine->best->n_knobs > MAX_KNOBS || engine->n_knobs > MAX_KNOBS)
            return false;
    }
    return engines->environment && engines->n_global_knobs <= MAX_KNOBS;
}

static void view_engine(struct engine_view *item, const Pretune__Engine *engine)
{
    Pretune__Outcome outcome = engine->best->outcome;
    bool usable = outcome == OUTCOME_RANKED || outcome == OUTCOME_DEFERRED;

    item->best = answer_view_candidate(engine->best, item->settings);
    item->view = (pretune_engine){
        .name = engine->best->algo,
        .best = &item->best,
        .unusable = usable ? NULL : engine->best->reason,
        .knob_count = engine->n_knobs,
        .knobs = view_knobs(&item->knobs, engine->knobs, engine->n_knobs),
    };
}

/* Takes the response only on success. */
static pretune_engines *view_engines(Pretune__Response *response, struct error *error)
{
    const Pretune__Engines *message = response->engines;
    size_t count = message->n_engines;

    if (!is_whole(message)) {
        error_set(error, STATUS_FAILED, "the daemon's list of engines is incomplete");
        return NULL;
    }
    struct engines *engines =
        calloc(1, sizeof *engines + count * (sizeof engines->items[0] + sizeof(pretune_engine *)));
    if (!engines) {
        error_set(error, STATUS_SHORTAGE, "out of memory");
        return NULL;
    }
    engines->response = response;
    const pretune_engine **list = (const pretune_engine **)&engines->items[count];
    for (size_t i = 0; i < count; i++) {
        view_engine(&engines->items[i], message->engines[i]);
        list[i] = &engines->items[i].view;
    }
    engines->view = (pretune_engines){
        .problem = message->problem,
        .engine_count = count,
        .engines = list,
        .global_knob_count = message->n_global_knobs,
        .global_knobs =
            view_knobs(&engines->globals, message->global_knobs, message->n_global_knobs),
    };
    return &engines->view;
}

pretune_status pretune_list_engines(pretune_client *client, const char *problem,
                                    const pretune_request *request, pretune_engines **engines)
{
    struct error error = {STATUS_INVALID, "the engines argument is NULL"};

    if (!engines)
        return client_report(&error);
    Pretune__Response *response = call_act_once(client, PRETUNE__ACTION__LIST_ENGINES, problem,
                                                request, PRETUNE__RESPONSE__BODY_ENGINES, &error);
    *engines = response ? view_engines(response, &error) : NULL;
    if (*engines)
        return PRETUNE_OK;
    message_free(response);
    return client_report(&error);
}

void pretune_engines_free(pretune_engines *engines)
{
    if (engines)
        message_free(((struct engines *)engines)->response);
    free(engines);
}

const Pretune__Engines *engines_message(const pretune_engines *engines)
{
    return ((const struct engines *)engines)->response->engines;
}

static bool check_knob(const pretune_engines *engines, const char *engine_name, const char *name,
                       int64_t value, struct error *error)
{
    enum global_knob which;

    if (name && knob_is_global(name))
        return knob_check_global(name, value, &which, error);
    if (!engines || !engine_name || !name)
        return fail(error, STATUS_INVALID, "the list, the engine or the knob's name is NULL");
    const Pretune__Engine *engine = engine_find(engines_message(engines), engine_name, error);
    const Pretune__KnobInfo *knob = engine ? engine_find_knob(engine, name, error) : NULL;
    return knob && engine_check_value(engine, knob, value, error);
}

pretune_status pretune_check_knob(const pretune_engines *engines, const char *engine,
                                  const char *name, int64_t value)
{
    struct error error;

    return check_knob(engines, engine, name, value, &error) ? PRETUNE_OK : client_report(&error);
}
