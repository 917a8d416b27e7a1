/* The daemon's files: their default places, and the locks that keep a second daemon off. */
#ifndef DAEMON_PLACES_H
#define DAEMON_PLACES_H

#include "proto/error.h"

/* Each returns a static string and makes nothing. The config is NULL for a user without a home. */
const char *places_default_socket(void);
const char *places_default_db(bool on_demand);
const char *places_default_config(bool on_demand);
const char *places_default_worker(void);

/* Whether a default config is to be passed over. */
bool places_lacks_config(const char *path);

/* After those: if the path is a user's default, makes its folder and checks whose it is. */
bool places_make_default_folder(const char *path, struct error *error);

/* Logs a warning if the database is, or would be, on a network file system. */
void places_warn_of_network(const char *db_path);

/* Both make the file's folder, and lock FILE.lock until the process ends. One that another daemon
 * holds is STATUS_SHORTAGE. */
bool places_claim_socket(const char *path, struct error *error);
bool places_claim_db(const char *path, struct error *error);

/* The path with no symbolic link in it, if the file is there. It is kept(). */
const char *places_resolve(const char *path);

/* Whether a daemon has opened the database at this resolved path before, as the second notes. */
bool places_knows_db(const char *path);
void places_mark_db(const char *path);

/* After such a failure: claims the first free of PATH.2, PATH.3 and so on. Static, or NULL. */
const char *places_claim_spare_db(const char *path, struct error *error);

#endif
