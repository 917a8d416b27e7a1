/* A rewrite computes a problem by way of another one, called its inner problem, for which the
 * libraries have better kernels. It copies some inputs into the workspace in another form, runs the
 * inner problem, and copies the output back if need be. The inner problem is tuned and stored like
 * any other, and each of its best candidates gives a candidate of the family "pretune_rewrite".
 *
 * Such a candidate's algo id is the kind of rewrite. Its knobs and its state are those of the inner
 * candidate, whose family and algo id it has as two more knobs.
 *
 * This module works out what a rewrite does, for the daemon, the worker and libpretune-gpu alike.
 * It only computes, and any thread may call it. */
#pragma once

#include "proto/families/family_table.h"
#include "proto/problem/problem.h"
#include "proto/rewrites/layouts.h"

/* These numbers are stored. */
enum rewrite_kind {
    REWRITE_PAD,            /* a product, with its sizes and strides in multiples of 16 bytes */
    REWRITE_CHANNELS_LAST,  /* a convolution, with its channels innermost and padded likewise */
    REWRITE_SPACE_TO_DEPTH, /* a strided convolution, as one of stride 1 with more channels */
    REWRITE_PRODUCT,        /* a convolution, as a matrix product */
    REWRITE_FORWARD,        /* a data gradient of stride 1, as a forward convolution */
    REWRITE_WIDE_WINDOWS,   /* as space-to-depth, with windows that overlap to fill 64 bytes */
    REWRITE_PAD_GROUPS,     /* a grouped convolution, channels-last and with wider groups */
    REWRITE_KIND_COUNT
};

#define INNER_FAMILY_KNOB "inner_family"
#define INNER_ALGO_KNOB "inner_algo"

/* The values of INNER_FAMILY_KNOB, which are stored too. */
enum inner_family {
    INNER_CUBLASLT,
    INNER_CUDNN,
    INNER_DEPTHWISE,
    INNER_FAMILY_COUNT
};

#define REWRITE_MAX_BUFFERS 4
#define STAGED_ALIGNMENT_BYTES 256

/* Tensor cores need every line of a tensor to start on a multiple of this. */
#define VECTOR_BYTES 16

/* How one buffer of the problem reaches the inner problem. */
struct rewritten_buffer {
    int inner_index; /* of the inner problem's buffer */
    bool is_staged;
    uint64_t offset_bytes; /* of a staged copy in the workspace */
    union {
        struct window_layout windows; /* of a convolution */
        struct matrix_layout matrix;  /* of a product */
    };
};

/* A product whose staged copies would be large is computed in pieces along one axis, and its inner
 * problem is one piece. */
struct pieces {
    enum product_axis axis;
    int64_t count;
    int64_t sizes[AXIS_COUNT];       /* of the whole product */
    int64_t inner_sizes[AXIS_COUNT]; /* of a piece, with its padding */
};

struct rewrite {
    struct problem_text inner; /* canonical */
    int buffer_count;
    struct rewritten_buffer buffers[REWRITE_MAX_BUFFERS];
    uint64_t staged_bytes; /* the inner problem's workspace follows these */
    struct pieces pieces;  /* for REWRITE_PAD */
};

/* Takes the graph of a plain convolution or of a product. Returns false if that kind of rewrite
 * does not apply to it, or would leave it as it is. */
bool rewrite_of(const struct graph *graph, int64_t kind, struct rewrite *rewrite);

/* Returns the name that people read, such as "pretune_pad". */
const char *rewrite_name(int64_t kind);

/* Returns the family's value of INNER_FAMILY_KNOB, or -1 if that kind cannot run the family. */
int64_t rewrite_inner_family(int64_t kind, const char *family);

/* For the files of this folder. It gives a staged buffer its place in the workspace. */
void rewrite_reserve(struct rewrite *rewrite, struct rewritten_buffer *buffer, int64_t bytes);
