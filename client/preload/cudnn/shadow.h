/* What the preload knows of the program's cuDNN backend descriptors, most of which cannot be read
 * back. A shadow lives as long as its descriptor, or until it is of no more use, and like the
 * descriptor is changed by one thread at a time. */
#pragma once

#include <stdatomic.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "client/gpu/runtime/descriptors.h"
#include "proto/cudnn/node.h"

/* Addresses are used again, so one descriptor names another with both. All zeros names none. */
struct link {
    descriptor address;
    uint64_t serial;
};

/* One of cuDNN's own, from after the offer's picks or from the fallback list beside them. */
#define LIBRARY_PICK (-1)

struct shadow {
    struct link self;
    cudnnBackendDescriptorType_t type;
    bool finalized;

    struct node *node;           /* parts of graphs, unless they cannot be captured */
    cudnnHandle_t handle;        /* graphs and plans */
    struct link profile;         /* heuristics and plans */
    struct link graph;           /* heuristics */
    cudnnBackendHeurMode_t mode; /* heuristics */
    bool has_other_settings;     /* heuristics and plans: some that no stored answer has heard of */

    /* Held by the graph and the heuristics that it answers, and by the configs and plans that come
     * of it or of the fallback list beside it. */
    _Atomic(struct offer *) offer;
    /* In its place where cuDNN has answered the query itself. */
    _Atomic(struct library_list *) list;
    struct unbanned *unbanned; /* heuristics: NULL unless the preload has made cuDNN's list anew */
    int64_t
        left_out; /* heuristics: if not 0, the program gets only the first of one more than this */
    /* Configs and plans: which of the offer's, or LIBRARY_PICK; or the rank in the library's list.
     */
    int pick;

    descriptor config;         /* plans: what they are built from, or NULL */
    struct pick *built;        /* plans of a search: what the config was, without plan data */
    struct call_counts *usage; /* plans: may be NULL */
    descriptor stand_in;       /* plans: the loaded one, which every call is passed to */
    bool shares_stand_in;      /* the offer owns it */

    UT_hash_handle hh;
};

/* NULL if out of memory, and then the descriptor is one that the preload leaves alone. */
struct shadow *shadow_add(descriptor address, cudnnBackendDescriptorType_t type);
struct shadow *shadow_find(descriptor address);

/* Frees what the shadow holds, the stand-in too. An address without one is fine. */
void shadow_remove(descriptor address);

/* NULL if that descriptor is gone. */
struct shadow *shadow_follow(struct link link);

/* The descriptor, or NULL if it is gone. */
descriptor shadow_address(struct link link);

/* Notes an attribute that cuDNN has accepted. */
void shadow_set(struct shadow *shadow, cudnnBackendAttributeName_t name,
                cudnnBackendAttributeType_t type, int64_t count, const void *values);
