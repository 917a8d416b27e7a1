/* These are the rewrites of a convolution and its two gradients. Each takes tensors of any layout,
 * and stages those that its inner problem cannot use where they are. The module only computes. */
#pragma once

#include "proto/rewrites/rewrite.h"

/* Each fills in a rewrite that rewrite_of() has begun, or returns false. */
bool conv_rewrites_channels_last(const struct graph *graph, struct rewrite *rewrite);
bool conv_rewrites_space_to_depth(const struct graph *graph, struct rewrite *rewrite);
bool conv_rewrites_wide_windows(const struct graph *graph, struct rewrite *rewrite);
bool conv_rewrites_pad_groups(const struct graph *graph, struct rewrite *rewrite);
bool conv_rewrites_product(const struct graph *graph, struct rewrite *rewrite);
bool conv_rewrites_forward(const struct graph *graph, struct rewrite *rewrite);

/* These return how many positions an item has, how many taps a window has, and how many staged
 * channels a position has. */
int64_t windows_positions(const struct window_layout *windows);
int64_t windows_taps(const struct window_layout *windows);
int64_t windows_width(const struct window_layout *windows);

/* Says whether the staged copy has the tensor's own elements in the same order of dimensions, and
 * no others. */
bool windows_only_move_channels(const struct window_layout *windows);
