/* Loading stored plans on a thread of ours, before the program asks for them.
 *
 * cuDNN takes some 15 ms to load a compiled plan, most of it to unpack sources that it does not
 * use. A convolution that is served with such a plan is usually followed by its two gradients. */
#ifndef PRELOAD_AHEAD_H
#define PRELOAD_AHEAD_H

#include "client/gpu/descriptors.h"
#include "client/preload/question.h"

/* After a forward convolution has been served. `profile` is the program's, or NULL. Without
 * `whole_list`, only the first choices' plans are loaded. Never blocks, and may do nothing. */
void ahead_expect_gradients(const struct question *forward, descriptor profile, bool whole_list);

/* The loaded plan of these very bytes, for the thread's GPU, or NULL. The caller destroys it. */
descriptor ahead_take(ProtobufCBinaryData data);

#endif
