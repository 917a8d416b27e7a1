/* A kept query holds the configs of one heuristics query, and the plans that the program has built
 * from them, for a program that builds the same graph again and again. ONNX Runtime does so
 * whenever two input sizes alternate. The program gets the same list in the same order each time,
 * and neither the heuristics nor the plan's build is repeated.
 *
 * A query is kept from its second time on, so a graph that is built once costs no memory. The
 * program's descriptors then become aliases of the kept ones (shadow.h). The steps are:
 *
 * 1. kept_query_take() looks for an unused query with the same key. If there is none, the query is
 *    finalized as usual and passed to kept_query_make().
 * 2. kept_query_fetch() makes the program's configs aliases.
 * 3. kept_query_lend_plan() makes a plan an alias, if that config has had one before.
 * 4. kept_query_take_back() gets each plan that the program destroys.
 *
 * The shadows of those descriptors hold the query. It serves one graph at a time, so nothing is
 * shared that was not shared without the preload, and it is unused again when the last of them is
 * gone. The module owns the unused queries, and frees the oldest when they hold too much. Any
 * thread may call it. */
#pragma once

#include "client/preload/cudnn/shadow.h"

/* Gives the heuristics a kept query, in place of finalizing them. Returns false if there is none.
 * `caller` is an address in the calling code. */
bool kept_query_take(struct shadow *heuristics, const void *caller);

/* Keeps the query of heuristics that have just been finalized, if it has been made before. */
void kept_query_make(struct shadow *heuristics, const void *caller);

/* Takes the place of heuristics_fetch() for heuristics with a kept query. */
cudnnStatus_t kept_query_fetch(const struct shadow *heuristics, int64_t capacity, int64_t *count,
                               descriptor *configs);

/* Takes the place of finalizing the plan. Returns false if it has to be built. */
bool kept_query_lend_plan(struct shadow *plan);

/* Call this for any descriptor that the program destroys, with its shadow or NULL. It returns true
 * if the descriptor is now the query's, and must stay. */
bool kept_query_take_back(struct shadow *shadow);

/* These add and drop a shadow's reference, and take NULL. */
struct kept_query *kept_query_hold(struct kept_query *query);
void kept_query_release(struct kept_query *query);
