#include "daemon/policy/candidates.h"

#include <stdlib.h>

#include "proto/wire/message.h"

void candidates_free(struct candidates *candidates)
{
    for (size_t i = 0; i < candidates->count; i++)
        message_free(candidates->items[i]);
    free(candidates->items);
    *candidates = (struct candidates){0};
}

bool candidates_remove(struct candidates *candidates, const Pretune__Candidate *candidate)
{
    for (size_t i = 0; i < candidates->count; i++) {
        if (candidate_same(candidates->items[i], candidate)) {
            message_free(candidates->items[i]);
            candidates->items[i] = candidates->items[--candidates->count];
            return true;
        }
    }
    return false;
}
