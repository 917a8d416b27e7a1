#include "daemon/worker/search/selection.h"

#include <math.h>
#include <stdlib.h>

#include "proto/result/short_list.h"

#define QUICK_PER_CLASS 3
#define MAX_FASTER_RIVALS 8
#define MIN_NOISE 0.005
#define MAX_NOISE 0.02

#define OUTRUN_FACTOR 10

/* Compiling an engine again, with other knobs, rarely makes up for this much. */
#define RECOMPILE_MARGIN 2

bool selection_is_outrun(const struct trials *all, const struct trial *trial)
{
    double best_us = INFINITY;

    for (size_t i = 0; trial->lister->lists_by_speed && all->items[i] != trial; i++) {
        const struct trial *other = all->items[i];
        if (other->outcome != OUTCOME_RANKED || other->lister != trial->lister)
            continue;
        if (other->time_us > fmax(LONG_RUN_US, OUTRUN_FACTOR * best_us))
            return true;
        if (trial_covers(other, trial))
            best_us = fmin(best_us, other->time_us);
    }
    return false;
}

/* An engine is compiled a second time only after its first trial has been timed and came close.
 * cuDNN's compiles mostly run one at a time, so the wait costs little. */
static bool is_worth_compiling(const struct trial *trial, const struct trials *before)
{
    double engine_us = INFINITY;
    double best_us = INFINITY;

    for (size_t i = 0; trial_is_compiled(trial) && i < before->count; i++) {
        const struct trial *other = before->items[i];
        bool timed = other->outcome == OUTCOME_RANKED;
        if (trial_same_engine(other, trial)) {
            if (!timed)
                return false;
            engine_us = fmin(engine_us, other->time_us);
        }
        if (timed && trial_covers_class(other, trial))
            best_us = fmin(best_us, other->time_us);
    }
    return isinf(engine_us) || engine_us <= RECOMPILE_MARGIN * best_us;
}

static bool is_covered(const struct trial *trial, const struct trials *before, bool costly)
{
    for (size_t i = 0; i < before->count; i++) {
        const struct trial *other = before->items[i];
        if (trial_covers(other, trial) || (costly && trial_covers_class(other, trial) &&
                                           other->choice.workspace_bytes <= SMALL_WORKSPACE_BYTES))
            return true;
    }
    return false;
}

static bool is_among_first(const struct trial *trial, const struct trials *before)
{
    int same_family = 0;
    int same_class = 0;

    for (size_t i = 0; i < before->count; i++) {
        const struct trial *other = before->items[i];
        same_family += other->lister == trial->lister && !(other->choice.notes & NOTE_DOWN_CONVERT);
        same_class += trial_covers_class(other, trial);
    }
    return same_family < trial->lister->quick_count || same_class < QUICK_PER_CLASS;
}

static bool is_worth_trying(const struct trials *all, const struct trial *trial,
                            const struct trials *before, Pretune__Effort effort)
{
    bool quick = effort == EFFORT_QUICK;
    bool naive = quick && trial->naive;

    if (trial->pinned || trial->inherited || trial->overdue)
        return true;
    if (trial->library_rank == 0)
        return trial->distrusted;
    if (effort == EFFORT_EXHAUSTIVE)
        return true;
    if (trial->postponed || (trial->lister->compiles_on_demand && trial_is_compiled(trial)))
        return false;
    return !is_covered(trial, before, naive || trial_is_compiled(trial)) ||
           (quick && !naive && !(trial->choice.notes & NOTE_DOWN_CONVERT) &&
            is_among_first(trial, before) && !selection_is_outrun(all, trial) &&
            is_worth_compiling(trial, before));
}

struct trials selection_for_effort(const struct trials *all, Pretune__Effort effort)
{
    struct trials before = {0};
    struct trials selected = {0};

    for (size_t i = 0; i < all->count; i++) {
        struct trial *trial = all->items[i];
        bool is_due =
            trial->outcome == OUTCOME_DEFERRED && is_worth_trying(all, trial, &before, effort);
        if (is_due)
            trials_add(&selected, trial);
        if (is_due || trial->outcome == OUTCOME_RANKED)
            trials_add(&before, trial);
    }
    free(before.items);
    return selected;
}

struct trial *selection_leader(const struct trials *all, const Pretune__Constraints *constraints,
                               bool is_extra)
{
    struct trial *fastest = NULL;

    for (size_t i = 0; i < all->count; i++) {
        struct trial *trial = all->items[i];
        if (trial->outcome == OUTCOME_RANKED && trial_allowed(trial, constraints) &&
            (is_extra || !trial_family(trial)->is_extra) &&
            (!fastest || trial->time_us < fastest->time_us))
            fastest = trial;
    }
    return fastest;
}

struct trial *selection_fastest(const struct trials *all, const Pretune__Constraints *constraints)
{
    return selection_leader(all, constraints, true);
}

