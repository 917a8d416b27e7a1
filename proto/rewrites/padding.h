/* This is the rewrite of a matrix product whose sizes, strides or addresses are not multiples of 16
 * bytes. Each matrix that has such a line is staged, with zeros added. If the staged copies would
 * not fit the preload's scratch memory, the product is cut into pieces along its batch, n or m. It
 * is never cut along k, so each sum is rounded once. The module only computes. */
#pragma once

#include "proto/rewrites/rewrite.h"

/* Fills in a rewrite that rewrite_of() has begun. */
bool padding_apply(const struct graph *graph, struct rewrite *rewrite);
