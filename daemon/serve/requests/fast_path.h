/* The short way for a query whose problems have all been hits before, asked in the same manner. It
 * is neither unpacked nor parsed, and its answers are copied from their memos. */
#ifndef DAEMON_SERVE_REQUESTS_FAST_PATH_H
#define DAEMON_SERVE_REQUESTS_FAST_PATH_H

#include "daemon/base/channel.h"
#include "daemon/cache/index.h"

/* False if it has done nothing, and the frame is to go the long way. */
bool express_answer(struct channel *channel, struct wire frame);

/* For a hit that will be answered alike until its slot changes. `body` has only the answer. */
void express_learn(struct slot *slot, const Pretune__Query *query, size_t index,
                   const Pretune__Response *body, bool has_plan);

#endif
