/* This table says how cuDNN's graph API expresses each operation of proto/graph/operation.h: its
 * descriptor type, and the attributes that hold its input and output tensors (its ports). Code that
 * reads cuDNN graphs and code that builds them share it. It is constant, and uses only the numbers
 * in cuDNN's header, so no library has to be loaded. */
#pragma once

#include <cudnn_graph.h>

#include "proto/graph/operation.h"

/* cuDNN has deprecated the names of these, but has no other way to ask for NaNs to be propagated.
 * The value 1 asks for it. */
#define POINTWISE_NAN_PROPAGATION ((cudnnBackendAttributeName_t)2)
#define NAN_PROPAGATION_TYPE ((cudnnBackendAttributeType_t)10)

/* An attribute name of 0 means that the operation has no such attribute. */
struct cudnn_ports {
    cudnnBackendDescriptorType_t type; /* 0 if cuDNN has no such operation */
    cudnnBackendAttributeName_t inputs[MAX_INPUTS];
    cudnnBackendAttributeName_t outputs[MAX_OUTPUTS];
    cudnnBackendAttributeName_t optional; /* the last input or output, if it may be absent */
    cudnnBackendAttributeName_t settings; /* holds the descriptor of its parameters */
    cudnnBackendAttributeName_t compute;  /* holds the compute type, if there are no settings */
    /* For a pointwise operation, these scale the two inputs. For any other they are alpha and beta,
     * which scale the result and the output's earlier content. */
    cudnnBackendAttributeName_t factors[2];
    /* An attribute that must always have this value. */
    struct {
        cudnnBackendAttributeName_t name;
        cudnnBackendAttributeType_t type;
        int32_t value;
    } constant;
    cudnnPointwiseMode_t mode;
};

extern const struct cudnn_ports cudnn_ports[OP_COUNT];
extern const cudnnResampleMode_t cudnn_pool_modes[POOL_AVERAGE_UNPADDED + 1];

cudnnDataType_t cudnn_dtype(enum dtype dtype);

/* Converts a cudnnDataType_t. Returns false unless the type is in `allowed`, a set of
 * DTYPE_BIT()s. */
bool cudnn_read_dtype(int64_t cudnn_type, unsigned allowed, enum dtype *dtype);
