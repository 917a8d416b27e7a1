/* Public answers, read from the daemon's responses. */
#ifndef CLIENT_LIB_ANSWER_H
#define CLIENT_LIB_ANSWER_H

#include "client/include/pretune.h"
#include "client/lib/reply.h"

pretune_answer *answer_from_reply(const struct packed_reply *reply, struct error *error);

/* Takes the response, also when it holds a refusal and the result is NULL. */
pretune_answer *answer_from_response(Pretune__Response *response, struct error *error);

/* The message behind an answer, which owns it. The first is NULL if it cannot be unpacked. */
const Pretune__Entry *answer_entry(const pretune_answer *answer);
const Pretune__Engines *answer_engines(const pretune_engines *engines);

#endif
