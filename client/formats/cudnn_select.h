/* cuDNN's log leaves the tensor B out of a binary select, which attention has for its mask. Only
 * the JSON that pictures the whole graph names it. */
#pragma once

#include "client/formats/cudnn_replay.h"

/* Takes NULL. */
bool select_is_incomplete(const struct node *graph);

/* `picture` is the record of cudnnBackendFinalizeGraphVisualize(). It takes the graph over, and
 * returns one that is as complete as it can be made. */
struct node *select_complete(struct node *graph, const struct replay *replay,
                             const struct record *picture);
