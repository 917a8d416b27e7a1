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

/* Call it whenever the index has allocated memory. Enough growth causes the next check. */
void index_limit_note_growth(size_t added_bytes);

/* Returns the allowance. `held_bytes` is what the index takes now. */
size_t index_limit_bytes(size_t held_bytes);
