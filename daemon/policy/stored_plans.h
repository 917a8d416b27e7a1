/* This module finds, copies and limits the serialized cuDNN execution plans in an entry. A plan
 * belongs to one candidate, whose index in the entry is its `place`, and to one graph. `graph` is a
 * problem's exact text, or empty for the canonical one.
 *
 * An entry has at most one plan for each candidate and graph, and plans for at most
 * MAX_GRAPHS_PER_ENTRY exact graphs. It must own its plans. The module keeps no state, and any
 * thread may call it. */
#pragma once

#include "proto/result/short_list.h"

/* Returns NULL if building that plan was never tried. If it was tried in vain, the plan has no
 * data. */
const Pretune__Plan *stored_plans_find(const Pretune__Entry *entry, size_t place,
                                       const char *graph);

bool stored_plans_have_graph(const Pretune__Entry *entry, const char *graph);

/* Says whether the candidate is compiled at run time, and has a plan that spares it that. */
bool stored_plans_is_compiled(const Pretune__Entry *entry, size_t place, const char *graph);

/* Returns the candidates of the entry's short list that have use for a plan and lack one. */
struct short_list stored_plans_missing(const Pretune__Entry *entry,
                                       const Pretune__Constraints *constraints, const char *graph);

/* Copies the plans of `from` that `to` lacks, if `to` ranks their candidate or once did. At the
 * limit on exact graphs, those that `to` already has win. */
void stored_plans_adopt(Pretune__Entry *to, const Pretune__Entry *from);

/* Copies the plans between two copies of one result. The outcome is the same whichever is `to`. */
void stored_plans_unite(Pretune__Entry *to, const Pretune__Entry *from);

/* Sorts the plans, and drops repeats, damaged ones, and those of the graphs past the limit. */
void stored_plans_arrange(Pretune__Entry *entry);

/* Returns a number that changes when any plan does. */
uint64_t stored_plans_fingerprint(const Pretune__Entry *entry);

/* Says whether the entry has no plans at all, although a candidate of its short list has to be
 * compiled. `entry` may be NULL. */
bool stored_plans_are_left_out(const Pretune__Entry *entry,
                               const Pretune__Constraints *constraints);
