/* Recognising a transpose between planes and pixels of a few channels, such as RGB images. */
#pragma once

#include "client/gpu/families/transpose/copy_shape.h"
#include "proto/base/error.h"

struct planes {
    bool is_split; /* from pixels to planes */
    int channels;
    int element_bytes;
    struct planes_arguments arguments; /* without the pointers */
};

bool copy_planes(const struct graph *graph, struct planes *planes, struct error *error);
