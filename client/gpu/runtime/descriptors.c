#include "client/gpu/runtime/descriptors.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/gpu/runtime/profile.h"

#define GROWTH 32

struct descriptors descriptors_for(const pretune_gpu *gpu, struct error *error)
{
    return (struct descriptors){&gpu->vendor, gpu->cudnn, gpu->profile, .error = error};
}

static void check(struct descriptors *made, cudnnStatus_t status, const char *what)
{
    made->failed = !cudnn_ok(made->vendor, status, what, made->error);
}

descriptor descriptor_new(struct descriptors *made, cudnnBackendDescriptorType_t type)
{
    descriptor created = NULL;

    if (!made->failed && made->count % GROWTH == 0) {
        descriptor *owned = reallocarray(made->owned, made->count + GROWTH, sizeof *owned);
        if (owned)
            made->owned = owned;
        else
            made->failed = !fail(made->error, STATUS_SHORTAGE, "out of memory");
    }
    if (!made->failed)
        check(made, made->vendor->cudnnBackendCreateDescriptor(type, &created),
              "creating a cuDNN descriptor");
    if (!made->failed)
        made->owned[made->count++] = created;
    return created;
}

void descriptor_set(struct descriptors *made, descriptor target, cudnnBackendAttributeName_t name,
                    cudnnBackendAttributeType_t type, int64_t count, const void *values)
{
    if (!made->failed)
        check(made, made->vendor->cudnnBackendSetAttribute(target, name, type, count, values),
              "setting a cuDNN attribute");
}

void descriptor_set_number(struct descriptors *made, descriptor target,
                           cudnnBackendAttributeName_t name, int64_t value)
{
    descriptor_set(made, target, name, CUDNN_TYPE_INT64, 1, &value);
}

void descriptor_set_enum(struct descriptors *made, descriptor target,
                         cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                         int32_t value)
{
    descriptor_set(made, target, name, type, 1, &value);
}

void descriptor_set_if_true(struct descriptors *made, descriptor target,
                            cudnnBackendAttributeName_t name, bool value)
{
    if (value)
        descriptor_set(made, target, name, CUDNN_TYPE_BOOLEAN, 1, &value);
}

void descriptor_set_json(struct descriptors *made, descriptor target,
                         cudnnBackendAttributeName_t name, ProtobufCBinaryData data)
{
    if (!made->failed && (data.len == 0 || data.data[data.len - 1] != '\0'))
        made->failed = !fail(made->error, STATUS_INVALID, "the stored plan is cut short");
    descriptor_set(made, target, name, CUDNN_TYPE_CHAR, (int64_t)data.len, data.data);
}

void descriptor_link(struct descriptors *made, descriptor target, cudnnBackendAttributeName_t name,
                     descriptor value)
{
    descriptor_set(made, target, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &value);
}

void descriptor_link_profile(struct descriptors *made, descriptor target,
                             cudnnBackendAttributeName_t name)
{
    if (made->profile)
        descriptor_link(made, target, name, made->profile);
}

void descriptor_set_handle(struct descriptors *made, descriptor target,
                           cudnnBackendAttributeName_t name)
{
    if (made->handle)
        descriptor_set(made, target, name, CUDNN_TYPE_HANDLE, 1, &made->handle);
}

bool descriptor_finalize(struct descriptors *made, descriptor target, const char *what)
{
    if (!made->failed)
        check(made, made->vendor->cudnnBackendFinalize(target), what);
    return !made->failed;
}

int64_t descriptor_get(struct descriptors *made, descriptor source,
                       cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                       int64_t capacity, void *values)
{
    int64_t count = 0;

    if (!made->failed)
        check(made,
              made->vendor->cudnnBackendGetAttribute(source, name, type, capacity, &count, values),
              "reading a cuDNN attribute");
    if (made->failed)
        return 0;
    return values ? MIN(count, capacity) : count;
}

int64_t descriptor_get_number(struct descriptors *made, descriptor source,
                              cudnnBackendAttributeName_t name)
{
    int64_t value = 0;

    descriptor_get(made, source, name, CUDNN_TYPE_INT64, 1, &value);
    return value;
}

int64_t descriptor_get_many(struct descriptors *made, descriptor source,
                            cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                            int64_t capacity, descriptor *values)
{
    for (int64_t i = 0; i < capacity; i++)
        values[i] = descriptor_new(made, type);
    if (capacity == 0)
        return 0;
    return descriptor_get(made, source, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, capacity, values);
}

descriptor descriptors_keep(struct descriptors *made, descriptor kept)
{
    while (made->count > 0)
        if (made->owned[--made->count] != kept)
            made->vendor->cudnnBackendDestroyDescriptor(made->owned[made->count]);
    free(made->owned);
    made->owned = NULL;
    return kept;
}

void descriptors_free(struct descriptors *made)
{
    descriptors_keep(made, NULL);
}

static void set_profile(struct descriptors *made, descriptor device, const char *profile_json)
{
    char *complete = profile_complete(profile_json);

    if (complete)
        descriptor_set(made, device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                       (int64_t)strlen(complete) + 1, complete);
    else
        made->failed = !fail(made->error, STATUS_SHORTAGE, "out of memory");
    free(complete);
}

descriptor descriptor_of_device(struct descriptors *made, const char *profile_json, int ordinal)
{
    descriptor device = descriptor_new(made, CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);

    if (profile_json)
        set_profile(made, device, profile_json);
    else
        descriptor_set(made, device, CUDNN_ATTR_DEVICEPROP_DEVICE_ID, CUDNN_TYPE_INT32, 1,
                       &ordinal);
    bool ok = descriptor_finalize(made, device, profile_json ? "the device profile" : "the device");
    return descriptors_keep(made, ok ? device : NULL);
}
