#include "daemon/serve/requests/action/named_choice.h"

#include <strings.h>

#include "daemon/policy/pins_and_bans.h"
#include "proto/base/memory.h"
#include "proto/result/candidate.h"
#include "proto/result/knobs.h"
#include "proto/wire/message.h"

static bool has_asked_knobs(const Pretune__Candidate *candidate,
                            const Pretune__ActionRequest *asked)
{
    size_t found = 0;

    for (size_t i = 0; i < asked->n_knobs; i++)
        for (size_t k = 0; k < candidate->n_knobs; k++)
            found += strcasecmp(candidate->knobs[k]->name, asked->knobs[i]->name) == 0 &&
                     candidate->knobs[k]->value == asked->knobs[i]->value;
    return found == asked->n_knobs;
}

/* Returns the entry's candidate that has exactly the named engine and knobs, or NULL. A row of
 * `pretune explain`, typed in full, means that row, even if it leaves out knobs that have a default
 * or has values outside their ranges. */
static const Pretune__Candidate *find_known(const Pretune__ActionRequest *asked,
                                            const Pretune__Engine *engine,
                                            const Pretune__Entry *entry)
{
    for (size_t i = 0; entry && asked->n_knobs > 0 && i < entry->n_candidates; i++) {
        const Pretune__Candidate *known = entry->candidates[i];
        if (strcmp(known->algo, engine->best->algo) == 0 && known->n_knobs == asked->n_knobs &&
            has_asked_knobs(known, asked))
            return known;
    }
    return NULL;
}

/* Copies what identifies a candidate and lets it be built, and nothing of what a search found. */
static Pretune__Candidate *copy_identity(const Pretune__Candidate *from, bool with_knobs)
{
    Pretune__Candidate bare = PRETUNE__CANDIDATE__INIT;

    bare.family = from->family;
    bare.algo_id = from->algo_id;
    bare.algo = from->algo;
    bare.library = from->library;
    bare.notes = from->notes;
    bare.state = from->state;
    bare.n_knobs = with_knobs ? from->n_knobs : 0;
    bare.knobs = from->knobs;
    return must(message_copy(&bare.base));
}

static int compare_knobs(const void *a, const void *b)
{
    return strcmp((*(Pretune__Knob *const *)a)->name, (*(Pretune__Knob *const *)b)->name);
}

static void set_knob(Pretune__Candidate *candidate, const char *name, int64_t value)
{
    Pretune__Knob *knob = (Pretune__Knob *)candidate_knob(candidate, name);

    if (!knob) {
        knob = NEW(Pretune__Knob);
        pretune__knob__init(knob);
        knob->name = must_strdup(name);
        APPEND(candidate->knobs, candidate->n_knobs) = knob;
        qsort(candidate->knobs, candidate->n_knobs, sizeof(Pretune__Knob *), compare_knobs);
    }
    knob->value = value;
}

static Pretune__Candidate *choose(const Pretune__ActionRequest *asked,
                                  const Pretune__Engines *engines, const struct slot *slot,
                                  bool with_defaults, struct error *error)
{
    const Pretune__Engine *engine = engine_find(engines, asked->engine, error);
    const Pretune__Candidate *known = engine ? find_known(asked, engine, slot->entry) : NULL;

    if (!engine || known)
        return known ? copy_identity(known, true) : NULL;
    Pretune__Candidate *chosen = copy_identity(engine->best, with_defaults);
    for (size_t i = 0; i < asked->n_knobs; i++) {
        const Pretune__KnobInfo *knob = engine_find_knob(engine, asked->knobs[i]->name, error);
        if (!knob || !engine_check_value(engine, knob, asked->knobs[i]->value, error)) {
            message_free(chosen);
            return NULL;
        }
        set_knob(chosen, knob->name, asked->knobs[i]->value);
    }
    return chosen;
}

Pretune__Candidate *named_choice_pattern(const Pretune__ActionRequest *asked,
                                         const Pretune__Engines *engines, const struct slot *slot,
                                         struct error *error)
{
    return choose(asked, engines, slot, false, error);
}

Pretune__Candidate *named_choice_candidate(const Pretune__ActionRequest *asked,
                                           const Pretune__Engines *engines, const struct slot *slot,
                                           struct error *error)
{
    Pretune__Candidate *chosen = choose(asked, engines, slot, true, error);
    struct candidates patterns =
        pins_and_bans_patterns(&slot->bans, slot->problem, engines->environment);
    const Pretune__Candidate *pattern = chosen ? pins_and_bans_match(&patterns, chosen) : NULL;

    if (pattern) {
        error_set(error, STATUS_UNSUPPORTED, "that choice of %s is excluded: %s", chosen->algo,
                  pattern->reason);
        message_free(chosen);
        chosen = NULL;
    }
    candidates_free(&patterns);
    return chosen;
}

struct candidates named_choice_bans(const Pretune__ActionRequest *asked, const struct slot *slot)
{
    struct candidates found = {0};

    for (size_t i = 0; i < slot->bans.count; i++) {
        Pretune__Candidate *ban = slot->bans.items[i];
        if (!*asked->engine || (engine_is_named(ban, asked->engine) && has_asked_knobs(ban, asked)))
            APPEND(found.items, found.count) = must(message_copy(&ban->base));
    }
    return found;
}
