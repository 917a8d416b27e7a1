#include "daemon/schedule/gpus/target.h"

#include <sys/param.h>
#include <unistd.h>

#include "daemon/settings/library_registry.h"
#include "proto/libs/identity.h"

static bool resolve_libraries(struct target *target, const Pretune__LibrarySet *named, uid_t peer,
                              struct error *error)
{
    if (named && (!identity_is_valid(named->cudnn_id) || !identity_is_valid(named->cublaslt_id)))
        return fail(error, STATUS_INVALID, "a library's id must be %d hexadecimal digits",
                    IDENTITY_BYTES - 1);
    target->libraries = &target->registered;
    target->trusted = true;
    if (!named)
        return library_registry_default(&target->registered, error);
    if (!library_registry_find(named, &target->registered)) {
        target->libraries = named;
        /* Whoever names a library's path can run code as the daemon's user. */
        target->trusted = peer == geteuid();
    }
    return true;
}

struct requirements target_requirements(const struct target *target, const Pretune__Query *query,
                                        size_t index, const struct problem_key *key)
{
    const struct device *device = &target->device;
    Pretune__Effort effort = index < query->n_efforts ? query->efforts[index] : query->effort;
    struct requirements requirements = {effort ? effort : EFFORT_QUICK,
                                        .constraints = PRETUNE__CONSTRAINTS__INIT};
    Pretune__Constraints *constraints = &requirements.constraints;
    const Pretune__Constraints *given = query->constraints;

    requirements.generation = index < query->n_generations ? query->generations[index] : 0;
    requirements.dynamic = key->dynamic;
    requirements.skips_rewrites = query->program && query->program->skips_rewrites;
    if (device->profile_json || key->is_opaque)
        requirements.effort = EFFORT_HEURISTIC;
    if ((key->type->class & (CLASS_GRAPH | CLASS_CAPTURED)) &&
        (*key->exact || (query->short_list && query->want_plan)))
        requirements.graph = key->exact;
    constraints->has_workspace_limit = true;
    constraints->workspace_limit_bytes =
        given && given->has_workspace_limit
            ? MIN(given->workspace_limit_bytes, device->memory_bytes)
            : gpu_queue_default_workspace(device);
    if (given) {
        constraints->excluded_notes = given->excluded_notes;
        constraints->allow_down_convert = given->allow_down_convert;
        constraints->libraries = given->libraries;
    }
    return requirements;
}

bool target_resolve(struct target *target, const Pretune__Query *query, struct account *user,
                    struct error *error)
{
    target->user = user;
    if (!inventory_find(query->device, &target->device, error) ||
        !resolve_libraries(target, query->libraries, user->uid, error))
        return false;
    placement_prefer_model(&target->device, query);
    target->environment = inventory_environment(&target->device, target->libraries);
    if (query->libraries) {
        target->environment.cudnn_version = query->libraries->cudnn_version;
        target->environment.cublaslt_version = query->libraries->cublaslt_version;
    }
    return true;
}

bool target_can_tune(const struct target *target, struct error *error)
{
    const Pretune__LibrarySet *libraries = target->libraries;

    if (!target->trusted)
        return fail(error, STATUS_DENIED,
                    "this is a miss, and the daemon loads other libraries than its own only for "
                    "its own user; start a daemon of your own, or have a copy of them added to "
                    "this one with pretune libs add or allow-libs");
    if (*libraries->cudnn_path != '/' || *libraries->cublaslt_path != '/')
        return fail(error, STATUS_INVALID,
                    "this is a miss, and tuning needs the libraries' absolute paths");
    /* The path may be a container's. The user should hear so before a worker has failed. */
    if (libraries != &target->registered && access(libraries->cudnn_path, R_OK) != 0)
        return fail(error, STATUS_DENIED,
                    "this is a miss, and the daemon cannot read %.400s: %m; add a copy of "
                    "the libraries to its allow-libs",
                    libraries->cudnn_path);
    return true;
}

const struct placement *target_placement(struct target *target, const Pretune__Query *query)
{
    if (!target->placement.home)
        target->placement = placement_of(&target->device, target->libraries, query, target->user);
    return &target->placement;
}
