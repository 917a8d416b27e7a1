/* This module recognises a transpose between planes and pixels of a few channels, such as that
 * of RGB images, for which copy_planes.cu has kernels. It only computes, and needs no GPU. */
#pragma once

#include "client/gpu/families/transpose/copy_shape.h"
#include "proto/base/error.h"

struct planes {
    bool is_split; /* from pixels to planes */
    int channels;
    int element_bytes;
    struct planes_arguments arguments; /* without the pointers */
};

/* Fills in `planes`, or says why those kernels do not fit the transpose. */
bool copy_planes(const struct graph *graph, struct planes *planes, struct error *error);
