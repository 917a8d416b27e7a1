/* This lister has the one candidate of our own batch-norm inference. */
#include "daemon/worker/trials/lister.h"
#include "proto/types/fused.h"

static bool list(struct listing *listing, struct error *error)
{
    struct choice choice = {0};

    return listing_prepares(listing, &choice, error) && listing_add(listing, &choice);
}

static void name(const struct graph *graph, const struct choice *choice, struct text *text)
{
    (void)graph;
    (void)choice;
    text_add(text, "pretune_normalize");
}

const struct lister norm_lister = {
    .backend = &norm_backend,
    .quick_count = 1,
    .list = list,
    .name = name,
};
