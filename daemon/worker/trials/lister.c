#include "daemon/worker/trials/lister.h"

#include <stdlib.h>

#include "daemon/worker/trials/trial.h"
#include "proto/base/memory.h"

struct trial *listing_add(struct listing *listing, const struct choice *choice)
{
    struct trial *trial = trials_find(listing->trials, listing->lister, choice);

    if (!trial) {
        trial = trial_new(listing->trials, listing->lister, choice);
        trial->library_rank = (uint32_t)listing->trials->count;
    }
    return trial;
}

bool listing_skip(struct listing *listing, const struct error *error)
{
    if (error->status == STATUS_SHORTAGE)
        listing->shortage = *error;
    return false;
}

bool listing_prepares(struct listing *listing, struct choice *choice, struct error *error)
{
    pretune_op *op =
        op_prepare(listing->gpu, listing->lister->backend, listing->graph, choice, NULL, error);

    if (!op)
        return listing_skip(listing, error);
    choice->workspace_bytes = op->workspace_bytes;
    pretune_op_destroy(op);
    return true;
}

Pretune__KnobInfo *ranges_add(Pretune__Engine *engine, struct knob_kind kind, int64_t minimum,
                              int64_t maximum)
{
    Pretune__KnobInfo *knob = NEW(Pretune__KnobInfo);

    pretune__knob_info__init(knob);
    knob->name = must_strdup(kind.name);
    knob->type = kind.type;
    knob->description = must_strdup(kind.description);
    knob->minimum = minimum;
    knob->maximum = maximum > minimum ? maximum : minimum;
    knob->stride = 1;
    APPEND(engine->knobs, engine->n_knobs) = knob;
    return knob;
}

static int compare_values(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

void ranges_add_values(Pretune__Engine *engine, struct knob_kind kind, const int32_t *values,
                       size_t count)
{
    if (count == 0)
        return;
    Pretune__KnobInfo *knob = ranges_add(engine, kind, 0, 0);
    for (size_t i = 0; i < count; i++)
        APPEND(knob->values, knob->n_values) = values[i];
    qsort(knob->values, count, sizeof *knob->values, compare_values);
    knob->minimum = knob->values[0];
    knob->maximum = knob->values[count - 1];
}
