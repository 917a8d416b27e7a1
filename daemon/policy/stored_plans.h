/* An entry's stored plans. `graph` is a problem's exact text, or empty for the canonical one. */
#pragma once

#include "proto/result/short_list.h"

/* NULL if none was ever tried. One that was tried in vain has no data. */
const Pretune__Plan *stored_plans_find(const Pretune__Entry *entry, size_t place,
                                       const char *graph);

bool stored_plans_have_graph(const Pretune__Entry *entry, const char *graph);

/* Whether there is a plan that spares the candidate its compiling. */
bool stored_plans_is_compiled(const Pretune__Entry *entry, size_t place, const char *graph);

/* The part of the short list that has use for a plan and lacks one. */
struct short_list stored_plans_missing(const Pretune__Entry *entry,
                                       const Pretune__Constraints *constraints, const char *graph);

/* Adds the plans of `from` that `to` lacks, if it ranks their candidate or did. Past the limit on
 * exact graphs, the ones that `to` has already win. */
void stored_plans_adopt(Pretune__Entry *to, const Pretune__Entry *from);

/* The same for two copies of one result, with the same outcome whichever is `to`. */
void stored_plans_unite(Pretune__Entry *to, const Pretune__Entry *from);

/* Sorts them, and drops the damaged ones and the last graphs past the limit. */
void stored_plans_arrange(Pretune__Entry *entry);
void stored_plans_drop(Pretune__Entry *entry);

/* It changes with any plan. */
uint64_t stored_plans_fingerprint(const Pretune__Entry *entry);

/* Whether the entry has come without plans, and its short list would have to be compiled. */
bool stored_plans_are_left_out(const Pretune__Entry *entry,
                               const Pretune__Constraints *constraints);
