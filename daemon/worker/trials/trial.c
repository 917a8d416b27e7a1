#include "daemon/worker/trials/trial.h"

#include <math.h>

#include "proto/base/memory.h"
#include "proto/wire/message.h"

/* The notes that requests commonly exclude. A search keeps a winner for each mix of them. */
#define CLASS_NOTES \
    (NOTE_NONDETERMINISTIC | NOTE_TF32 | NOTE_DOWN_CONVERT | NOTE_REDUCED_PRECISION | NOTE_SPLIT_K)

#define TINY_WORKSPACE_BYTES (64 * KIB)

void trials_add(struct trials *trials, struct trial *trial)
{
    APPEND(trials->items, trials->count) = trial;
}

void trials_free_all(struct trials *trials)
{
    for (size_t i = 0; i < trials->count; i++) {
        pretune_op_destroy(trials->items[i]->op);
        free(trials->items[i]);
    }
    free(trials->items);
    *trials = (struct trials){0};
}

struct trial *trials_find(const struct trials *trials, const struct lister *lister,
                          const struct choice *choice)
{
    for (size_t i = 0; i < trials->count; i++)
        if (trials->items[i]->lister == lister && choice_same(&trials->items[i]->choice, choice))
            return trials->items[i];
    return NULL;
}

struct trial *trial_new(struct trials *trials, const struct lister *lister,
                        const struct choice *choice)
{
    struct trial *trial = NEW(struct trial);

    *trial = (struct trial){lister, *choice, .outcome = OUTCOME_DEFERRED};
    trials_add(trials, trial);
    return trial;
}

void trial_settle(struct trial *trial, Pretune__Outcome outcome, const char *reason)
{
    trial->was_ranked = outcome == OUTCOME_EXCLUDED && trial->outcome == OUTCOME_RANKED;
    trial->outcome = outcome;
    trial->unconfirmed = false;
    snprintf(trial->reason, sizeof trial->reason, "%.*s", (int)sizeof trial->reason - 1, reason);
    if (outcome != OUTCOME_RANKED) {
        pretune_op_destroy(trial->op);
        trial->op = NULL;
        trial->pinned = false;
    }
    if (outcome != OUTCOME_RANKED && !trial->was_ranked)
        trial->time_us = trial->spread = 0;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, int count)
{
    qsort(values, (size_t)count, sizeof *values, compare_doubles);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

void trial_add_timing(struct trial *trial, double time_us)
{
    double deviations[MAX_TIMINGS];

    if (trial->timing_count < MAX_TIMINGS)
        trial->timings_us[trial->timing_count++] = time_us;
    trial->time_us = median(trial->timings_us, trial->timing_count);
    for (int i = 0; i < trial->timing_count; i++)
        deviations[i] = fabs(trial->timings_us[i] - trial->time_us);
    trial->spread = median(deviations, trial->timing_count) / trial->time_us;
}

const struct family *trial_family(const struct trial *trial)
{
    return trial->lister->backend->family;
}

bool trial_is_compiled(const struct trial *trial)
{
    return trial->choice.notes & NOTE_RUNTIME_COMPILED;
}

bool trial_same_engine(const struct trial *a, const struct trial *b)
{
    return a->lister == b->lister && a->choice.algo_id == b->choice.algo_id;
}

bool trial_allowed(const struct trial *trial, const Pretune__Constraints *constraints)
{
    return constraints_allow(constraints, trial_family(trial)->library, trial->choice.notes,
                             trial->choice.workspace_bytes);
}

bool trial_covers_class(const struct trial *a, const struct trial *b)
{
    return trial_family(a)->library == trial_family(b)->library &&
           !(a->choice.notes & ~b->choice.notes & CLASS_NOTES);
}

bool trial_covers(const struct trial *a, const struct trial *b)
{
    return trial_covers_class(a, b) && a->choice.workspace_bytes <= b->choice.workspace_bytes;
}

/* Limits are commonly powers of two, so those are the sizes that differ. */
static int size_class(uint64_t bytes)
{
    return bytes <= TINY_WORKSPACE_BYTES ? 0 : 64 - __builtin_clzll(bytes - 1);
}

bool trial_covers_roughly(const struct trial *a, const struct trial *b)
{
    return trial_covers_class(a, b) &&
           size_class(a->choice.workspace_bytes) <= size_class(b->choice.workspace_bytes);
}

Pretune__Candidate *trial_to_message(const struct trial *trial, const struct graph *graph)
{
    const struct choice *choice = &trial->choice;
    struct choice_message parts;
    Pretune__Candidate message = *choice_to_message(choice, trial_family(trial)->name, &parts);
    char algo[96];
    struct text name = text_on(algo, sizeof algo);

    trial->lister->name(graph, choice, &name);
    message.algo = algo;
    message.family_version = trial_family(trial)->version;
    message.library = trial_family(trial)->library;
    message.time_us = trial->time_us;
    message.spread = trial->spread;
    message.host_us = trial->time_us > 0 ? trial->host_us : 0;
    message.error = trial->error;
    message.library_rank = trial->library_rank;
    message.outcome = trial->outcome;
    message.standing = trial->standing;
    message.pinned = trial->pinned;
    message.reason = (char *)trial->reason;
    return must(message_copy(&message.base));
}
