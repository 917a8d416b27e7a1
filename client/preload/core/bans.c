#include "client/preload/core/bans.h"

#include <stdlib.h>

#include "proto/result/candidate.h"
#include "proto/wire/message.h"

void bans_add(struct bans *bans, const Pretune__Candidate *ban)
{
    Pretune__Candidate **items =
        ban ? reallocarray(bans->items, bans->count + 1, sizeof(Pretune__Candidate *)) : NULL;

    if (!items)
        return;
    bans->items = items;
    items[bans->count] = message_copy(&ban->base);
    bans->count += items[bans->count] != NULL;
}

void bans_free(struct bans *bans)
{
    for (size_t i = 0; i < bans->count; i++)
        message_free(bans->items[i]);
    free(bans->items);
    *bans = (struct bans){0};
}

const Pretune__Candidate *bans_find(const struct bans *bans, const char *family,
                                    const struct choice *choice)
{
    struct choice_message message;

    for (size_t i = 0; i < bans->count; i++) {
        const Pretune__Candidate *ban = bans->items[i];
        /* A ban for a fault holds for one candidate, and an operator's for all with its knobs. */
        if ((ban->outcome == OUTCOME_BANNED ? candidate_same : candidate_matches)(
                choice_to_message(choice, family, &message), ban))
            return ban;
    }
    return NULL;
}

bool bans_include(const struct bans *bans, const struct bans *others)
{
    for (size_t i = 0; i < others->count; i++) {
        size_t at = 0;
        while (at < bans->count && !candidate_same(bans->items[at], others->items[i]))
            at++;
        if (at == bans->count)
            return false;
    }
    return true;
}

bool bans_name_algo(const struct bans *bans, int64_t algo_id)
{
    for (size_t i = 0; i < bans->count; i++)
        if (bans->items[i]->algo_id == algo_id)
            return true;
    return false;
}
