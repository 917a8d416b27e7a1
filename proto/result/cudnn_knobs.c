#include "proto/result/cudnn_knobs.h"

#include <stdio.h>
#include <string.h>

#include "proto/base/text.h"

#define MAX_NUMBER 1024

/* cuDNN documents no meanings, so these follow the names. */
static const struct knob_kind kinds[] = {
    {"split_k", KNOB_COUNT, "parts that the sum is split into"},
    {"swizzle", KNOB_CHOICE, "the order in which blocks take their tiles"},
    {"tile_size", KNOB_CHOICE, "the shape of a block's output tile"},
    {"use_tex", KNOB_BOOL, "read through the texture cache"},
    {"edge", KNOB_CHOICE, "how partial tiles are handled"},
    {"kblock", KNOB_CHOICE, "how much of the sum a block takes at a time"},
    {"ldga", KNOB_CHOICE, "the width of loads of the first operand"},
    {"ldgb", KNOB_CHOICE, "the width of loads of the second operand"},
    {"chunk_k", KNOB_COUNT, "chunks along the sum"},
    {"split_h", KNOB_COUNT, "parts that the height is split into"},
    {"wino_tile", KNOB_CHOICE, "the size of the Winograd tile"},
    {"multiply", KNOB_CHOICE, "how transformed tiles are multiplied"},
    {"split_k_buf", KNOB_COUNT, "buffers for the partial sums"},
    {"tilek", KNOB_CHOICE, "the depth of a tile along the sum"},
    {"stages", KNOB_CHOICE, "the depth of the pipeline through shared memory"},
    {"reduction_mode", KNOB_CHOICE, "how partial sums are added up"},
    {"cta_split_k_mode", KNOB_CHOICE, "how blocks share a split sum"},
    {"split_k_slc", KNOB_COUNT, "slices that the sum is split into"},
    {"idx_mode", KNOB_CHOICE, "how input addresses are computed"},
    {"sliced", KNOB_CHOICE, "how a block's warps share the sum"},
    {"split_rs", KNOB_CHOICE, "how the filter's positions are split"},
    {"singlebuffer", KNOB_BOOL, "use one buffer in shared memory, not two"},
    {"ldgc", KNOB_CHOICE, "the width of accesses to the output"},
    {"specfilt", KNOB_CHOICE, "the filter size that the kernel is specialised for"},
    {"kernel_cfg", KNOB_CHOICE, "the kernel's variant: its tile, cluster and pipeline"},
    {"workspace", KNOB_CHOICE, "how much workspace the engine may use"},
    {"tile_cga", KNOB_CHOICE, "the shape of a cluster of blocks"},
    {"tile_cga_m", KNOB_COUNT, "blocks in a cluster, along the output's rows"},
    {"tile_cga_n", KNOB_COUNT, "blocks in a cluster, along the output's columns"},
    {"block_size", KNOB_CHOICE, "the size of a block of threads"},
    {"occupancy", KNOB_COUNT, "blocks on a multiprocessor at once"},
    {"array_size_per_thread", KNOB_CHOICE, "how many elements a thread holds"},
    {"num_c_per_block", KNOB_CHOICE, "how many channels a block takes"},
    {"split_cols", KNOB_COUNT, "parts that the columns are split into"},
    {"tile_rows", KNOB_CHOICE, "the rows of a tile"},
    {"tile_cols", KNOB_CHOICE, "the columns of a tile"},
    {"load_size", KNOB_CHOICE, "the width of loads"},
    {"cta_count", KNOB_COUNT, "blocks that work together"},
    {"stream_k", KNOB_CHOICE, "how the sum is spread evenly over the blocks"},
    {"split_p_slc", KNOB_COUNT, "slices that the output's height is split into"},
    {"tile_m", KNOB_CHOICE, "the size of a tile along the output's rows"},
    {"tile_n", KNOB_CHOICE, "the size of a tile along the output's columns"},
    {"warp_spec_cfg", KNOB_CHOICE, "how warps are divided between loading and computing"},
    {"swap_ab", KNOB_BOOL, "exchange the operands"},
    {"input_tma_enable", KNOB_BOOL, "load the inputs with the tensor memory accelerator"},
    {"output_tma_enable", KNOB_BOOL, "store the outputs with the tensor memory accelerator"},
    {"full_precision_math", KNOB_BOOL, "make each f32 product of several in TF32"},
};

const struct knob_kind *cudnn_knob_kind(unsigned number)
{
    static const struct knob_kind unknown = {NULL, KNOB_CHOICE,
                                             "a knob that is newer than this pretune"};

    return number < COUNT_OF(kinds) ? &kinds[number] : &unknown;
}

void cudnn_knob_write_name(unsigned number, char *name, size_t size)
{
    if (number < COUNT_OF(kinds))
        snprintf(name, size, "%s", kinds[number].name);
    else
        snprintf(name, size, "%u", number);
}

unsigned cudnn_knob_number(const char *name)
{
    uint64_t number;

    for (unsigned i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(kinds[i].name, name) == 0)
            return i;
    return text_read_number(name, MAX_NUMBER, &number) ? (unsigned)number : MAX_NUMBER;
}
