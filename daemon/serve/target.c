#include "daemon/serve/target.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/settings.h"
#include "proto/libraries.h"

static struct library_set own_set;
static Pretune__LibrarySet own = PRETUNE__LIBRARY_SET__INIT;
static struct error own_failure; /* STATUS_OK if the daemon has libraries */

bool target_choose_libraries(struct error *error)
{
    if (!libraries_choose(settings.libs, settings.python, &own_set, error)) {
        if (settings.libs || settings.python)
            return false;
        log_warning("%s", error->message);
        error_set(&own_failure, STATUS_FAILED, "the daemon %s", error->message);
        return true;
    }
    own.cudnn_id = own_set.cudnn_id;
    own.cublaslt_id = own_set.cublaslt_id;
    own.cudnn_path = own_set.cudnn_path;
    own.cublaslt_path = own_set.cublaslt_path;
    log_info("the default libraries are %s and %s", own.cudnn_path, own.cublaslt_path);
    return true;
}

static bool resolve_libraries(struct target *target, const Pretune__LibrarySet *named, uid_t peer,
                              struct error *error)
{
    if (named && (!identity_is_valid(named->cudnn_id) || !identity_is_valid(named->cublaslt_id)))
        return fail(error, STATUS_INVALID, "a library's id must be %d hexadecimal digits",
                    IDENTITY_BYTES - 1);
    if (!named && own_failure.status != STATUS_OK) {
        *error = own_failure;
        return false;
    }
    bool is_own = !named || (strcmp(named->cudnn_id, own.cudnn_id) == 0 &&
                             strcmp(named->cublaslt_id, own.cublaslt_id) == 0);
    target->libraries = is_own ? &own : named;
    /* A library's path is host code. */
    target->trusted = is_own || peer == geteuid();
    return true;
}

struct needs target_needs(const struct target *target, const Pretune__Query *query, size_t index,
                          const struct problem_key *key)
{
    const struct device *device = &target->device;
    Pretune__Effort effort = index < query->n_efforts ? query->efforts[index] : query->effort;
    struct needs needs = {effort ? effort : EFFORT_QUICK,
                          .constraints = PRETUNE__CONSTRAINTS__INIT};
    Pretune__Constraints *constraints = &needs.constraints;
    const Pretune__Constraints *given = query->constraints;

    needs.generation = index < query->n_generations ? query->generations[index] : 0;
    needs.dynamic = key->dynamic;
    if (device->profile_json || key->is_opaque)
        needs.effort = EFFORT_HEURISTIC;
    if ((key->type->class & (CLASS_GRAPH | CLASS_CAPTURED)) &&
        (*key->exact || (query->short_list && query->want_plan)))
        needs.graph = key->exact;
    constraints->has_workspace_limit = true;
    constraints->workspace_limit_bytes =
        given && given->has_workspace_limit
            ? MIN(given->workspace_limit_bytes, device->memory_bytes)
            : lane_default_workspace(device);
    if (given) {
        constraints->excluded_notes = given->excluded_notes;
        constraints->allow_down_convert = given->allow_down_convert;
        constraints->libraries = given->libraries;
    }
    return needs;
}

bool target_resolve(struct target *target, const Pretune__Query *query, uid_t peer,
                    struct error *error)
{
    if (!inventory_find(query->device, &target->device, error) ||
        !resolve_libraries(target, query->libraries, peer, error))
        return false;
    target->environment = inventory_environment(&target->device, target->libraries);
    return true;
}

bool target_can_tune(const struct target *target, struct error *error)
{
    const Pretune__LibrarySet *libraries = target->libraries;

    if (!target->trusted)
        return fail(error, STATUS_DENIED,
                    "this is a miss, and the daemon loads other libraries than its own only for "
                    "its own user; start a daemon of your own, or this one with --libs");
    if (*libraries->cudnn_path != '/' || *libraries->cublaslt_path != '/')
        return fail(error, STATUS_INVALID,
                    "this is a miss, and tuning needs the libraries' absolute paths");
    /* A container's, most likely. Its user should hear so without waiting for a worker to fail. */
    if (libraries != &own && access(libraries->cudnn_path, R_OK) != 0)
        return fail(error, STATUS_DENIED, "this is a miss, and the daemon cannot read %.400s: %m",
                    libraries->cudnn_path);
    return true;
}

const struct site *target_site(struct target *target, const Pretune__Query *query)
{
    if (!target->site.home)
        target->site = site_of(&target->device, target->libraries, query);
    return &target->site;
}
