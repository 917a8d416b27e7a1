/* The daemon's files: their default places, and the locks that keep a second daemon off. */
#ifndef DAEMON_PLACES_H
#define DAEMON_PLACES_H

#include "proto/error.h"

/* Both return a static string, or NULL. */
const char *places_default_socket(struct error *error);
const char *places_default_db(struct error *error);

/* Makes the file's folder, and locks FILE.lock until the process ends. */
bool places_claim(const char *path, const char *what, struct error *error);

#endif
