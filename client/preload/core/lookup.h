/* A lookup describes one call of the program's that asks for kernels or launches a product: the
 * problem, the GPU, the library and what the caller accepts. A hook fills in what the call shows,
 * and decision_make() adds the rest and finds the candidates for it.
 *
 * A lookup owns its key, which its holder frees with key_free(). All else that it points to lasts
 * as long as the process. It does not change once the decision is made, so threads may then share
 * it. */
#pragma once

#include "client/preload/core/framework.h"
#include "client/preload/core/host_library.h"
#include "proto/problem/key.h"

struct lookup {
    const struct host_library *library;
    const char *family; /* of the candidates that the call lists */
    Pretune__Constraints constraints;
    /* What the preload can run in the call's place. With no libraries, nothing replaces it. */
    Pretune__Constraints replacing;
    uint32_t max_candidates; /* 0 asks for the short list, with its plans */
    struct framework_settings framework;
    bool asks_for_all; /* the call has room for more than the library has, as an autotuner's does */
    bool is_launch;    /* the call runs the problem, so that a miss costs the program nothing */
    bool is_repeat;    /* the program has asked about the problem before, which has been counted */
    bool is_own_algo;  /* it launches an algo that the program has found without the preload */
    bool is_speculative; /* the preload asks of its own accord, so it counts as no hit or miss */

    /* decision_make() sets the rest. */
    struct problem_key key;
    struct device_facts device;
    bool searches;             /* the program is about to time what the library suggests */
    bool takes_library_choice; /* it gets the library's own list, whatever the cache holds */
    bool went_to_own_daemon; /* the reply was that of the user's own daemon, not the first one's */
};
