/* This module decides how many bytes the index may take, so that the whole daemon's resident memory
 * stays within the setting index-size.
 *
 * Counting the index's blocks is not enough for that. What the index frees stays resident in
 * malloc, which keeps a heap for each thread and cannot put a large block into the gaps that small
 * ones have left. So this module checks the daemon's resident memory as the index grows. Near the
 * limit it gives free pages back to the kernel, and lowers the index's allowance by what is still
 * too much. It runs on the loop. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Returns the allowance. `held_bytes` is what the index takes now. `allocated_bytes` is the sum of
 * all that it has ever allocated, and resident memory is checked whenever that sum has grown by
 * enough since the last check. */
size_t index_limit_bytes(size_t held_bytes, uint64_t allocated_bytes);
