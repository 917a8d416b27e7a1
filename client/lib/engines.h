/* This module shows the daemon's list of a problem's engines as the structs of pretune.h, and
 * checks knobs against it. A list owns its response and never changes, so any thread may read it.
 */
#pragma once

#include "client/include/pretune.h"
#include "proto/pretune.pb-c.h"

/* Returns the message behind a list, which owns it. */
const Pretune__Engines *engines_message(const pretune_engines *engines);
