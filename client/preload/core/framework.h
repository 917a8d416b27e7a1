/* This module finds out what the program's framework is set to do, such as PyTorch's benchmark and
 * deterministic modes. None of that shows in a call to cuDNN or cuBLASLt. So PyTorch is asked
 * through the getters that libtorch exports, and any other program is judged by the libraries that
 * it has loaded and the plans that it builds. Any thread may call these functions. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TORCH_CUDA_SONAME "libtorch_cuda.so"

struct framework_settings {
    bool is_torch;      /* the call is PyTorch's own, and not another library's in its process */
    bool searches;      /* it builds and times all of a convolution's suggestions */
    bool deterministic; /* it has been asked for the same bits in every run */
};

/* Returns the settings as they are now, since a program may change them between two calls. `caller`
 * is an address in the calling code. */
struct framework_settings framework_read(const void *caller);

/* Says whether the address is in PyTorch's own code for CUDA. */
bool framework_is_torch_code(const void *address);

/* Returns only the `deterministic` setting, which holds for the whole process. */
bool framework_is_deterministic(void);

/* Returns the same sooner, but misses a PyTorch that has been loaded since the last call of the
 * other functions. Looking for one takes 0.1 us. */
bool framework_is_known_deterministic(void);

/* A program that builds this many plans from one list is taken to build all, to time them. */
#define BUILDS_OF_A_SEARCH 3

/* Records that the program has been seen to do so. A caller other than PyTorch counts as one that
 * searches from then on. */
void framework_note_search(void);
bool framework_has_searched(void);

/* Says whether the program is JAX or TensorFlow. Their compiler, XLA, stores a position in the
 * library's list, and looks that up again in later runs, for everything but a plain convolution. */
bool framework_stores_positions(void);

/* Says whether PyTorch has recorded an operation for a backward pass on this thread since the
 * thread last called this function. */
bool framework_records_gradients(void);

/* The first says whether this PyTorch can tell that a thread is running a backward pass, and the
 * second whether the calling thread is. */
bool framework_sees_backward(void);
bool framework_is_in_backward(void);

/* The first records that the program is building a cuDNN graph. The second returns how many it has
 * built inside PyTorch's backward passes. */
void framework_note_graph(void);
uint64_t framework_backward_graphs(void);
