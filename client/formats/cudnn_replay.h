/* This module rebuilds the descriptors of cuDNN's graph API from the calls in cuDNN's log. The key
 * of a `graph` problem holds exactly the attributes that the program has set, and only those calls
 * tell which they are.
 *
 * A descriptor that cannot be rebuilt exactly is marked with the reason, and so is every descriptor
 * that refers to it. A replay owns the nodes in its tables, which forget their oldest entries. It
 * aborts if memory runs out. */
#pragma once

#include "client/formats/cudnn_record.h"
#include "client/formats/recent.h"
#include "proto/base/error.h"
#include "proto/cudnn/node.h"

#define CUDNN_REPLAY_UNPRINTED "the log does not print every part of this graph"

struct cudnn_replay {
    struct recent unfinished; /* by thread and type */
    struct recent finished;   /* by process, and by how the log prints them */
};

struct cudnn_replay cudnn_replay_new(void);
void cudnn_replay_free(struct cudnn_replay *replay);

/* These take the records of cudnnBackendCreateDescriptor() and cudnnBackendSetAttribute(). */
void cudnn_replay_create(struct cudnn_replay *replay, const struct cudnn_record *record);
void cudnn_replay_set(struct cudnn_replay *replay, const struct cudnn_record *record);

/* Takes the record of cudnnBackendFinalize(). Returns the descriptor's node, which the caller
 * releases, or NULL with the reason in `error`. An operation graph may still be incomplete. */
struct node *cudnn_replay_finalize(struct cudnn_replay *replay, const struct cudnn_record *record,
                                   struct error *error);

/* Says whether the graph has a binary select without its tensor B. The log's records leave that
 * tensor out, and attention uses it for its mask. A NULL graph is not incomplete. */
bool cudnn_replay_is_incomplete(const struct node *graph);

/* Fills in the missing tensors from the JSON in the record of cudnnBackendFinalizeGraphVisualize().
 * It releases `graph`, and returns a new one that is as complete as it can be made. */
struct node *cudnn_replay_complete(struct node *graph, const struct cudnn_replay *replay,
                                   const struct cudnn_record *visualization);
