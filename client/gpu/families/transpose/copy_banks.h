/* This module chooses the order in which the shifted kernel reads its tile, so that the threads of
 * a warp meet in few banks of shared memory. The best order depends on both tensors' strides modulo
 * 16, so it counts the conflicts of a few warps under each. It only computes, and needs no GPU. */
#pragma once

#include "client/gpu/families/transpose/copy_chunks.h"

/* Sets `arguments->banks`, given all the other arguments. Returns how many passes a warp's read of
 * shared memory takes on average, with a little added if it needs the swizzle. */
double copy_banks_choose(struct shifted_arguments *arguments, int element_bytes);
