#include "client/preload/cudnn/replaced_plan.h"

#include <sys/param.h>

#include "client/preload/core/call_counts.h"
#include "client/preload/cudnn/heuristics_result.h"
#include "client/preload/replace/replacement.h"

static atomic_bool has_replaced;

static bool read_uids(struct heuristics_result *result, int64_t *uids)
{
    struct problem *problem = malloc(sizeof *problem);
    bool ok = problem && problem_parse(key_line(&result->lookup.key), problem, &(struct error){0});

    for (int i = 0; ok && i < CONV_BUFFERS; i++)
        uids[i] = problem->exact.tensors[i].uid;
    free(problem);
    return ok;
}

/* If threads race, the first one's stays. */
static struct replacement *share_replacement(struct heuristics_result *result, int position,
                                             cudnnHandle_t handle)
{
    struct replacement *known = result->replacements[position];
    cudaStream_t stream;

    if (known || result->lookup.library->vendor.cudnnGetStream(handle, &stream))
        return known;
    struct replacement *made =
        replacement_new(&result->lookup, &result->decision.candidates.items[position], stream);
    if (atomic_compare_exchange_strong(&result->replacements[position], &known, made))
        return made;
    replacement_free(made);
    return known;
}

void replaced_plan_attach(struct shadow *plan, struct heuristics_result *result)
{
    cudnnHandle_t handle = plan->handle ? plan->handle : result->handle;

    if (result->decision.candidates.items[plan->position].replacement && handle &&
        !plan->has_other_settings && read_uids(result, plan->uids))
        plan->replacement = share_replacement(result, plan->position, handle);
    replacement_count_in(plan->replacement, call_counts_in_run(plan->call_counts));
    if (plan->replacement)
        has_replaced = true;
}

bool replaced_plan_any(void)
{
    return has_replaced;
}

void replaced_plan_ask_for_workspace(struct shadow *plan, int64_t *bytes)
{
    *bytes = MAX(*bytes, (int64_t)replacement_op(plan->replacement)->workspace_bytes);
    plan->offered_bytes = (uint64_t)*bytes;
}

/* Puts the pack's buffers in the order of the graph. Each must be as aligned as the graph says. */
static bool order_buffers(const struct shadow *plan, const struct shadow *pack, void **buffers)
{
    const struct graph *graph = &replacement_op(plan->replacement)->graph;

    for (int i = 0; i < CONV_BUFFERS; i++) {
        buffers[i] = NULL;
        for (int at = 0; at < CONV_BUFFERS; at++)
            if (pack->uids[at] == plan->uids[i])
                buffers[i] = pack->buffers[at];
        if (!buffers[i] ||
            (uintptr_t)buffers[i] % (uintptr_t)graph->tensors[i].alignment_bytes != 0)
            return false;
    }
    return true;
}

/* A program that has not asked the plan for its workspace has made room only for cuDNN's. A
 * replacement only overwrites the output, so after its failure cuDNN can still do the work. */
bool replaced_plan_run(const struct shadow *plan, cudnnHandle_t handle, descriptor pack_address)
{
    const struct shadow *pack = shadow_find(pack_address);
    uint64_t offered_bytes = plan->offered_bytes;
    void *buffers[CONV_BUFFERS];

    if (!handle || !pack || !pack->finalized || pack->has_other_settings ||
        replacement_op(plan->replacement)->workspace_bytes > offered_bytes ||
        !order_buffers(plan, pack, buffers))
        return false;
    struct operands operands = {buffers, .workspace = pack->workspace};
    return plan->result->lookup.library->vendor.cudnnGetStream(handle, &operands.stream) ==
               CUDNN_STATUS_SUCCESS &&
           replacement_run(plan->replacement, operands, offered_bytes) == REPLACEMENT_RAN;
}
