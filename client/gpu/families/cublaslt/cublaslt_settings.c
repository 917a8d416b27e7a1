#include "client/gpu/families/cublaslt/cublaslt_settings.h"

const struct lt_setting lt_settings[LT_SETTING_COUNT] = {
    [LT_TILE] = {{"tile", KNOB_CHOICE, "the shape of a block's output, a cublasLtMatmulTile_t"},
                 CUBLASLT_ALGO_CONFIG_TILE_ID,
                 4},
    [LT_STAGES] = {{"stages", KNOB_CHOICE, "the pipeline, a cublasLtMatmulStages_t"},
                   CUBLASLT_ALGO_CONFIG_STAGES_ID,
                   4},
    [LT_SPLIT_K] = {{"split_k", KNOB_COUNT, "parts that the sum is split into"},
                    CUBLASLT_ALGO_CONFIG_SPLITK_NUM,
                    4},
    [LT_REDUCTION] =
        {{"reduction", KNOB_CHOICE,
          "how parts add up: 0 not, 1 in place, 2 in the compute type, 4 in the output's"},
         CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME,
         4},
    [LT_SWIZZLE] = {{"swizzle", KNOB_CHOICE, "the order in which blocks take their tiles"},
                    CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING,
                    4},
    [LT_CUSTOM] = {{"custom", KNOB_CHOICE, "an option of the algo's own"},
                   CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION,
                   4},
    [LT_INNER_SHAPE] = {{"inner_shape", KNOB_CHOICE,
                         "the tensor cores' instruction, a cublasLtMatmulInnerShape_t"},
                        CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID,
                        2},
    [LT_CLUSTER_SHAPE] = {{"cluster_shape", KNOB_CHOICE,
                           "the shape of a cluster of blocks, a cublasLtClusterShape_t"},
                          CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID,
                          2},
};

/* CUDA's hosts are little-endian, so a narrower setting is the start of an int32_t. */
static int32_t read_attribute(const struct vendor *vendor, const cublasLtMatmulAlgo_t *algo,
                              cublasLtMatmulAlgoConfigAttributes_t attribute, size_t bytes)
{
    int32_t value = 0;
    size_t written;

    vendor->cublasLtMatmulAlgoConfigGetAttribute(algo, attribute, &value, bytes, &written);
    return value;
}

int32_t lt_read_setting(const struct vendor *vendor, const cublasLtMatmulAlgo_t *algo, size_t index)
{
    return read_attribute(vendor, algo, lt_settings[index].attribute, lt_settings[index].bytes);
}

struct choice lt_read_choice(const struct vendor *vendor, const cublasLtMatmulAlgo_t *algo)
{
    struct choice choice = {
        .algo_id = read_attribute(vendor, algo, CUBLASLT_ALGO_CONFIG_ID, sizeof(int32_t))};

    for (size_t i = 0; i < LT_SETTING_COUNT; i++)
        choice_set_knob(&choice, lt_settings[i].kind.name, lt_read_setting(vendor, algo, i));
    return choice;
}
