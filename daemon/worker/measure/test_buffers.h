/* One job's memory on the GPU: random inputs, the outputs and a workspace, each between guards. */
#pragma once

#include "client/gpu/runtime/op.h"
#include "daemon/worker/measure/gpu_session.h"
#include "daemon/worker/reference/scaled_product.h"
#include "daemon/worker/reference/test_data.h"

#define GUARD_BYTES (256 * KIB)

/* NaN in every floating-point type. */
#define POISON 0xff

/* A buffer with its guards. `start` and `bytes` are multiples of 256. */
struct zone {
    char *start;
    uint64_t bytes;
};

struct test_buffers_options {
    uint64_t budget_bytes; /* 0 for none */
    bool shared;           /* another program is on the GPU, and keeps half of the free memory */
    bool rotating;
    bool moving; /* test_buffers_move() is to have other places, where there is room */
    bool scaled; /* the graph is a matrix product, and DATA_SCALED is to be had */
};

struct test_buffers {
    struct gpu_session *session;
    const struct graph *problem;
    struct scaled_product scaled;
    const struct graph *graph; /* whichever of those two the present data is for */
    void *arena;
    struct zone zones[MAX_TENSORS];
    void *buffers[MAX_TENSORS]; /* each no more aligned than the problem promises */
    void *passed[MAX_TENSORS];  /* to an op: the same, or the host's copy of one passed by value */
    uint64_t host_values[MAX_TENSORS];
    uint64_t seed;
    enum test_data data;
    bool in_place; /* with DATA_SCALED: launches read C from the output's buffer */
    char *workspace_zone;
    uint64_t workspace_capacity;
    uint64_t room_bytes; /* what it may allocate besides its tensors */
    const char *room_cause;

    /* More sets of tensors, which are only ever timed on. */
    struct {
        char *memory;
        int64_t count;
        int64_t next; /* -1 for none, unless they rotate */
        bool rotating;
        void *buffers[MAX_TENSORS];
    } spares;
};

/* Starts with random data. The rig needs test_buffers_close() whatever the result. */
bool test_buffers_open(struct test_buffers *test_buffers, struct gpu_session *session,
                       const struct graph *graph, struct test_buffers_options options,
                       struct error *error);
void test_buffers_close(struct test_buffers *test_buffers);

/* Queues filling the inputs. The same kind of data gives the same values again. */
void test_buffers_fill(struct test_buffers *test_buffers, enum test_data data);

/* Queues giving an output the values that a launch adds to, if it does. */
void test_buffers_fill_output(struct test_buffers *test_buffers, int index);

/* Memory that is given back within the turn. `what` begins the sentence of a shortage. */
void *test_buffers_borrow(struct test_buffers *test_buffers, const char *what, uint64_t bytes,
                          struct error *error);
void test_buffers_return(struct test_buffers *test_buffers, void *memory, uint64_t bytes);

/* Fails with STATUS_SHORTAGE if the GPU has no room for it. */
bool test_buffers_reserve_workspace(struct test_buffers *test_buffers, uint64_t bytes,
                                    struct error *error);

/* Frees the workspace if it is large, since other workers may need the room. */
void test_buffers_shrink(struct test_buffers *test_buffers);

struct operands test_buffers_operands(const struct test_buffers *test_buffers);

/* What to time the next launch on. It is valid until the next call. */
struct operands test_buffers_next_operands(struct test_buffers *test_buffers);

/* Which addresses share a part of the L2 cache can change a time by several percent. This has
 * launches timed on the `place`th set, or with -1 on the first again. False if nothing changes. */
bool test_buffers_move(struct test_buffers *test_buffers, int place);
