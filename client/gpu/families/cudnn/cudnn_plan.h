/* This is the backend of the family "cudnn", which runs the engines of cuDNN's graph API. A
 * choice's algo id is the engine's index, and its knobs are cuDNN's. The functions here lead
 * from the heuristics to a config, from a config to an execution plan, and from a plan to bytes
 * and back.
 *
 * The descriptors that they return belong to the caller's `struct descriptors`. They keep no
 * state, so several threads may compile at once. */
#pragma once

#include "client/gpu/families/cudnn/cudnn_graph.h"
#include "client/gpu/runtime/descriptors.h"
#include "client/gpu/runtime/op.h"

#define CUDNN_ENGINE_PREFIX "cudnn_engine_"

#define MAX_SUGGESTIONS 200

/* Asks the heuristics, and returns how many of `configs` they have filled. */
int64_t plan_suggest(struct descriptors *made, descriptor graph, cudnnBackendHeurMode_t mode,
                     int64_t capacity, descriptor *configs);

/* Reads a finalized config's engine, and cuDNN's notes on it. */
bool plan_read_engine(struct descriptors *made, descriptor config, struct choice *choice);

/* Reads its knobs too, which takes several times as long. It fails if they do not fit. */
bool plan_read_config(struct descriptors *made, descriptor config, struct choice *choice);

/* Both return a finalized descriptor unless made->failed. Neither compiles anything. */
descriptor plan_engine(struct descriptors *made, descriptor graph, int64_t index);
descriptor plan_config(struct descriptors *made, descriptor engine, const struct choice *choice);

/* Does what plan_config() does, in a new descriptor that someone else owns. */
void plan_fill_config(struct descriptors *made, descriptor config, descriptor engine,
                      const struct choice *choice);

/* Returns the config's execution plan. It compiles if the engine needs that and `kernel_cache`,
 * which may be NULL, lacks the kernel. */
descriptor plan_build(struct descriptors *made, descriptor config, descriptor kernel_cache);

/* Returns a finalized execution plan from a stored one, unless made->failed. */
descriptor plan_load(struct descriptors *made, ProtobufCBinaryData data);

/* Returns what plan_load() takes. The caller frees it, and it is empty if made->failed. */
ProtobufCBinaryData plan_save(struct descriptors *made, descriptor plan);

/* Returns what cuDNN itself says of an engine, as NOTE_ bits. cuDNN has no note for TF32. */
uint32_t plan_notes(struct descriptors *made, descriptor engine);

/* Returns a knob with the name of cuDNN's knob type, in lower case and without its prefix. */
struct knob plan_knob(cudnnBackendKnobType_t type, int64_t value);
