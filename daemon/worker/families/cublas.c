/* This lister has the one candidate of the family "cublas", which is the call that a program makes
 * without pretune. */
#include "daemon/worker/trials/lister.h"
#include "proto/types/matmul.h"

/* cuBLAS does not say which kernel it takes, so the notes are all that it is allowed to do. */
static bool list(struct listing *listing, struct error *error)
{
    const struct operation *product = &listing->graph->operations[0];
    struct choice choice = {.notes = NOTE_SPLIT_K | (product->matmul.allow_tf32 ? NOTE_TF32 : 0)};

    if (dtypes[graph_output(listing->graph)->dtype].bytes < dtypes[product->compute].bytes)
        choice.notes |= NOTE_REDUCED_PRECISION;
    return listing_prepares(listing, &choice, error) && listing_add(listing, &choice);
}

static void name(const struct graph *graph, const struct choice *choice, struct text *text)
{
    (void)graph;
    (void)choice;
    text_add(text, "cublasGemmEx");
}

const struct lister cublas_lister = {
    .backend = &cublas_backend,
    .needs_gpu = true,
    .quick_count = 1,
    .list = list,
    .name = name,
};