struct trial *selection_deterministic_choice(const struct trials *all)
{
    for (size_t i = 0; i < all->count; i++) {
        struct trial *trial = all->items[i];
        if (trial->is_usual && trial->outcome == OUTCOME_RANKED &&
            !(trial->choice.notes & (NOTE_NONDETERMINISTIC | NOTE_DOWN_CONVERT)))
            return trial;
    }
    return NULL;
}

struct trials selection_for_request(const struct trials *all,
                                    const Pretune__Constraints *constraints)
{
    struct trials selected = {0};

    if (selection_leader(all, constraints, false))
        return selected;
    bool has_extra_answer = selection_fastest(all, constraints);
    for (size_t i = 0; i < all->count && selected.count == 0; i++) {
        struct trial *trial = all->items[i];
        if (trial->outcome == OUTCOME_DEFERRED && trial_allowed(trial, constraints) &&
            !(has_extra_answer && trial_family(trial)->is_extra))
            trials_add(&selected, trial);
    }
    return selected;
}

static bool is_beaten(const struct trial *trial, const struct trials *all, double margin)
{
    int faster = 0;

    for (size_t i = 0; i < all->count; i++) {
        const struct trial *other = all->items[i];
        if (other->outcome != OUTCOME_RANKED || other->time_us >= trial->time_us ||
            !trial_covers(other, trial))
            continue;
        if (other->time_us * margin < trial->time_us)
            return true;
        faster++;
    }
    return faster > MAX_FASTER_RIVALS && trial->library_rank != 1;
}

struct trials selection_contenders(const struct trials *all, double margin)
{
    struct trials selected = {0};

    for (size_t i = 0; i < all->count; i++)
        if (all->items[i]->outcome == OUTCOME_RANKED && !is_beaten(all->items[i], all, margin))
            trials_add(&selected, all->items[i]);
    return selected;
}

static bool is_for_comparison(const struct trial *trial)
{
    return trial_family(trial)->library == PRETUNE__LIBRARY__CUBLAS;
}

static bool has_rival(const struct trial *trial, const struct trials *contenders, double margin)
{
    for (size_t i = 0; i < contenders->count; i++) {
        const struct trial *other = contenders->items[i];
        if (other != trial && other->time_us <= trial->time_us * margin &&
            trial->time_us <= other->time_us * margin)
            return true;
    }
    return false;
}

struct trials selection_to_retime(const struct trials *all, const Pretune__Constraints *constraints,
                                  double margin)
{
    struct trials contenders = selection_contenders(all, margin);
    struct trials selected = {0};

    for (size_t i = 0; i < contenders.count; i++) {
        struct trial *trial = contenders.items[i];
        const struct trial *leader =
            selection_leader(all, constraints, trial_family(trial)->is_extra);
        if ((leader && trial == leader) || is_for_comparison(trial) ||
            has_rival(trial, &contenders, margin))
            trials_add(&selected, trial);
    }
    free(contenders.items);
    return selected;
}

static bool wins_tie(const struct trial *a, const struct trial *b)
{
    if ((a->library_rank == 1) != (b->library_rank == 1))
        return a->library_rank == 1;
    if (a->choice.workspace_bytes != b->choice.workspace_bytes)
        return a->choice.workspace_bytes < b->choice.workspace_bytes;
    return a->time_us < b->time_us;
}

/* Returns the index of the best of items[first..]. Unmeasured trials keep their order. */
static size_t find_best(const struct trials *ranked, size_t first)
{
    size_t best = first;

    for (size_t i = first; i < ranked->count; i++)
        if (ranked->items[i]->time_us < ranked->items[best]->time_us)
            best = i;

    const struct trial *fastest = ranked->items[best];
    for (size_t i = first; i < ranked->count && fastest->time_us > 0; i++) {
        const struct trial *trial = ranked->items[i];
        double noise = fmin(fmax(trial->spread + fastest->spread, MIN_NOISE), MAX_NOISE);
        if (trial->time_us <= fastest->time_us * (1 + noise) &&
            wins_tie(trial, ranked->items[best]))
            best = i;
    }
    return best;
}

static bool has_standing(const struct trial *trial)
{
    return trial->outcome == OUTCOME_RANKED || trial->was_ranked;
}

struct trials selection_ranking(const struct trials *all)
{
    struct trials ranked = {0};

    for (size_t i = 0; i < all->count; i++)
        if (has_standing(all->items[i]) && !is_for_comparison(all->items[i]))
            trials_add(&ranked, all->items[i]);
    for (size_t position = 0; position < ranked.count; position++) {
        size_t best = find_best(&ranked, position);
        struct trial *displaced = ranked.items[position];
        ranked.items[position] = ranked.items[best];
        ranked.items[best] = displaced;
    }
    for (size_t i = 0; i < all->count; i++)
        if (has_standing(all->items[i]) && is_for_comparison(all->items[i]))
            trials_add(&ranked, all->items[i]);
    return ranked;
}
