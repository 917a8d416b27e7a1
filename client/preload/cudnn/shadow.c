#include "client/preload/cudnn/shadow.h"

#include "client/preload/core/call_counts.h"
#include "client/preload/core/hooks.h"
#include "client/preload/core/settings.h"
#include "client/preload/cudnn/heuristics_result.h"
#include "client/preload/cudnn/library_list.h"
#include "client/preload/cudnn/unbanned.h"
#include "proto/cudnn/captured.h"

static struct shadow *shadows;
static uint64_t last_serial;

struct shadow *shadow_find(descriptor address)
{
    struct shadow *shadow;

    state_lock(LOCK_SHADOWS);
    HASH_FIND_PTR(shadows, &address, shadow);
    state_unlock(LOCK_SHADOWS);
    return shadow;
}

struct shadow *shadow_follow(struct link link)
{
    struct shadow *shadow = link.address ? shadow_find(link.address) : NULL;

    return shadow && shadow->self.serial == link.serial ? shadow : NULL;
}

descriptor shadow_address(struct link link)
{
    return shadow_follow(link) ? link.address : NULL;
}

void shadow_remove(descriptor address)
{
    struct shadow *shadow;

    state_lock(LOCK_SHADOWS);
    HASH_FIND_PTR(shadows, &address, shadow);
    if (shadow)
        HASH_DEL(shadows, shadow);
    state_unlock(LOCK_SHADOWS);
    if (!shadow)
        return;
    if (shadow->stand_in && !shadow->shares_stand_in)
        REAL(cudnnBackendDestroyDescriptor)(shadow->stand_in);
    if (offer_answers(shadow))
        descriptors_free(&shadow->offer->made);
    if (shadow->built)
        library_list_note_end(shadow);
    unbanned_free(shadow->unbanned);
    free(shadow->built);
    call_counts_free(shadow->usage);
    library_list_release(shadow->list);
    offer_release(shadow->offer);
    node_release(shadow->node);
    free(shadow);
}

struct shadow *shadow_add(descriptor address, cudnnBackendDescriptorType_t type)
{
    struct shadow *shadow = calloc(1, sizeof *shadow);

    shadow_remove(address);
    if (!shadow)
        return NULL;
    shadow->type = type;
    state_lock(LOCK_SHADOWS);
    shadow->self = (struct link){address, ++last_serial};
    HASH_ADD_PTR(shadows, self.address, shadow);
    bool added = shadow->hh.tbl;
    state_unlock(LOCK_SHADOWS);
    if (!added) {
        free(shadow);
        return NULL;
    }
    if (captured_describes_graph(type))
        shadow->node = node_new((int)type);
    return shadow;
}

static struct shadow *linked_at(const void *values, size_t index)
{
    return shadow_find(((const descriptor *)values)[index]);
}

/* A finalized descriptor never changes, so holding its node is as good as a copy. */
static bool read_value(cudnnBackendAttributeType_t type, const void *values, size_t index,
                       union node_value *value)
{
    size_t bytes = captured_value_bytes(type);
    const char *at = (const char *)values + index * bytes;
    int32_t narrow = 0;

    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        const struct shadow *part = linked_at(values, index);
        value->part = part && part->finalized ? part->node : NULL;
        return value->part;
    }
    if (bytes == sizeof value->number) {
        memcpy(&value->number, at, bytes);
    } else {
        memcpy(&narrow, at, bytes);
        value->number = narrow;
    }
    return true;
}

static bool capture(struct node **node, cudnnBackendAttributeName_t name,
                    cudnnBackendAttributeType_t type, int64_t count, const void *values)
{
    union node_value read[2 * CAPTURED_MAX_VALUES];

    if (captured_value_bytes(type) == 0 || count < 0 || count > CAPTURED_MAX_VALUES)
        return false;
    if (count == 0)
        return !node_find(*node, name);
    count *= type == CUDNN_TYPE_FRACTION ? 2 : 1;
    for (int64_t i = 0; i < count; i++)
        if (!read_value(type, values, (size_t)i, &read[i]))
            return false;
    return node_set(node, name, type, count, read);
}

static struct link link_to(struct shadow *owner, const void *values)
{
    const struct shadow *target = linked_at(values, 0);

    owner->has_other_settings |= !target;
    return target ? target->self : (struct link){0};
}

static void set_config(struct shadow *plan, const void *values)
{
    const struct shadow *config = linked_at(values, 0);

    offer_release(plan->offer);
    plan->offer = config ? offer_hold(config->offer) : NULL;
    library_list_release(plan->list);
    plan->list = config ? library_list_hold(config->list) : NULL;
    plan->pick = config ? config->pick : 0;
    plan->config = *(const descriptor *)values;
}

void shadow_set(struct shadow *shadow, cudnnBackendAttributeName_t name,
                cudnnBackendAttributeType_t type, int64_t count, const void *values)
{
    switch (count == 1 ? (int)name : -1) {
    case CUDNN_ATTR_OPERATIONGRAPH_HANDLE:
    case CUDNN_ATTR_EXECUTION_PLAN_HANDLE:
        shadow->handle = *(const cudnnHandle_t *)values;
        break;
    case CUDNN_ATTR_ENGINEHEUR_DEVICEPROP:
    case CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP:
        shadow->profile = link_to(shadow, values);
        break;
    case CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH:
        shadow->graph = link_to(shadow, values);
        break;
    case CUDNN_ATTR_ENGINEHEUR_MODE:
        shadow->mode = *(const cudnnBackendHeurMode_t *)values;
        break;
    case CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG:
        set_config(shadow, values);
        break;
    default:
        shadow->has_other_settings = true;
        if (!capture(&shadow->node, name, type, count, values)) {
            node_release(shadow->node);
            shadow->node = NULL;
        }
    }
}
