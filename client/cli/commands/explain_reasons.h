/* Why each candidate of an explanation is served or not, and how its nearest entry differs. */
#pragma once

#include "client/cli/base/output.h"
#include "proto/problem/similar.h"

/* NULL if the request gets nothing. */
const Pretune__Candidate *verdict_served(const Pretune__Explanation *explanation);

/* The libraries' earliest suggestion that was timed and that the request allows, or NULL. */
const Pretune__Candidate *verdict_heuristic(const Pretune__Explanation *explanation);

struct long_text verdict_of(const Pretune__Explanation *explanation,
                            const Pretune__Candidate *candidate);

/* In the problems' words, and then in the GPU and the libraries. */
void verdict_compare_nearest(const Pretune__Explanation *explanation,
                             struct differences *differences);
