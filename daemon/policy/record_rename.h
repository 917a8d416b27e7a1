/* A problem that was stored with the type `graph` may have a named type by now, as attention has.
 * This module gives such a record its present key. Its plans stay valid, since a named problem's
 * exact text stands for the same cuDNN graph. It keeps no state, and any thread may call it. */
#pragma once

#include "proto/problem/key.h"

/* Reads the present key of a text that was stored for the type `graph`. Returns false, and leaves
 * nothing to free, if the text has not been renamed. */
bool record_rename_read_key(const char *text, struct problem_key *key);

/* Renames the entry's type, its problem and its plans' graphs. The entry must own them. Returns
 * false, and changes nothing, if its problem has not been renamed. */
bool record_rename_entry(Pretune__Entry *entry);
