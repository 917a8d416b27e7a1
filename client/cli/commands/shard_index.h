/* Which shard of how many: as typed, or from a scheduler's variables. */
#pragma once

#include "proto/base/error.h"

struct shard_index {
    uint64_t index; /* from 0 */
    uint64_t count;
};

/* I/N, auto or auto/N. Shard N is shard 0, so that counting from 0 and from 1 both cover a list. */
bool shard_index_read(const char *given, struct shard_index *shard, struct error *error);
