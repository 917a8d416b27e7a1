/* How many bytes the index may hold, so that the whole daemon stays within index-size.
 *
 * Counting the index's blocks is not enough for that. What it frees stays resident in malloc, which
 * keeps a heap for each thread and cannot put a large block into the gaps that small ones have
 * left. So the daemon looks at its resident memory as the index grows. Near the limit it gives free
 * pages back to the kernel, and lowers the allowance by what is still too much. For the loop's
 * thread. */
#pragma once

#include <stddef.h>

/* Call it whenever the index has taken more memory. */
void index_limit_note_growth(size_t added_bytes);

/* `held_bytes` is what the index holds now. */
size_t index_limit_bytes(size_t held_bytes);
