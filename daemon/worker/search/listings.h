/* This module gives a search its trials. They come from the families' lists, from what the daemon
 * knows of earlier attempts, and from choices that the search proposes. A search has at most one
 * trial for each choice of a family, and owns every trial that these functions return. */
#pragma once

#include "daemon/worker/search/search_state.h"

/* Opens a listing for each family that supports the problem. A family that refuses the problem is
 * left out, and its reason is added to search->refusal. Any other error fails the call. The caller
 * calls listings_close() whatever the result. */
bool listings_open(struct search *search, struct error *error);
void listings_close(struct search *search);

/* Has each family list its suggestions, and then calls listings_adopt_history(). Fails if a
 * shortage may have kept a candidate off a list. */
bool listings_fill(struct search *search, struct error *error);

/* Applies what the job says of candidates: which are distrusted, to be tried again, already
 * settled, or excluded. */
void listings_adopt_history(struct search *search);

/* Returns the trial for a candidate from the daemon, and adds one if there is none. Returns NULL if
 * its family has no listing here or the message holds no valid choice. */
struct trial *listings_adopt(struct search *search, const Pretune__Candidate *candidate);

/* Returns NULL if that family did not take the problem. */
struct listing *listings_find(struct search *search, const char *family);

/* Returns the trial for a choice that the library need not have suggested, and adds one if there is
 * none. Returns NULL if the library refuses the choice. */
struct trial *listings_propose(struct search *search, struct listing *listing, struct choice choice,
                               struct error *error);

/* Returns the knobs of the trial's engine with their ranges, and leaves `best` unset. The caller
 * frees the message. */
Pretune__Engine *listings_describe_engine(struct search *search, const struct trial *trial);
