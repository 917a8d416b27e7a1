/* A shadow holds what the preload knows of one of the program's cuDNN backend descriptors, most of
 * which cannot be read back. This module keeps the shadows in a table by the descriptor's address,
 * and records the attributes that the program sets.
 *
 * A shadow lives as long as its descriptor, or until it is of no more use. Any thread may use the
 * table, but a shadow, like its descriptor, is changed by one thread at a time. A shadow owns or
 * holds a reference to what its fields point to, except for the program's own handle and
 * descriptors. */
#pragma once

#include <stdatomic.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "client/gpu/runtime/descriptors.h"

/* This names a descriptor that may have been destroyed since. Addresses are used again, so it has
 * the shadow's serial number too. All zeros names none. */
struct shadow_ref {
    descriptor address;
    uint64_t serial;
};

/* The position of a config that is cuDNN's own, though it came with a heuristics result: from after
 * the result's candidates, or from the fallback list beside them. */
#define LIBRARY_CONFIG (-1)

/* The buffers of a convolution: x, w and y. */
#define CONV_BUFFERS 3

/* A field's comment starts with the kinds of descriptor that use it. */
struct shadow {
    struct shadow_ref self;
    cudnnBackendDescriptorType_t type;
    bool finalized;

    struct node *node;           /* graphs and their parts: NULL if it cannot be captured */
    cudnnHandle_t handle;        /* graphs and plans */
    struct shadow_ref profile;   /* heuristics and plans */
    struct shadow_ref graph;     /* heuristics */
    cudnnBackendHeurMode_t mode; /* heuristics */
    bool has_other_settings;     /* heuristics, plans and packs: nothing stored accounts for them */

    /* Graphs, heuristics, configs and plans: the preload's answer to the graph's heuristics query.
     * Those of the fallback list beside that answer hold it too. */
    _Atomic(struct heuristics_result *) result;
    /* The same kinds: this takes the result's place if cuDNN has answered the query itself. */
    _Atomic(struct library_list *) list;
    /* Heuristics: NULL unless the preload has made cuDNN's list anew. */
    struct unbanned *unbanned;
    /* Heuristics: if not 0, the program gets only cuDNN's first config, and this many are left out.
     */
    int64_t left_out;
    /* Heuristics: that first config, until the program fetches it. Configs: the same, as the one
     * that they are an alias of. */
    descriptor owned_config;
    /* Configs and plans: with `result`, the index among its candidates, or LIBRARY_CONFIG. With
     * `list`, the rank in cuDNN's list. */
    int position;

    /* Heuristics, configs and plans: the kept query (kept_query.h) that they are part of, or NULL.
     */
    struct kept_query *kept;
    int kept_index; /* configs and plans: which of its configs */
    descriptor
        alias_of; /* if not NULL, every call goes to that descriptor and its shadow instead */

    /* Variant packs, and plans with a replacement: the uids of a convolution's buffers. */
    int64_t uids[CONV_BUFFERS];
    void *buffers[CONV_BUFFERS]; /* variant packs */
    void *workspace;             /* variant packs */

    /* The rest is for plans. */
    descriptor config;               /* what it is built from, or NULL; never an alias */
    struct listed_candidate *built;  /* in PyTorch's search: that config, without plan data */
    struct call_counts *call_counts; /* may be NULL */
    descriptor loaded_plan;          /* if not NULL, every call is passed to it instead */
    bool borrows_loaded_plan;        /* `result` owns it */
    struct replacement
        *replacement;               /* if not NULL, it runs in the plan's place; `result` owns it */
    _Atomic uint64_t offered_bytes; /* with one: the workspace that the program was asked for */

    UT_hash_handle hh;
};

/* Adds a shadow, in place of any that the address has. Returns NULL if out of memory, and the
 * preload then leaves the descriptor alone. */
struct shadow *shadow_add(descriptor address, cudnnBackendDescriptorType_t type);

/* Removes the descriptor's shadow, if it has one, and has cuDNN destroy it. Takes NULL too. */
void shadow_destroy_descriptor(descriptor address);

/* Returns NULL if the address has no shadow. */
struct shadow *shadow_find(descriptor address);

/* Does what shadow_find() does, after replacing an alias with the descriptor that it stands for. */
struct shadow *shadow_follow(descriptor *address);

/* Frees the address's shadow, if it has one, with all that it owns. */
void shadow_remove(descriptor address);

/* These return the shadow or the descriptor that `ref` names, or NULL if the shadow is gone. */
struct shadow *shadow_resolve(struct shadow_ref ref);
descriptor shadow_address(struct shadow_ref ref);

/* Records an attribute that cuDNN has accepted. */
void shadow_set(struct shadow *shadow, cudnnBackendAttributeName_t name,
                cudnnBackendAttributeType_t type, int64_t count, const void *values);
