/* cuDNN's engines: a choice's algo_id is the engine's index, and its knobs are cuDNN's. */
#pragma once

#include "client/gpu/runtime/descriptors.h"
#include "client/gpu/runtime/op.h"

#define CUDNN_ENGINE_PREFIX "cudnn_engine_"

#define MAX_SUGGESTIONS 200

/* Asks the heuristics, and returns how many of `configs` they have filled. */
int64_t plan_suggest(struct descriptors *made, descriptor graph, cudnnBackendHeurMode_t mode,
                     int64_t capacity, descriptor *configs);

/* Reads a finalized config's engine and cuDNN's notes on it. The second reads its knobs too, which
 * takes several times as long, and fails if they do not fit. */
bool plan_read_engine(struct descriptors *made, descriptor config, struct choice *choice);
bool plan_read_config(struct descriptors *made, descriptor config, struct choice *choice);

/* Both return a finalized descriptor unless made->failed. Neither compiles anything. */
descriptor plan_engine(struct descriptors *made, descriptor graph, int64_t index);
descriptor plan_config(struct descriptors *made, descriptor engine, const struct choice *choice);

/* Like plan_config(), into a new descriptor that someone else owns. */
void plan_fill_config(struct descriptors *made, descriptor config, descriptor engine,
                      const struct choice *choice);

/* Compiles if the engine needs that and `kernel_cache`, which may be NULL, lacks the kernel. */
descriptor plan_build(struct descriptors *made, descriptor config, descriptor kernel_cache);

/* A finalized execution plan from a stored one, unless made->failed. */
descriptor plan_load(struct descriptors *made, ProtobufCBinaryData data);

/* What plan_load() takes. The caller frees it, and it is empty if made->failed. */
ProtobufCBinaryData plan_save(struct descriptors *made, descriptor plan);

/* What cuDNN itself says of an engine, as NOTE_ bits. It has no note for TF32. */
uint32_t plan_notes(struct descriptors *made, descriptor engine);

/* A knob with the name of cuDNN's knob type, in lower case and without its prefix. */
struct knob plan_knob(cudnnBackendKnobType_t type, int64_t value);
