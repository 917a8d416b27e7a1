/* What the program runs with: its libraries and its GPU. */
#pragma once

#include "client/gpu/runtime/descriptors.h"
#include "client/preload/core/hooks.h"

struct host_library {
    struct vendor vendor; /* the real functions of that one library */
    struct library_set set;
    char cudnn_version[32], cublaslt_version[32]; /* empty if the program has not loaded it */
};

/* The library behind a hook, for good. NULL, which is counted and said, if it cannot be served. */
const struct host_library *host_cudnn(void);
const struct host_library *host_cublaslt(enum hook hook);

/* The thread's CUDA device, or -1 if there is none. Makes no context. */
int host_ordinal(void);

bool host_device(int ordinal, struct device_facts *facts, struct error *error);

/* For a program that asks cuDNN about a described GPU. The facts then have no UUID. */
bool host_described_device(const struct vendor *vendor, descriptor profile,
                           struct device_facts *facts, struct error *error);

/* A DEVICEPROP descriptor's JSON; empty if it cannot be read. */
#define MAX_PROFILE_BYTES 4096
void host_read_profile(const struct vendor *vendor, descriptor profile,
                       char text[MAX_PROFILE_BYTES]);

/* The calling thread's, or NULL. */
CUcontext host_context(void);

/* Puts a thread of ours in the context, if there is one, and out of the way of graph captures. */
bool host_join(CUcontext context);
