/* Finding the named type of a graph that a program has built, so that it meets what was warmed from
 * text. */
#pragma once

#include "proto/problem/problem.h"

/* The exact line of a sound graph. False unless a named type says all that the graph does. */
bool type_match(const struct graph *graph, struct problem_text *line);

/* The same for a graph of one convolution with the tensors of proto/types/conv.h, which need not be
 * sound. For CLASS_LEGACY_CONV the line is canonical. */
bool type_match_conv(enum problem_class class, const struct graph *graph,
                     struct problem_text *line);

/* The same for what the legacy API is told, which has no uids, alignments or `post_pad`, and a
 * layout in place of the filter's strides. It fills those in. */
bool type_match_legacy(struct graph *graph, bool filter_is_channels_last,
                       struct problem_text *line);
