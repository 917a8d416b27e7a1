#include "daemon/db/peers/gpu_marks.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "daemon/db/peers/peers.h"
#include "proto/base/limits.h"

/* The marks that this daemon holds: one for each GPU, and one for each model. */
static uint64_t own[2 * MAX_DEVICES];
static _Atomic size_t own_count;

/* An empty `uuid` stands for the model. */
static uint64_t mark_of(const char *model, const char *uuid)
{
    return XXH3_64bits_withSeed(uuid, strlen(uuid), XXH3_64bits(model, strlen(model)));
}

static bool is_own(uint64_t mark)
{
    for (size_t i = 0; i < own_count; i++)
        if (own[i] == mark)
            return true;
    return false;
}

static bool add(uint64_t mark)
{
    if (is_own(mark) || own_count == COUNT_OF(own) || !peers_are_attached())
        return false;
    own[own_count] = mark;
    own_count++;
    peers_hold(MARK_GPU, mark);
    return true;
}

bool gpu_marks_add(const char *model, const char *uuid)
{
    add(mark_of(model, ""));
    return add(mark_of(model, uuid));
}

bool gpu_marks_leave_to_others(const char *model, const char *uuid)
{
    uint64_t gpu = mark_of(model, uuid);
    uint64_t any = mark_of(model, "");

    return !is_own(gpu) &&
           (peers_have(MARK_GPU, gpu) || (!is_own(any) && peers_have(MARK_GPU, any)));
}
