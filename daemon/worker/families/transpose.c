/* Transposes: our own kernels, and the libraries' two transforms. */
#include <sys/param.h>

#include "client/gpu/copy.h"
#include "daemon/worker/family.h"

static bool offer(struct listing *listing, const struct choice *choice, struct error *error)
{
    pretune_op *op =
        op_prepare(listing->gpu, listing->family->backend, listing->graph, choice, NULL, error);

    if (op)
        listing_add(listing, choice);
    pretune_op_destroy(op);
    return op;
}

static void offer_tile(struct listing *listing, int64_t tile_in, int64_t tile_out)
{
    struct choice choice = {.algo_id = COPY_TILED};
    struct error ignored;

    choice_set_knob(&choice, COPY_TILE_IN_KNOB, tile_in);
    choice_set_knob(&choice, COPY_TILE_OUT_KNOB, tile_out);
    offer(listing, &choice, &ignored);
}

/* A tile stays inside the tensor, and what one narrow side cannot use goes to the other. */
static bool list_own(struct listing *listing, struct error *error)
{
    static const struct {
        int64_t elements;
        int64_t side;
    } tiles[] = {{4096, 64},  {2048, 32}, {2048, 64},  {8192, 64},
                 {8192, 128}, {1024, 32}, {16384, 128}};
    struct copy_shape shape = copy_shape_of_transpose(listing->graph, COPY_WIDEST_BYTES);
    int row = copy_shape_source_row(&shape);

    for (size_t i = 0; row >= 0 && i < COUNT_OF(tiles); i++) {
        int64_t out = MIN(shape.dims[shape.rank - 1],
                          tiles[i].elements / MIN(shape.dims[row], tiles[i].side));
        offer_tile(listing, MIN(shape.dims[row], tiles[i].elements / out), out);
    }
    return offer(listing, &(struct choice){.algo_id = COPY_DIRECT}, error);
}

static void neighbours(struct listing *listing, const struct choice *choice)
{
    int64_t in = choice_knob(choice, COPY_TILE_IN_KNOB, 0);
    int64_t out = choice_knob(choice, COPY_TILE_OUT_KNOB, 0);

    offer_tile(listing, in * 2, out);
    offer_tile(listing, in / 2, out);
    offer_tile(listing, in, out * 2);
    offer_tile(listing, in, out / 2);
}

static void name_own(const struct graph *graph, const struct choice *choice, struct text *text)
{
    (void)graph;
    text_add(text, choice->algo_id == COPY_TILED ? "pretune_tiled" : "pretune_direct");
}

static bool list_transform(struct listing *listing, struct error *error)
{
    return offer(listing, &(struct choice){0}, error);
}

static void name_cudnn(const struct graph *graph, const struct choice *choice, struct text *text)
{
    (void)graph;
    (void)choice;
    text_add(text, "cudnnTransformTensor");
}

static void name_cublaslt(const struct graph *graph, const struct choice *choice, struct text *text)
{
    (void)graph;
    (void)choice;
    text_add(text, "cublasLtMatrixTransform");
}

const struct family copy_family = {
    .backend = &copy_backend,
    .classes = CLASS_TRANSPOSE,
    .quick_count = INT_MAX,
    .list = list_own,
    .neighbours = neighbours,
    .name = name_own,
};

const struct family cudnn_transform_family = {
    .backend = &cudnn_transform_backend,
    .classes = CLASS_TRANSPOSE,
    .needs_gpu = true,
    .list = list_transform,
    .name = name_cudnn,
};

const struct family cublaslt_transform_family = {
    .backend = &cublaslt_transform_backend,
    .classes = CLASS_TRANSPOSE,
    .needs_gpu = true,
    .list = list_transform,
    .name = name_cublaslt,
};
