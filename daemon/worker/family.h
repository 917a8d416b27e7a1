/* A family of candidates: where they come from, and the backend that runs them. */
#ifndef WORKER_FAMILY_H
#define WORKER_FAMILY_H

#include "client/gpu/op.h"
#include "proto/candidate.h"

/* What a family lists into. */
struct listing {
    pretune_gpu *gpu;
    const struct graph *graph;
    bool exhaustive;
    uint64_t workspace_cap_bytes;

    const struct family *family;
    struct trials *trials;
    bool from_knob_search;
};

/* Adds a candidate, with its notes and workspace filled in, unless the search has it already. */
void listing_add(struct listing *listing, const struct choice *choice);

struct family {
    const struct backend *backend;
    unsigned classes;
    bool needs_gpu;          /* cannot list from a device profile */
    int quick_count;         /* how many of its first suggestions a quick search tries */
    bool compiles_on_demand; /* a quick search compiles only what a request needs */
    bool lists_by_speed;     /* a quick search gives up after a hopeless suggestion */

    /* The library's own suggestions, best first. Failing with STATUS_UNSUPPORTED says why there are
     * none, and any other failure ends the job. */
    bool (*list)(struct listing *listing, struct error *error);
    /* Optional: what differs from `choice` in one knob. */
    void (*neighbours)(struct listing *listing, const struct choice *choice);
    void (*name)(const struct graph *graph, const struct choice *choice, struct text *name);
};

extern const struct family cudnn_family;
extern const struct family cudnn_matmul_family;
extern const struct family legacy_family;
extern const struct family cublaslt_family;
extern const struct family copy_family;
extern const struct family cudnn_transform_family;
extern const struct family cublaslt_transform_family;

/* In the order of preference when nothing is measured. */
#define BUILT_IN_FAMILIES                                                                \
    &cudnn_family, &legacy_family, &cublaslt_family, &cudnn_matmul_family, &copy_family, \
        &cudnn_transform_family, &cublaslt_transform_family

#endif
