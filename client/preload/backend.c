/* The hooks of cuDNN's graph API. They shadow what describes a graph, answer its heuristics, and
 * load stored plans. */
#include "client/gpu/cudnn_plan.h"
#include "client/preload/journal.h"
#include "client/preload/offer.h"
#include "client/preload/state.h"
#include "proto/candidate.h"
#include "proto/captured.h"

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

/* A descriptor that has refused a plan is of no more use, so the plan is loaded into another, and
 * the program's stays ready to be built. */
static bool load_stored_plan(struct shadow *plan)
{
    const struct stored_plan *stored = plan->stored;
    const struct shadow *profile =
        shadow_follow(plan->profile.address ? plan->profile : stored->profile);
    struct error error;
    struct descriptors made = {&host_cudnn()->vendor, plan->handle, .error = &error};

    if (profile && !made.handle)
        made.profile = profile->self.address;
    else if (!made.handle)
        made.handle = stored->handle;
    /* cuDNN would crash. */
    if (!made.handle && !made.profile)
        made.failed =
            !fail(&error, STATUS_UNSUPPORTED, "the program gave cuDNN no handle to load it with");
    descriptor loaded = plan_load(&made, stored->data);
    if (made.failed) {
        descriptors_free(&made);
        journal_step_aside(stored->problem, REASON_PLAN_REFUSED, error.message);
        return false;
    }
    free(made.owned);
    plan->stand_in = loaded;
    journal_plan_loaded(stored->problem, stored->engine);
    return true;
}

static void count_if_compiled(descriptor plan)
{
    const struct host_library *library = host_cudnn();
    descriptor config = NULL;
    descriptor engine = NULL;
    struct error ignored;

    if (!library)
        return;
    struct descriptors made = {&library->vendor, .error = &ignored};
    descriptor_get_many(&made, plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG,
                        CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 1, &config);
    descriptor_get_many(&made, config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR,
                        1, &engine);
    if (plan_notes(&made, engine) & NOTE_RUNTIME_COMPILED)
        journal_plan_compiled(descriptor_get_number(&made, engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
    descriptors_free(&made);
}

static cudnnStatus_t finalize(struct shadow *shadow)
{
    bool is_plan = shadow->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
    enum verdict verdict = shadow->type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR ? offer_make(shadow)
                                                                               : VERDICT_STEP_ASIDE;

    if (verdict != VERDICT_STEP_ASIDE)
        return verdict == VERDICT_SERVE ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_INTERNAL_ERROR;
    if (is_plan && shadow->stored && !shadow->has_other_settings && load_stored_plan(shadow))
        return CUDNN_STATUS_SUCCESS;
    cudnnStatus_t status = REAL(cudnnBackendFinalize)(shadow->self.address);
    if (status == CUDNN_STATUS_SUCCESS && shadow->has_config)
        count_if_compiled(shadow->self.address);
    return status;
}

cudnnStatus_t hook_cudnnBackendFinalize(descriptor target)
{
    struct shadow *shadow = shadow_find(target);

    if (!shadow || shadow->finalized)
        return REAL(cudnnBackendFinalize)(acting(shadow, target));
    cudnnStatus_t status = finalize(shadow);
    shadow->finalized = status == CUDNN_STATUS_SUCCESS;
    return status;
}

cudnnStatus_t hook_cudnnBackendGetAttribute(descriptor source, cudnnBackendAttributeName_t name,
                                            cudnnBackendAttributeType_t type, int64_t capacity,
                                            int64_t *count, void *values)
{
    const struct shadow *shadow = shadow_find(source);

    if (shadow && shadow->offer) {
        if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS && type == CUDNN_TYPE_BACKEND_DESCRIPTOR)
            return offer_fetch(shadow->offer, capacity, count, values);
        /* Only cuDNN knows the rest. A second time this fails, and changes nothing. */
        REAL(cudnnBackendFinalize)(source);
    }
    return REAL(cudnnBackendGetAttribute)(acting(shadow, source), name, type, capacity, count,
                                          values);
}

cudnnStatus_t hook_cudnnBackendExecute(cudnnHandle_t handle, descriptor plan, descriptor pack)
{
    return REAL(cudnnBackendExecute)(handle, acting(shadow_find(plan), plan), pack);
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
