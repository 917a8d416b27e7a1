/* cuDNN's numbers for the names in cudnn-frontend's JSON. */
#pragma once

#include "proto/types/words.h"

extern const struct spelling frontend_data_types[];
extern const struct spelling frontend_conv_modes[];
extern const struct spelling frontend_pointwise_modes[];
extern const struct spelling frontend_resample_modes[];
extern const struct spelling frontend_padding_modes[];
