#include "daemon/schedule/gpus/placement.h"

#include <sys/param.h>

#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

static Pretune__LibrarySet **known;
static size_t known_count;

/* Returns the one lasting copy of the set with these two builds. */
static const Pretune__LibrarySet *intern(const Pretune__LibrarySet *libraries)
{
    Pretune__LibrarySet *copy = must(message_copy(&libraries->base));

    for (size_t i = 0; i < known_count; i++) {
        if (strcmp(known[i]->cudnn_id, copy->cudnn_id) != 0 ||
            strcmp(known[i]->cublaslt_id, copy->cublaslt_id) != 0)
            continue;
        /* The same build may have moved, and the newest path is the likeliest to exist. */
        Pretune__LibrarySet old = *known[i];
        *known[i] = *copy;
        *copy = old;
        message_free(copy);
        return known[i];
    }
    APPEND(known, known_count) = copy;
    return copy;
}

static bool is_allowed(const struct device *device, const Pretune__Query *query)
{
    for (size_t i = 0; i < MIN(query->n_other_devices, MAX_DEVICES); i++)
        if (*query->other_devices[i] && inventory_is_named(device, query->other_devices[i]))
            return true;
    return query->any_device;
}

void placement_prefer_model(struct device *device, const Pretune__Query *query)
{
    const struct device *other;

    for (size_t i = 0; strcmp(device->name, query->preferred_gpu) != 0 && (other = inventory_at(i));
         i++)
        if (strcmp(other->name, query->preferred_gpu) == 0 && is_allowed(other, query))
            *device = *other;
}

struct placement placement_of(const struct device *device, const Pretune__LibrarySet *libraries,
                              const Pretune__Query *query, struct account *user)
{
    struct placement placement = {gpu_queue_of(device), .libraries = intern(libraries), user};
    const struct device *other;

    for (size_t i = 0; (other = inventory_at(i)); i++)
        if (strcmp(other->uuid, device->uuid) != 0 && strcmp(other->name, device->name) == 0 &&
            other->compute_capability == device->compute_capability &&
            other->sm_count == device->sm_count && is_allowed(other, query))
            placement.alternatives |= gpu_queue_of(other)->bit;
    return placement;
}

struct placement placement_without_context(const struct placement *placement)
{
    struct device device = placement->home->device;

    device.without_context = true;
    return (struct placement){gpu_queue_of(&device), .libraries = placement->libraries,
                              placement->user};
}
