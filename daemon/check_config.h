/* This module implements `pretuned --check-config`. It writes no file and takes no lock, so it may
 * run while a daemon is using the same settings. */
#pragma once

#include "proto/base/error.h"

/* Call it after apply_settings_at_start(). It checks the socket's path and the bundles, which
 * otherwise only a start would do, and prints each setting with its origin. */
bool check_config(struct error *error);
