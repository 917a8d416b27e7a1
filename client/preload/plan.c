/* The program's execution plans: loaded from the cache where they can be, and otherwise built. */
#include "client/gpu/cudnn_plan.h"
#include "client/preload/ahead.h"
#include "client/preload/journal.h"
#include "client/preload/offer.h"
#include "proto/candidate.h"
#include "proto/stream.h"

/* Asking cuDNN whether a plan was compiled costs as much as building one that was not. Compiling
 * takes tens of milliseconds even from NVIDIA's JIT cache. */
#define LEAST_COMPILE_US 2000

/* A descriptor that has refused a plan is of no more use, so the plan is loaded into another, and
 * the program's stays ready to be built. NULL if that is what is left to do. */
static descriptor load(const struct shadow *plan, const struct offer *offer,
                       const struct pick *pick)
{
    const struct shadow *profile =
        shadow_follow(plan->profile.address ? plan->profile : offer->profile);
    struct error error;
    struct descriptors made = {offer->vendor, plan->handle, .error = &error};
    descriptor ready = ahead_take(pick->plan);

    if (ready) {
        journal_plan_loaded(offer->problem, pick->choice.algo_id, true);
        return ready;
    }
    if (profile && !made.handle)
        made.profile = profile->self.address;
    else if (!made.handle)
        made.handle = offer->handle;
    /* cuDNN would crash. */
    if (!made.handle && !made.profile)
        made.failed =
            !fail(&error, STATUS_UNSUPPORTED, "the program gave cuDNN no handle to load it with");
    descriptor loaded = plan_load(&made, pick->plan);
    if (made.failed) {
        descriptors_free(&made);
        journal_step_aside(offer->problem, REASON_PLAN_REFUSED, error.message);
        return NULL;
    }
    journal_plan_loaded(offer->problem, pick->choice.algo_id, false);
    return descriptors_keep(&made, loaded);
}

static bool use_stored(struct shadow *plan, struct offer *offer)
{
    const struct pick *pick = &offer->picks.items[plan->pick];
    descriptor none = NULL;

    if (pick->plan.len == 0 || plan->has_other_settings)
        return false;
    plan->stand_in = offer->shared_plans[plan->pick];
    plan->shares_stand_in = plan->stand_in;
    if (plan->stand_in)
        return true;
    plan->stand_in = load(plan, offer, pick);
    plan->shares_stand_in =
        plan->stand_in && offer->repeats_winners &&
        atomic_compare_exchange_strong(&offer->shared_plans[plan->pick], &none, plan->stand_in);
    return plan->stand_in;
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

cudnnStatus_t plan_finalize(struct shadow *plan)
{
    struct offer *offer = plan->offer;
    bool is_ours = offer && plan->pick != FALLBACK_PICK;
    cudnnStatus_t status = CUDNN_STATUS_SUCCESS;

    /* Callers expect some of cuDNN's suggestions to be refused. */
    if (offer && !is_ours && offer->has_built) {
        offer_expect_benchmarking();
        journal_fallback_declined(offer->problem);
        return CUDNN_STATUS_NOT_SUPPORTED;
    }
    if (!is_ours || !use_stored(plan, offer)) {
        double started_us = clock_us();
        status = REAL(cudnnBackendFinalize)(plan->self.address);
        if (status == CUDNN_STATUS_SUCCESS && plan->has_config &&
            clock_us() - started_us > LEAST_COMPILE_US)
            count_if_compiled(plan->self.address);
    }
    if (is_ours && status == CUDNN_STATUS_SUCCESS)
        offer->has_built = true;
    return status;
}
