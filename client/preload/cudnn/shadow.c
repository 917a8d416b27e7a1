#include "client/preload/cudnn/shadow.h"

#include "client/preload/core/call_counts.h"
#include "client/preload/core/mutexes.h"
#include "client/preload/cudnn/heuristics_result.h"
#include "client/preload/cudnn/kept_query.h"
#include "client/preload/cudnn/library_list.h"
#include "client/preload/cudnn/unbanned.h"
#include "proto/cudnn/captured.h"

#define ADDRESS_GROUPS 32749 /* a prime, since descriptors lie at regular distances */

static struct shadow *shadows;
static uint64_t last_serial;

/* Most descriptors have no shadow, and a frontend makes hundreds for one graph. This has how many
 * shadows there are in each group of addresses, so that an empty group needs no search. */
static atomic_uint group_sizes[ADDRESS_GROUPS];

static atomic_uint *group_size_of(descriptor address)
{
    return &group_sizes[(uintptr_t)address % ADDRESS_GROUPS];
}

struct shadow *shadow_find(descriptor address)
{
    struct shadow *shadow;

    if (*group_size_of(address) == 0)
        return NULL;
    mutexes_lock(MUTEX_SHADOWS);
    HASH_FIND_PTR(shadows, &address, shadow);
    mutexes_unlock(MUTEX_SHADOWS);
    return shadow;
}

struct shadow *shadow_follow(descriptor *address)
{
    struct shadow *shadow = shadow_find(*address);

    if (!shadow || !shadow->alias_of)
        return shadow;
    *address = shadow->alias_of;
    return shadow_find(*address);
}

struct shadow *shadow_resolve(struct shadow_ref ref)
{
    struct shadow *shadow = ref.address ? shadow_find(ref.address) : NULL;

    return shadow && shadow->self.serial == ref.serial ? shadow : NULL;
}

descriptor shadow_address(struct shadow_ref ref)
{
    return shadow_resolve(ref) ? ref.address : NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
void shadow_destroy_descriptor(descriptor address)
{
    if (!address)
        return;
    shadow_remove(address);
    REAL(cudnnBackendDestroyDescriptor)(address);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
void shadow_remove(descriptor address)
{
    struct shadow *shadow;

    if (*group_size_of(address) == 0)
        return;
    mutexes_lock(MUTEX_SHADOWS);
    HASH_FIND_PTR(shadows, &address, shadow);
    if (shadow)
        HASH_DEL(shadows, shadow);
    mutexes_unlock(MUTEX_SHADOWS);
    if (!shadow)
        return;
    --*group_size_of(address);
    shadow_destroy_descriptor(shadow->owned_config);
    if (shadow->loaded_plan && !shadow->borrows_loaded_plan)
        REAL(cudnnBackendDestroyDescriptor)(shadow->loaded_plan);
    if (heuristics_result_answers(shadow))
        descriptors_free(&shadow->result->made);
    if (shadow->built)
        library_list_note_end(shadow);
    unbanned_free(shadow->unbanned);
    free(shadow->built);
    call_counts_free(shadow->call_counts);
    library_list_release(shadow->list);
    heuristics_result_release(shadow->result);
    kept_query_release(shadow->kept);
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
    mutexes_lock(MUTEX_SHADOWS);
    shadow->self = (struct shadow_ref){address, ++last_serial};
    HASH_ADD_PTR(shadows, self.address, shadow);
    bool added = shadow->hh.tbl;
    mutexes_unlock(MUTEX_SHADOWS);
    if (!added) {
        free(shadow);
        return NULL;
    }
    ++*group_size_of(address);
    if (captured_describes_graph(type))
        shadow->node = node_new((int)type);
    return shadow;
}

static struct shadow *shadow_at(const void *values, size_t index)
{
    return shadow_find(((const descriptor *)values)[index]);
}

/* Reads one of an attribute's values. If that is a finalized descriptor it never changes, so
 * holding its node is as good as a copy. */
static bool read_value(cudnnBackendAttributeType_t type, const void *values, size_t index,
                       union node_value *value)
{
    size_t bytes = captured_value_bytes(type);
    const char *at = (const char *)values + index * bytes;
    int32_t narrow = 0;

    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        const struct shadow *part = shadow_at(values, index);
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

static struct shadow_ref ref_to(struct shadow *owner, const void *values)
{
    const struct shadow *target = shadow_at(values, 0);

    owner->has_other_settings |= !target;
    return target ? target->self : (struct shadow_ref){0};
}

static void set_config(struct shadow *plan, const void *values)
{
    const struct shadow *given = shadow_at(values, 0);

    kept_query_release(plan->kept);
    plan->kept = given ? kept_query_hold(given->kept) : NULL;
    plan->kept_index = given ? given->kept_index : 0;
    plan->config = *(const descriptor *)values;
    const struct shadow *config = shadow_follow(&plan->config);
    heuristics_result_release(plan->result);
    plan->result = config ? heuristics_result_hold(config->result) : NULL;
    library_list_release(plan->list);
    plan->list = config ? library_list_hold(config->list) : NULL;
    plan->position = config ? config->position : 0;
}

static void set_in_pack(struct shadow *pack, cudnnBackendAttributeName_t name, int64_t count,
                        const void *values)
{
    if (name == CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS && count == CONV_BUFFERS)
        memcpy(pack->uids, values, sizeof pack->uids);
    else if (name == CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS && count == CONV_BUFFERS)
        memcpy(pack->buffers, values, sizeof pack->buffers);
    else if (name == CUDNN_ATTR_VARIANT_PACK_WORKSPACE && count == 1)
        pack->workspace = *(void *const *)values;
    else
        pack->has_other_settings = true;
}

void shadow_set(struct shadow *shadow, cudnnBackendAttributeName_t name,
                cudnnBackendAttributeType_t type, int64_t count, const void *values)
{
    if (shadow->type == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR) {
        set_in_pack(shadow, name, count, values);
        return;
    }
    switch (count == 1 ? (int)name : -1) {
    case CUDNN_ATTR_OPERATIONGRAPH_HANDLE:
    case CUDNN_ATTR_EXECUTION_PLAN_HANDLE:
        shadow->handle = *(const cudnnHandle_t *)values;
        break;
    case CUDNN_ATTR_ENGINEHEUR_DEVICEPROP:
    case CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP:
        shadow->profile = ref_to(shadow, values);
        break;
    case CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH:
        shadow->graph = ref_to(shadow, values);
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
