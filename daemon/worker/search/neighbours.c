/* The candidates next to one, from the ranges of its knobs. */
#include <sys/param.h>

#include "daemon/worker/search/search_state.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"
#include "proto/wire/worker_link.h"

#define MAX_VALUES 1024
#define FEW_VALUES 16    /* a count with no more has them all tried */
#define PARTNER_VALUES 8 /* a knob with no more is changed to make another's change fit */
#define MAX_PER_KNOB 200

struct values {
    size_t count;
    int64_t items[MAX_VALUES];
};

struct neighbourhood {
    struct search *search;
    struct listing *listing;
    const struct trial *parent;
    Pretune__Engine *engine;
    struct trials found;
};

static size_t count_values(const Pretune__KnobInfo *knob)
{
    return knob->n_values ? knob->n_values
                          : (size_t)((knob->maximum - knob->minimum) / knob->stride + 1);
}

static int64_t value_at(const Pretune__KnobInfo *knob, size_t index)
{
    return knob->n_values ? knob->values[index] : knob->minimum + (int64_t)index * knob->stride;
}

/* A count that costs a compile is only changed a little. */
static void list_values(const Pretune__KnobInfo *knob, const struct trial *parent,
                        struct values *values)
{
    static const int64_t ladder[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128};
    int64_t now = choice_knob(&parent->choice, knob->name, knob->minimum);
    int64_t near[] = {2 * now, now / 2, now + MAX(now / 3, 1), now - MAX(now / 4, 1)};
    bool is_count = knob->type == KNOB_COUNT;

    values->count = 0;
    if (!is_count || count_values(knob) <= FEW_VALUES) {
        for (size_t i = 0; i < MIN(count_values(knob), MAX_VALUES); i++)
            if (!is_count || value_at(knob, i) != now)
                values->items[values->count++] = value_at(knob, i);
        return;
    }
    size_t count = COUNT_OF(near) + (trial_is_compiled(parent) ? 0 : COUNT_OF(ladder));
    for (size_t i = 0; i < count; i++) {
        int64_t value = i < COUNT_OF(near) ? near[i] : ladder[i - COUNT_OF(near)];
        if (value != now && value >= knob->minimum && value <= knob->maximum)
            values->items[values->count++] = value;
    }
}

/* True if the library accepts it. */
static bool propose(struct neighbourhood *around, struct choice choice, const char *name,
                    int64_t value)
{
    struct error ignored;
    struct trial *trial = choice_set_knob(&choice, name, value)
                              ? listings_propose(around->search, around->listing, choice, &ignored)
                              : NULL;

    if (trial && trial->outcome == OUTCOME_DEFERRED && trial->library_rank == 0)
        trials_add(&around->found, trial);
    return trial;
}

/* Knobs depend on each other: a tile may exist at one depth only, and a split needs a reduction. */
static void repair(struct neighbourhood *around, const Pretune__KnobInfo *changed, int64_t value)
{
    struct choice choice = around->parent->choice;

    choice_set_knob(&choice, changed->name, value);
    for (size_t k = 0; k < around->engine->n_knobs; k++) {
        const Pretune__KnobInfo *partner = around->engine->knobs[k];
        bool fits = false;
        if (partner == changed || partner->type != KNOB_CHOICE ||
            count_values(partner) > PARTNER_VALUES)
            continue;
        for (size_t i = 0; i < count_values(partner); i++)
            fits |= propose(around, choice, partner->name, value_at(partner, i));
        if (fits)
            return;
    }
}

static void vary(struct neighbourhood *around, const Pretune__KnobInfo *knob)
{
    size_t most = around->found.count + MAX_PER_KNOB;
    struct values values;

    list_values(knob, around->parent, &values);
    for (size_t i = 0; i < values.count && around->found.count < most; i++)
        if (!propose(around, around->parent->choice, knob->name, values.items[i]) &&
            (knob->type != KNOB_COUNT || count_values(knob) > FEW_VALUES))
            repair(around, knob, values.items[i]);
}

struct trials neighbours_of(struct search *search, const struct trial *parent)
{
    gpu_lock_give_back(search);
    phase_enter(PHASE_HEURISTICS);
    progress_step(search, NULL, WORKER_SLOW_STEP_MS);

    struct neighbourhood around = {search, listings_find(search, trial_family(parent)->name),
                                   parent, .engine = engines_describe(search, parent)};
    for (size_t i = 0; i < around.engine->n_knobs; i++)
        vary(&around, around.engine->knobs[i]);
    message_free(around.engine);
    return around.found;
}
