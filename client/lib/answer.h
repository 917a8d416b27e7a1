/* Public answers, as views of the daemon's responses. */
#ifndef CLIENT_LIB_ANSWER_H
#define CLIENT_LIB_ANSWER_H

#include "client/include/pretune.h"
#include "proto/error.h"

/* Takes the response, also when it holds a refusal and the result is NULL. */
pretune_answer *answer_from_response(Pretune__Response *response, struct error *error);

/* The message behind an answer, which owns it. */
const Pretune__Entry *answer_entry(const pretune_answer *answer);
const Pretune__Engines *answer_engines(const pretune_engines *engines);

/* It points into the message, and into `knobs`, which has room for them all. */
pretune_candidate answer_view_candidate(const Pretune__Candidate *candidate, pretune_knob *knobs);

#endif
