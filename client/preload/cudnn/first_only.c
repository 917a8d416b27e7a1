#include "client/preload/cudnn/first_only.h"

#include "client/gpu/families/cudnn/cudnn_plan.h"
#include "client/preload/cudnn/library_list.h"
#include "proto/base/clock.h"
#include "proto/result/candidate.h"
#include "proto/types/conv.h"

static atomic_bool has_shortened;
/* A program that has needed more once, as with TF32 off, will again. */
static atomic_bool has_needed_more;

static bool takes_first_that_runs(const struct question *question)
{
    return question->framework.is_torch && !question->framework.searches && question->key.type &&
           question->key.type->syntax == &conv_syntax;
}

/* Returns how many others there are, or 0 if the whole list is needed. The whole list is also worth
 * its time where there is a compiled plan to keep or load. */
static int64_t count_others(const struct shadow *heuristics, const struct question *question)
{
    uint32_t unwanted = NOTE_RUNTIME_COMPILED | NOTE_DOWN_CONVERT |
                        (question->framework.deterministic ? NOTE_NONDETERMINISTIC : 0);
    struct error ignored;
    struct descriptors made = {&question->library->vendor, .error = &ignored};
    descriptor address = heuristics->self.address;
    descriptor config = NULL;
    struct choice first;
    int64_t count = descriptor_get(&made, address, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                   CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, NULL);
    bool will_do = count > 1 &&
                   descriptor_get_many(&made, address, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                       CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 1, &config) == 1 &&
                   plan_read_engine(&made, config, &first) && !(first.notes & unwanted);

    descriptors_free(&made);
    return will_do ? count - 1 : 0;
}

void first_only_consider(struct shadow *heuristics, const struct question *question)
{
    if (heuristics->mode != CUDNN_HEUR_MODE_INSTANT || !takes_first_that_runs(question))
        return;
    has_shortened = true;
    if (!heuristics->list || heuristics->unbanned || has_needed_more)
        return;
    double started_us = clock_us();
    heuristics->left_out = count_others(heuristics, question);
    heuristics->list->heuristics_us += clock_us() - started_us;
}

bool first_only_did_not_do(const struct question *question)
{
    if (!has_shortened || !takes_first_that_runs(question))
        return false;
    has_needed_more = true;
    return true;
}
