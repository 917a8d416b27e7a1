/* These are the hooks of cuDNN's graph API. They keep a shadow of each descriptor that matters
 * (shadow.h), and pass heuristics queries to heuristics.c and execution plans to execution_plan.c.
 * kept_query.c may stand in for both, and replaced_plan.c may run another candidate for a plan.
 * Every other call goes on to cuDNN. They run on the program's threads. */

#include "client/preload/core/call_counts.h"
#include "client/preload/core/settings.h"
#include "client/preload/cudnn/execution_plan.h"
#include "client/preload/cudnn/heuristics.h"
#include "client/preload/cudnn/heuristics_result.h"
#include "client/preload/cudnn/kept_query.h"
#include "client/preload/cudnn/library_list.h"
#include "client/preload/cudnn/replaced_plan.h"
#include "proto/cudnn/captured.h"

BACKEND_HOOKS(HOOK_EXPORT)

/* Returns the descriptor that cuDNN is to be given for one of the program's. */
static descriptor effective_descriptor(const struct shadow *shadow, descriptor address)
{
    return shadow && shadow->loaded_plan ? shadow->loaded_plan : address;
}

static bool is_shadowed(cudnnBackendDescriptorType_t type)
{
    return (captured_describes_graph(type) || type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR ||
            type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR ||
            type == CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR ||
            (type == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR && replaced_plan_any())) &&
           !settings_disable_all();
}

cudnnStatus_t hook_cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                                descriptor *created)
{
    cudnnStatus_t status = REAL(cudnnBackendCreateDescriptor)(type, created);

    host_library_note_cudnn_use();
    if (status == CUDNN_STATUS_SUCCESS && is_shadowed(type))
        shadow_add(*created, type);
    return status;
}

/* The shadow is removed first, since another thread may get the address at once. */
cudnnStatus_t hook_cudnnBackendDestroyDescriptor(descriptor target)
{
    struct shadow *shadow = shadow_find(target);

    if (kept_query_take_back(shadow))
        return CUDNN_STATUS_SUCCESS;
    if (shadow)
        shadow_remove(target);
    return REAL(cudnnBackendDestroyDescriptor)(target);
}

cudnnStatus_t hook_cudnnBackendInitialize(descriptor target)
{
    cudnnStatus_t status = REAL(cudnnBackendInitialize)(target);
    const struct shadow *shadow = shadow_find(target);

    if (status == CUDNN_STATUS_SUCCESS && shadow)
        shadow_add(target, shadow->type);
    return status;
}

cudnnStatus_t hook_cudnnBackendSetAttribute(descriptor target, cudnnBackendAttributeName_t name,
                                            cudnnBackendAttributeType_t type, int64_t count,
                                            const void *values)
{
    struct shadow *shadow = shadow_follow(&target);
    bool is_config = name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG &&
                     type == CUDNN_TYPE_BACKEND_DESCRIPTOR && count == 1 && values;
    descriptor config = is_config ? *(const descriptor *)values : NULL;

    if (is_config)
        shadow_follow(&config);
    cudnnStatus_t status = REAL(cudnnBackendSetAttribute)(
        effective_descriptor(shadow, target), name, type, count, is_config ? &config : values);
    if (status == CUDNN_STATUS_SUCCESS && shadow && !shadow->finalized && values)
        shadow_set(shadow, name, type, count, values);
    return status;
}

static cudnnStatus_t finalize_heuristics(struct shadow *heuristics, const void *caller)
{
    if (kept_query_take(heuristics, caller))
        return CUDNN_STATUS_SUCCESS;
    cudnnStatus_t status = heuristics_finalize(heuristics, caller);
    if (status == CUDNN_STATUS_SUCCESS)
        kept_query_make(heuristics, caller);
    return status;
}

