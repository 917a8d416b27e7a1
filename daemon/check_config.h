/* pretuned --check-config. */
#pragma once

#include "proto/base/error.h"

/* After apply_settings_at_start(): checks what only starting would find, and prints the settings.
 * It writes no file and takes no lock, so it may run beside the daemon. */
bool check_config(struct error *error);
