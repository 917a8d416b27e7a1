/* This module makes, fills and reads cuDNN's backend descriptors.
 *
 * A `struct descriptors` owns every descriptor that is made through it, and one thread uses it
 * at a time. Its first error sticks and later calls do nothing, so a caller sets all attributes
 * and checks only what descriptor_finalize() returns. */
#pragma once

#include "client/gpu/runtime/gpu.h"
#include "proto/graph/graph.h"

typedef cudnnBackendDescriptor_t descriptor;

struct descriptors {
    const struct vendor *vendor;
    cudnnHandle_t handle;
    descriptor profile; /* stands in for the handle */
    struct error *error;
    bool failed;
    size_t count;
    descriptor *owned;
};

struct descriptors descriptors_for(const pretune_gpu *gpu, struct error *error);

descriptor descriptor_new(struct descriptors *made, cudnnBackendDescriptorType_t type);
void descriptor_set(struct descriptors *made, descriptor target, cudnnBackendAttributeName_t name,
                    cudnnBackendAttributeType_t type, int64_t count, const void *values);
void descriptor_set_number(struct descriptors *made, descriptor target,
                           cudnnBackendAttributeName_t name, int64_t value);
void descriptor_set_enum(struct descriptors *made, descriptor target,
                         cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                         int32_t value);
/* Sets a flag that is false by default. */
void descriptor_set_if_true(struct descriptors *made, descriptor target,
                            cudnnBackendAttributeName_t name, bool value);
/* Sets an attribute of JSON text. The data must end with a NUL. */
void descriptor_set_json(struct descriptors *made, descriptor target,
                         cudnnBackendAttributeName_t name, ProtobufCBinaryData data);
void descriptor_link(struct descriptors *made, descriptor target, cudnnBackendAttributeName_t name,
                     descriptor value);
/* Links the description of the device that stands in for a handle. It does nothing if there is
 * none. */
void descriptor_link_profile(struct descriptors *made, descriptor target,
                             cudnnBackendAttributeName_t name);
/* Sets cuDNN's handle. It does nothing if there is none. */
void descriptor_set_handle(struct descriptors *made, descriptor target,
                           cudnnBackendAttributeName_t name);
bool descriptor_finalize(struct descriptors *made, descriptor target, const char *what);

/* Returns how many values there are, and 0 after an error. `values` may be NULL. */
int64_t descriptor_get(struct descriptors *made, descriptor source,
                       cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                       int64_t capacity, void *values);
int64_t descriptor_get_number(struct descriptors *made, descriptor source,
                              cudnnBackendAttributeName_t name);
/* Makes `capacity` descriptors of `type` in `values`, and has cuDNN fill in as many as it has. */
int64_t descriptor_get_many(struct descriptors *made, descriptor source,
                            cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                            int64_t capacity, descriptor *values);

void descriptors_free(struct descriptors *made);

/* Frees all descriptors but `kept`, which it returns and the caller destroys. */
descriptor descriptors_keep(struct descriptors *made, descriptor kept);

/* Returns a description of a device, which can stand in for a handle, or NULL on failure. It
 * describes the profile, or if that is NULL the GPU of that ordinal. The caller destroys it, and
 * all else that was made is freed. */
descriptor descriptor_of_device(struct descriptors *made, const char *profile_json, int ordinal);
