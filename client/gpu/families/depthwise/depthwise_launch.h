/* This module works out how the depthwise kernels are launched for a problem: which kernel fits,
 * and how the work is divided among threads. It only computes, and needs no GPU. */
#pragma once

#include "client/gpu/families/depthwise/depthwise_arguments.h"
#include "client/gpu/runtime/choice.h"
#include "proto/families/depthwise.h"

#define DEPTHWISE_STRIPS_KNOB "strips" /* into which an image's rows are cut */
#define DEPTHWISE_ITEMS_KNOB "items"   /* that a thread works through */

#define DEPTHWISE_MOST_ITEMS 4096

/* The number of blocks for each multiprocessor that is taken without tuning. */
#define USUAL_BLOCKS_PER_SM 4

struct depthwise_launch {
    char kernel[32];
    uint32_t blocks;
    uint32_t adding_blocks; /* of the second kernel, which only a filter gradient has */
    uint64_t workspace_bytes;
    struct depthwise_arguments arguments; /* without the pointers */
};

/* Fails with STATUS_UNSUPPORTED if no kernel takes the graph, or a knob is out of its range. */
bool depthwise_launch_of(const struct graph *graph, const struct choice *choice,
                         struct depthwise_launch *launch, struct error *error);

/* These take the launch of a choice without knobs, which has one strip and one item for each
 * thread. The first returns how many strips are worth trying, and the second the choice that comes
 * closest to that many blocks. */
int64_t depthwise_launch_most_strips(const struct depthwise_launch *whole);
struct choice depthwise_launch_choice(const struct depthwise_launch *whole, int64_t blocks);
