/* cuDNN's engines: a choice's algo_id is the engine's index, and its knobs are cuDNN's. */
#ifndef CLIENT_GPU_CUDNN_PLAN_H
#define CLIENT_GPU_CUDNN_PLAN_H

#include "client/gpu/descriptors.h"
#include "client/gpu/op.h"

/* Both return a finalized descriptor unless made->failed. Neither compiles anything. */
descriptor plan_engine(struct descriptors *made, descriptor graph, int64_t index);
descriptor plan_config(struct descriptors *made, descriptor engine, const struct choice *choice);

/* A knob with the name of cuDNN's knob type, in lower case and without its prefix. */
struct knob plan_knob(cudnnBackendKnobType_t type, int64_t value);

#endif
