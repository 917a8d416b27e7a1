/* This module checks cuBLASLt's numerical flags, which say in which types an algo multiplies and
 * adds up. In a long sum the reference cannot tell a narrower type from ordinary rounding, so a
 * candidate has to pass this check too. It only computes, and needs no GPU. */
#pragma once

#include "proto/graph/graph.h"

/* `flags` are an algo's CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS, and `tf32` says whether it is noted
 * as TF32. Fails with STATUS_UNSUPPORTED if they name only types that the product does not allow.
 */
bool lt_flags_check(const struct graph *product, bool tf32, uint64_t flags, struct error *error);
