/* This module finds the named type of a graph that a program has built, so that the program hits
 * the entries that were tuned from a list of problems.
 *
 * A type's words leave out whatever follows from the rest. So each guess is written as a line,
 * parsed again and compared with the graph. The module keeps no state, and any thread may call
 * it. */
#pragma once

#include "proto/problem/problem.h"

/* Writes the exact line of a graph that has passed graph_is_valid(). Returns false unless a named
 * type expresses all of the graph. */
bool type_match(const struct graph *graph, struct problem_text *line);

/* Writes the line of a graph that is one convolution, with its tensors in the order of
 * proto/types/conv.h. The graph need not be valid. The line is exact for CLASS_GRAPH, and canonical
 * for CLASS_LEGACY_CONV. Returns false if no line expresses the graph. */
bool type_match_conv(enum problem_class class, const struct graph *graph,
                     struct problem_text *line);

/* Does what type_match_conv() does for a convolution of the legacy API. That API has no uids,
 * alignments or `post_pad`, and a layout in place of the filter's strides, so these are first
 * filled in. */
bool type_match_legacy(struct graph *graph, bool filter_is_channels_last,
                       struct problem_text *line);
