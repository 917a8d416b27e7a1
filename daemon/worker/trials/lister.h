/* A family of candidates: where they come from, and the backend that runs them. */
#ifndef DAEMON_WORKER_TRIALS_LISTER_H
#define DAEMON_WORKER_TRIALS_LISTER_H

#include "client/gpu/runtime/op.h"
#include "proto/result/candidate.h"
#include "proto/result/knobs.h"

/* A family at work on one problem. */
struct listing {
    pretune_gpu *gpu;
    const struct graph *graph;
    bool exhaustive;
    bool first_only; /* as in the job */
    uint64_t workspace_cap_bytes;

    const struct family *family;
    void *state; /* the family's own, zeroed at first */
    struct trials *trials;
    double heuristics_us;  /* the processor time of the queries that a program makes too */
    struct error shortage; /* that kept a candidate off the list; STATUS_OK if there was none */
};

/* Adds a suggestion, with its notes and workspace filled in, unless the search has it already.
 * Returns its trial either way. */
struct trial *listing_add(struct listing *listing, const struct choice *choice);

/* For the failure of one candidate, which the family leaves out and goes on. Returns false. */
bool listing_skip(struct listing *listing, const struct error *error);

/* Whether the family's backend takes the choice, which gets its workspace. It is not for engines
 * that compile. */
bool listing_prepares(struct listing *listing, struct choice *choice, struct error *error);

struct family {
    const struct backend *backend;
    unsigned classes;
    const struct type_syntax *only_builder; /* if set, it takes no other types of those classes */
    bool needs_compiler;                    /* its library's list depends on NVRTC */
    bool needs_gpu;                         /* cannot list from a device profile */
    int quick_count;         /* how many of its first suggestions a quick search tries */
    bool compiles_on_demand; /* a quick search compiles only what a request needs */
    bool lists_by_speed;     /* a quick search gives up after a hopeless suggestion */

    /* Optional: describes the problem to the library. `close` follows whatever the result. */
    size_t state_bytes;
    bool (*open)(struct listing *listing, struct error *error);
    void (*close)(struct listing *listing);

    /* The library's own suggestions, best first, and if exhaustive every other engine. Here and in
     * `open`, STATUS_UNSUPPORTED says why there are none, and any other failure ends the job. */
    bool (*list)(struct listing *listing, struct error *error);

    /* Optional, as a pair. `ranges` adds the knobs of the choice's engine, the likeliest to help
     * first. `configure` fills in a choice's notes, workspace and state, and compiles nothing. */
    void (*ranges)(struct listing *listing, const struct choice *choice, Pretune__Engine *engine);
    bool (*configure)(struct listing *listing, struct choice *choice, struct error *error);

    void (*name)(const struct graph *graph, const struct choice *choice, struct text *name);
};

/* For `ranges`. The second adds nothing if there are no values. */
Pretune__KnobInfo *ranges_add(Pretune__Engine *engine, struct knob_kind kind, int64_t minimum,
                              int64_t maximum);
void ranges_add_values(Pretune__Engine *engine, struct knob_kind kind, const int32_t *values,
                       size_t count);

extern const struct family cudnn_family;
extern const struct family cudnn_matmul_family;
extern const struct family legacy_family;
extern const struct family cublaslt_family;
extern const struct family copy_family;
extern const struct family cudnn_transform_family;
extern const struct family cublaslt_transform_family;
extern const struct family norm_family;
extern const struct family sparse_fused_family;
extern const struct family sparse_separate_family;

/* In the order of preference when nothing is measured. */
#define BUILT_IN_FAMILIES                                                                        \
    &cudnn_family, &legacy_family, &cublaslt_family, &cudnn_matmul_family, &copy_family,         \
        &cudnn_transform_family, &cublaslt_transform_family, &norm_family, &sparse_fused_family, \
        &sparse_separate_family

#endif
