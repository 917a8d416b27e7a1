/* The hooks of cuDNN's graph API. They shadow what describes a graph, answer its heuristics, and
 * load stored plans. */
#include "client/preload/core/call_counts.h"
#include "client/preload/core/settings.h"
#include "client/preload/cudnn/heuristics.h"
#include "client/preload/cudnn/heuristics_result.h"
#include "client/preload/cudnn/library_list.h"
#include "proto/cudnn/captured.h"

BACKEND_HOOKS(HOOK_EXPORT)

static bool is_shadowed(cudnnBackendDescriptorType_t type)
{
    return (captured_describes_graph(type) || type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR ||
            type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR ||
            type == CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR) &&
           !state_disables_all();
}

/* The descriptor that cuDNN is to be given for one of the program's. */
static descriptor acting(const struct shadow *shadow, descriptor address)
{
    return shadow && shadow->stand_in ? shadow->stand_in : address;
}

cudnnStatus_t hook_cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                                descriptor *created)
{
    cudnnStatus_t status = REAL(cudnnBackendCreateDescriptor)(type, created);

    if (status == CUDNN_STATUS_SUCCESS && is_shadowed(type))
        shadow_add(*created, type);
    return status;
}

/* The shadow goes first, since another thread may get the address at once. */
cudnnStatus_t hook_cudnnBackendDestroyDescriptor(descriptor target)
{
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
    struct shadow *shadow = shadow_find(target);
    cudnnStatus_t status =
        REAL(cudnnBackendSetAttribute)(acting(shadow, target), name, type, count, values);

    if (status == CUDNN_STATUS_SUCCESS && shadow && !shadow->finalized && values)
        shadow_set(shadow, name, type, count, values);
    return status;
}

static cudnnStatus_t finalize(struct shadow *shadow, const void *caller)
{
    if (shadow->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
        return plan_finalize(shadow);
    if (shadow->type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
        return heuristics_finalize(shadow, caller);
    return REAL(cudnnBackendFinalize)(shadow->self.address);
}

cudnnStatus_t hook_cudnnBackendFinalize(descriptor target)
{
    struct shadow *shadow = shadow_find(target);

    if (!shadow || shadow->finalized)
        return REAL(cudnnBackendFinalize)(acting(shadow, target));
    cudnnStatus_t status = finalize(shadow, __builtin_return_address(0));
    shadow->finalized = status == CUDNN_STATUS_SUCCESS;
    /* Frameworks keep thousands of plans. */
    if (shadow->finalized && shadow->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
        !shadow->stand_in && !shadow->usage && !shadow->built)
        shadow_remove(target);
    return status;
}

cudnnStatus_t hook_cudnnBackendGetAttribute(descriptor source, cudnnBackendAttributeName_t name,
                                            cudnnBackendAttributeType_t type, int64_t capacity,
                                            int64_t *count, void *values)
{
    bool wants_results =
        name == CUDNN_ATTR_ENGINEHEUR_RESULTS && type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
    const struct shadow *shadow = shadow_find(source);

    if (wants_results && shadow && shadow->type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
        return heuristics_fetch(shadow, capacity, count, values);
    /* Only cuDNN knows the rest. A second time this fails, and changes nothing. */
    if (shadow && offer_answers(shadow))
        REAL(cudnnBackendFinalize)(source);
    return REAL(cudnnBackendGetAttribute)(acting(shadow, source), name, type, capacity, count,
                                          values);
}

cudnnStatus_t hook_cudnnBackendExecute(cudnnHandle_t handle, descriptor plan, descriptor pack)
{
    const struct shadow *shadow = shadow_find(plan);
    cudnnStatus_t status = REAL(cudnnBackendExecute)(handle, acting(shadow, plan), pack);

    if (shadow && shadow->built && status == CUDNN_STATUS_SUCCESS)
        library_list_note_run(shadow);
    if (shadow)
        call_counts_count_call(shadow->usage);
    return status;
}

cudnnStatus_t hook_cudnnBackendPopulateCudaGraph(cudnnHandle_t handle, descriptor plan,
                                                 descriptor pack, cudaGraph_t graph)
{
    return REAL(cudnnBackendPopulateCudaGraph)(handle, acting(shadow_find(plan), plan), pack,
                                               graph);
}

cudnnStatus_t hook_cudnnBackendUpdateCudaGraph(cudnnHandle_t handle, descriptor plan,
                                               descriptor pack, cudaGraph_t graph)
{
    return REAL(cudnnBackendUpdateCudaGraph)(handle, acting(shadow_find(plan), plan), pack, graph);
}
