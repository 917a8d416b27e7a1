/* What the program's framework is set to do. None of it shows in a call to cuDNN or cuBLASLt, so
 * PyTorch is asked through the getters that libtorch exports, and any other program is watched. Any
 * thread may call these. */
#pragma once

#include <stdbool.h>

struct framework_settings {
    bool is_torch;      /* the call is PyTorch's own, and not another library's in its process */
    bool searches;      /* it builds and times all of a convolution's suggestions */
    bool deterministic; /* it has been asked for the same bits in every run */
};

/* As they are now: a program may change them between two calls. `caller` is an address in the
 * calling code. */
struct framework_settings framework_read(const void *caller);

/* The last of those alone, which holds for the whole process. */
bool framework_is_deterministic(void);

/* A program that builds this many plans from one list is taken to build all, to time them. */
#define BUILDS_OF_A_SEARCH 3

/* The program has been seen to do that. */
void framework_note_search(void);
bool framework_has_searched(void);

/* Whether the program is JAX or TensorFlow. Their compiler, XLA, stores a position in the library's
 * list, and looks that up again in later runs, for everything but a plain convolution. */
bool framework_stores_positions(void);

/* Whether PyTorch has recorded an operation for a backward pass on this thread since the last call.
 */
bool framework_records_gradients(void);
