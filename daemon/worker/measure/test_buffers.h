/* Test buffers are the GPU memory on which one problem's candidates run: the inputs, the outputs
 * and a workspace. Each lies between two guards, which are filled with a poison byte so that a
 * write out of bounds shows.
 *
 * They own this memory until test_buffers_close(), and borrow the session and the graph. They keep
 * within the job's memory budget, and leave some of the GPU free for the libraries. Only the main
 * thread uses them. */
#pragma once

#include "client/gpu/runtime/op.h"
#include "daemon/worker/measure/gpu_session.h"
#include "daemon/worker/reference/scaled_product.h"
#include "daemon/worker/reference/test_data.h"

#define GUARD_BYTES (256 * KIB)

/* A number made of this byte is NaN in every floating-point type. */
#define POISON 0xff

/* A buffer with its guards. `start` and `bytes` are multiples of 256. */
struct zone {
    char *start;
    uint64_t bytes;
};

struct test_buffers_options {
    uint64_t budget_bytes; /* 0 for none */
    bool shared;           /* another program is on the GPU, and keeps half of the free memory */
    bool rotating; /* each timed launch gets other buffers, so that it finds a cold L2 cache */
    bool moving;   /* allocate spare sets for test_buffers_move(), if there is room */
    bool scaled;   /* the graph is a matrix product, and DATA_SCALED will be used */
};

struct test_buffers {
    struct gpu_session *session;
    const struct graph *problem;
    struct scaled_product scaled;
    const struct graph *graph; /* `problem`, or with DATA_SCALED that of `scaled` */
    void *arena;               /* one allocation that holds all zones */
    struct zone zones[MAX_TENSORS];
    void *addresses[MAX_TENSORS];      /* each no more aligned than the problem promises */
    void *passed[MAX_TENSORS];         /* what an op gets: the address, or one of `host_values` */
    uint64_t host_values[MAX_TENSORS]; /* copies of the tensors that are passed by value */
    uint64_t seed;
    enum test_data data;
    bool in_place; /* with DATA_SCALED: launches read C from the output's buffer */
    char *workspace_zone;
    uint64_t workspace_capacity;
    uint64_t room_bytes;    /* how much more may be allocated */
    const char *room_cause; /* what limits `room_bytes`, for messages */

    /* Spare sets of the tensors. Launches are timed on them, and their outputs are never
     * checked. */
    struct {
        char *memory;
        int64_t count;
        int64_t next; /* the set for the next timed launch, or -1 for the checked buffers */
        bool rotating;
        void *addresses[MAX_TENSORS];
    } spares;
};

/* Allocates the tensors, and fills the inputs with DATA_RANDOM. Fails with STATUS_SHORTAGE if there
 * is no room. The caller calls test_buffers_close() whatever the result. */
bool test_buffers_open(struct test_buffers *buffers, struct gpu_session *session,
                       const struct graph *graph, struct test_buffers_options options,
                       struct error *error);
void test_buffers_close(struct test_buffers *buffers);

/* Queues filling the inputs. The same kind of data gives the same values again. */
void test_buffers_fill(struct test_buffers *buffers, enum test_data data);

/* If a launch adds to what the output holds, queues filling it with its initial values. */
void test_buffers_fill_output(struct test_buffers *buffers, int index);

/* Allocates temporary memory within the budget, which the caller frees with test_buffers_free()
 * before it gives back the GPU lock. `what` begins the message of a shortage, as in "the reference
 * needs". */
void *test_buffers_allocate(struct test_buffers *buffers, const char *what, uint64_t bytes,
                            struct error *error);
void test_buffers_free(struct test_buffers *buffers, void *memory, uint64_t bytes);

/* Makes the workspace at least this large. Fails with STATUS_SHORTAGE if there is no room. */
bool test_buffers_reserve_workspace(struct test_buffers *buffers, uint64_t bytes,
                                    struct error *error);

/* Frees the workspace if it is large, since other workers may need the room. */
void test_buffers_shrink(struct test_buffers *buffers);

/* Returns the operands for a launch whose output will be checked. */
struct operands test_buffers_operands(const struct test_buffers *buffers);

/* Returns the operands for the next timed launch, which may be a spare set. They are valid until
 * the next call. */
struct operands test_buffers_next_operands(struct test_buffers *buffers);

/* Makes timed launches use that spare set, or with -1 the checked buffers again. Which addresses
 * share a part of the L2 cache can change a time by several percent. Returns false, and does
 * nothing, if there are no spare sets or they rotate. */
bool test_buffers_move(struct test_buffers *buffers, int set);
