/* The descriptors of cuDNN's graph API, made again from the calls in its log. The key of a `graph`
 * problem holds just the attributes that the program has set, which only those calls tell. */
#pragma once

#include "client/formats/cudnn_record.h"
#include "client/formats/recent.h"
#include "proto/base/error.h"
#include "proto/cudnn/node.h"

#define REPLAY_UNPRINTED "the log does not print every part of this graph"

struct replay {
    struct recent drafts;   /* by thread and type */
    struct recent finished; /* by process, and by how the log prints them */
};

struct replay replay_new(void);
void replay_free(struct replay *replay);

/* For cudnnBackendCreateDescriptor() and cudnnBackendSetAttribute(). */
void replay_create(struct replay *replay, const struct record *record);
void replay_set(struct replay *replay, const struct record *record);

/* For cudnnBackendFinalize(). The caller releases the node. It may be one that cudnn_select.h has
 * to complete. */
struct node *replay_finalize(struct replay *replay, const struct record *record,
                             struct error *error);

/* The thread's latest tensor with that uid, which is only lent. NULL if there is none. */
struct node *replay_tensor(const struct replay *replay, uint64_t thread, const char *uid);
