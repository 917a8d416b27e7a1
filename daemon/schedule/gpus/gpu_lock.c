#include "daemon/schedule/gpus/gpu_lock.h"

#include <stddef.h>
#include <utlist.h>

#include "proto/wire/stream.h"

static void grant(struct turns *turns, struct turn *turn)
{
    turns->holder = turn;
    turns->granted_us = clock_us();
    turn->on_granted(turn);
}

static void withdraw(struct turns *turns, struct turn *turn)
{
    if (turn->waits)
        LL_DELETE(turns->waiting, turn);
    turn->waits = false;
}

void turns_ask(struct turns *turns, struct turn *turn)
{
    if (!turns->holder) {
        grant(turns, turn);
    } else if (!turn->waits && turns->holder != turn) {
        LL_APPEND(turns->waiting, turn);
        turn->waits = true;
    }
}

void turns_end(struct turns *turns, struct turn *turn)
{
    struct turn *next = turns->waiting;

    if (turns->holder != turn) {
        withdraw(turns, turn);
        return;
    }
    turns->holder = NULL;
    turns->held_us += clock_us() - turns->granted_us;
    if (!next)
        return;
    for (struct turn *other = next; other; other = other->next)
        if (other->priority < next->priority)
            next = other;
    withdraw(turns, next);
    grant(turns, next);
}
