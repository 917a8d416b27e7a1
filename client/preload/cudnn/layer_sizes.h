/* This module tells whether a process runs one layer at several sizes. A layer is a problem's
 * topology (proto/problem/topology.h). The table has a fixed size, so a layer may take another's
 * place, which then counts as new. Any thread may call the module. */
#pragma once

enum layer_size {
    LAYER_FIRST_SIZE,  /* the layer has had no other size */
    LAYER_SECOND_SIZE, /* this is returned once for each layer */
    LAYER_LATER_SIZE,
};

/* Records a problem by its canonical text, and returns which size of its layer that is. */
enum layer_size layer_sizes_add(const char *canonical);