static cudnnStatus_t finalize(struct shadow *shadow, const void *caller)
{
    if (shadow->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
        return kept_query_lend_plan(shadow) ? CUDNN_STATUS_SUCCESS
                                            : execution_plan_finalize(shadow);
    if (shadow->type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
        return finalize_heuristics(shadow, caller);
    return REAL(cudnnBackendFinalize)(shadow->self.address);
}

cudnnStatus_t hook_cudnnBackendFinalize(descriptor target)
{
    struct shadow *shadow = shadow_follow(&target);

    if (!shadow || shadow->finalized)
        return REAL(cudnnBackendFinalize)(effective_descriptor(shadow, target));
    cudnnStatus_t status = finalize(shadow, __builtin_return_address(0));
    shadow->finalized = status == CUDNN_STATUS_SUCCESS;
    /* Frameworks keep thousands of plans, so a shadow that has no more use is dropped. */
    if (shadow->finalized && shadow->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
        !shadow->loaded_plan && !shadow->call_counts && !shadow->built && !shadow->replacement &&
        !shadow->kept)
        shadow_remove(target);
    return status;
}

cudnnStatus_t hook_cudnnBackendGetAttribute(descriptor source, cudnnBackendAttributeName_t name,
                                            cudnnBackendAttributeType_t type, int64_t capacity,
                                            int64_t *count, void *values)
{
    bool wants_results =
        name == CUDNN_ATTR_ENGINEHEUR_RESULTS && type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
    struct shadow *shadow = shadow_follow(&source);

    if (wants_results && shadow && shadow->type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
        return shadow->kept ? kept_query_fetch(shadow, capacity, count, values)
                            : heuristics_fetch(shadow, capacity, count, values);
    /* Only cuDNN knows the other attributes, so it has to finalize the heuristics after all. If it
     * has done so before, this fails and changes nothing. */
    if (shadow && shadow->type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR &&
        (shadow->kept || heuristics_result_answers(shadow)))
        REAL(cudnnBackendFinalize)(source);
    cudnnStatus_t status = REAL(cudnnBackendGetAttribute)(effective_descriptor(shadow, source),
                                                          name, type, capacity, count, values);
    if (status == CUDNN_STATUS_SUCCESS && name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE &&
        shadow && shadow->replacement && capacity > 0 && values)
        replaced_plan_ask_for_workspace(shadow, values);
    return status;
}

cudnnStatus_t hook_cudnnGetExecutionPlanWorkspaceSize(cudnnHandle_t handle, descriptor plan,
                                                      descriptor pack, size_t *bytes)
{
    struct shadow *shadow = shadow_follow(&plan);

    if (!REAL(cudnnGetExecutionPlanWorkspaceSize))
        return CUDNN_STATUS_NOT_SUPPORTED;
    cudnnStatus_t status = REAL(cudnnGetExecutionPlanWorkspaceSize)(
        handle, effective_descriptor(shadow, plan), pack, bytes);
    if (status == CUDNN_STATUS_SUCCESS && shadow && shadow->replacement && bytes) {
        int64_t asked_bytes = (int64_t)*bytes;
        replaced_plan_ask_for_workspace(shadow, &asked_bytes);
        *bytes = (size_t)asked_bytes;
    }
    return status;
}

cudnnStatus_t hook_cudnnBackendExecute(cudnnHandle_t handle, descriptor plan, descriptor pack)
{
    const struct shadow *shadow = shadow_follow(&plan);
    cudnnStatus_t status =
        shadow && shadow->replacement && replaced_plan_run(shadow, handle, pack)
            ? CUDNN_STATUS_SUCCESS
            : REAL(cudnnBackendExecute)(handle, effective_descriptor(shadow, plan), pack);

    if (shadow && shadow->built && status == CUDNN_STATUS_SUCCESS)
        library_list_note_run(shadow);
    if (shadow)
        call_counts_send(call_counts_add(shadow->call_counts));
    return status;
}

cudnnStatus_t hook_cudnnBackendPopulateCudaGraph(cudnnHandle_t handle, descriptor plan,
                                                 descriptor pack, cudaGraph_t graph)
{
    const struct shadow *shadow = shadow_follow(&plan);

    return REAL(cudnnBackendPopulateCudaGraph)(handle, effective_descriptor(shadow, plan), pack,
                                               graph);
}

cudnnStatus_t hook_cudnnBackendUpdateCudaGraph(cudnnHandle_t handle, descriptor plan,
                                               descriptor pack, cudaGraph_t graph)
{
    const struct shadow *shadow = shadow_follow(&plan);

    return REAL(cudnnBackendUpdateCudaGraph)(handle, effective_descriptor(shadow, plan), pack,
                                             graph);
}
