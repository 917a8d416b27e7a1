/* Putting the settings, and the files that they name, into effect: all of them or none. */
#pragma once

#include "proto/base/error.h"

bool apply_settings_at_start(struct error *error);

/* For SIGHUP. What needs a restart is logged and left. */
bool apply_settings_again(struct error *error);
