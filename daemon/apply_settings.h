/* This module puts the settings into effect, together with the files that they name: the libraries,
 * the errata and the device profile. It reads the new settings, libraries and errata completely
 * before it swaps them for the old ones, so a reload that fails changes nothing. It runs on the
 * loop. */
#pragma once

#include "proto/base/error.h"

/* Call it once, after invocation_read_variables(). */
bool apply_settings_at_start(struct error *error);

/* Reloads the settings for SIGHUP, and tells the running modules. A setting that needs a restart
 * keeps its value, and a change of it is logged as a warning. */
bool apply_settings_again(struct error *error);
