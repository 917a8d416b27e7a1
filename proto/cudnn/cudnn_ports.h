/* How cuDNN's graph API spells each operation of the general form, for reading graphs and for
 * writing them. Only the header's numbers are used, and no library. */
#pragma once

#include <cudnn_graph.h>

#include "proto/graph/operation.h"

/* Deprecated names, which are still the only way to say it. The value is 1 to propagate. */
#define POINTWISE_NAN_PROPAGATION ((cudnnBackendAttributeName_t)2)
#define NAN_PROPAGATION_TYPE ((cudnnBackendAttributeType_t)10)

/* A name of 0 is none. */
struct cudnn_ports {
    cudnnBackendDescriptorType_t type; /* 0 if cuDNN has no such operation */
    cudnnBackendAttributeName_t inputs[MAX_INPUTS];
    cudnnBackendAttributeName_t outputs[MAX_OUTPUTS];
    cudnnBackendAttributeName_t optional; /* the last input or output, if it may be absent */
    cudnnBackendAttributeName_t settings; /* links to the descriptor of its attributes */
    cudnnBackendAttributeName_t compute;  /* where it has no settings */
    /* Pointwise: the inputs' factors. Otherwise those of the result and of the earlier output. */
    cudnnBackendAttributeName_t factors[2];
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
/* False unless the type is one of `allowed`, a set of DTYPE_BIT()s. */
bool cudnn_read_dtype(int64_t cudnn_type, unsigned allowed, enum dtype *dtype);
