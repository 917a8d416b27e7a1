/* The settings of a cuBLASLt algo, which are its knobs. */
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

/* The algo's id and all of those knobs. */
struct choice lt_read_choice(const struct vendor *vendor, const cublasLtMatmulAlgo_t *algo);
