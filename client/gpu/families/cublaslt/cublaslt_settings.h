/* This module names the settings of a cuBLASLt algo, such as its tile and its split of the sum,
 * which pretune shows as knobs. The worker and the preload both read algos through it, so that a
 * ban names the same choice for both. It keeps no state. */
#pragma once

#include "client/gpu/runtime/choice.h"
#include "client/gpu/runtime/vendor.h"
#include "proto/result/knobs.h"

enum lt_setting_index {
    LT_TILE,
    LT_STAGES,
    LT_SPLIT_K,
    LT_REDUCTION,
    LT_SWIZZLE,
    LT_CUSTOM,
    LT_INNER_SHAPE,
    LT_CLUSTER_SHAPE,
    LT_SETTING_COUNT
};

extern const struct lt_setting {
    struct knob_kind kind;
    cublasLtMatmulAlgoConfigAttributes_t attribute;
    size_t bytes;
} lt_settings[LT_SETTING_COUNT];

int32_t lt_read_setting(const struct vendor *vendor, const cublasLtMatmulAlgo_t *algo,
                        size_t index);

/* Returns a choice with the algo's id and each of those settings as a knob. */
struct choice lt_read_choice(const struct vendor *vendor, const cublasLtMatmulAlgo_t *algo);
