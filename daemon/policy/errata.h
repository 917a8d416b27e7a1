/* This module reads cudnn-frontend's errata file, whose rules name cuDNN engines that must not be
 * used for certain problems and versions. It turns the rules into patterns, which pins_and_bans.h
 * applies like an operator's bans.
 *
 * The module owns the rules that are in effect. The loop replaces them, under a lock, and any
 * thread may ask about them. */
#pragma once

#include "daemon/policy/candidates.h"
#include "proto/base/error.h"

struct errata {
    struct erratum *rules;
    size_t count;
};

/* Reads the file into `errata`, which must be all zeros. The caller calls errata_free() even after
 * a failure. */
bool errata_read(const char *path, struct errata *errata, struct error *error);
void errata_free(struct errata *errata);

/* Puts these rules into effect, and leaves the previous ones in `errata` for the caller to free. */
void errata_swap(struct errata *errata);

/* Says whether any rule from a file is in effect. Those of proto/problem/known_errata.h always are,
 * and do not count. */
bool errata_are_in_effect(void);

/* Adds a pattern, with its reason, for each rule of the file and each known erratum that holds for
 * the problem in that environment. */
void errata_add_patterns(const char *problem, const Pretune__Environment *environment,
                         struct candidates *patterns);
