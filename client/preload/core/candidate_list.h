/* A candidate list holds the candidates that a hook may give the program for one problem, best
 * first. This module makes lists from the daemon's entries by way of the JSON that a lock file
 * holds, so that a fresh answer and a locked one are read alike.
 *
 * A list owns its items, with their plans and replacements. It has no mutex of its own. */
#pragma once

#include <jansson.h>

#include "client/preload/core/bans.h"

/* This is enough for every pair of a legacy algo and a math type. */
#define MAX_LISTED_CANDIDATES 32

/* What the preload is to run in a candidate's place. */
struct listed_replacement {
    char family[64];
    char algo[64];
    uint32_t family_version;
    struct choice choice;
    double time_us;
    ProtobufCBinaryData plan; /* may be empty */
};

struct listed_candidate {
    struct choice choice;
    double time_us;
    ProtobufCBinaryData plan;               /* a serialized execution plan; may be empty */
    uint32_t library_rank;                  /* from 1, if it was read from the library's list */
    struct listed_replacement *replacement; /* may be NULL */
    bool is_placeholder; /* it is listed only for its replacement's sake, and may be very slow */
    char algo[64];       /* empty unless it is from an entry */
};

/* All zeros is an empty list. */
struct candidate_list {
    size_t count;
    struct listed_candidate *items;
};

/* Returns the answer's candidates as the "choices" of a lock file's line, which the caller
 * releases. The array is empty if `answer` is NULL. */
json_t *candidate_list_to_json(const Pretune__Answer *answer);

/* Makes a list of such an array, and skips what is malformed. Each candidate gets a copy of the
 * plan that `answer`, which may be NULL, has for it and for `graph`, the key's exact text. So does
 * each replacement. */
void candidate_list_from_json(const json_t *choices, const Pretune__Answer *answer,
                              const char *graph, struct candidate_list *list);

/* Returns the item with the choice's algo and knobs, or NULL. */
struct listed_candidate *candidate_list_find(const struct candidate_list *list,
                                             const struct choice *choice);

/* Returns the ban of the first candidate that it removes, or NULL if it removes none. It also
 * removes the banned replacements. */
const Pretune__Candidate *candidate_list_remove_banned(struct candidate_list *list,
                                                       const struct bans *bans, const char *family);

/* Puts a copy of the candidate in front. It must have a replacement, and neither may have a plan.
 */
bool candidate_list_prepend(struct candidate_list *list, const struct listed_candidate *candidate);

/* Lists the candidate at `index` a second time after itself, without its replacement. */
bool candidate_list_repeat_plain(struct candidate_list *list, size_t index);

/* These free a candidate's replacement, and all that it owns. */
void candidate_list_drop_replacement(struct listed_candidate *candidate);
void candidate_list_free_item(struct listed_candidate *candidate);

/* Leaves the list empty. */
void candidate_list_free(struct candidate_list *list);
