/* This module shows the daemon's responses as the structs of pretune.h. An answer owns its response
 * and points into it. It never changes, so any thread may read it. */
#pragma once

#include "client/include/pretune.h"
#include "proto/base/error.h"

/* Takes the response, also on failure. Returns NULL if it is a refusal or is incomplete. */
pretune_answer *answer_from_response(Pretune__Response *response, struct error *error);

/* Returns the message behind an answer, which owns it. */
const Pretune__Entry *answer_entry(const pretune_answer *answer);

/* Returns a view that points into the message, and into `knobs`, which has room for MAX_KNOBS. */
pretune_candidate answer_view_candidate(const Pretune__Candidate *candidate, pretune_knob *knobs);
