/* The daemon's files: their default places, and the locks that keep a second daemon off. */
#ifndef DAEMON_PLACES_H
#define DAEMON_PLACES_H

#include "proto/error.h"

/* Both return a static string, or NULL. */
const char *places_default_socket(struct error *error);
const char *places_default_db(bool on_demand, struct error *error);

/* Logs a warning if the database is, or would be, on a network file system. */
void places_warn_of_network(const char *db_path);

/* Makes the file's folder, and locks FILE.lock until the process ends. One that another daemon
 * holds is STATUS_SHORTAGE. */
bool places_claim(const char *path, const char *what, struct error *error);

/* After such a failure: claims the first free of PATH.2, PATH.3 and so on. Static, or NULL. */
const char *places_claim_spare_db(const char *path, struct error *error);

#endif
