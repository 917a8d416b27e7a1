/* The daemon's files: their default places, and the locks beside them. */
#pragma once

#include "proto/base/error.h"

/* Each returns a static string and makes nothing. The config is NULL for a user without a home. */
const char *daemon_files_default_socket(void);
const char *daemon_files_default_db(bool on_demand);
const char *
daemon_files_local_db(void); /* one that is on no network, whatever the environment says */
const char *daemon_files_default_config(bool on_demand);
const char *daemon_files_default_worker(void);

/* Whether a default config is to be passed over. */
bool daemon_files_lacks_config(const char *path);

/* After those: if the path is a user's default, makes its folder and checks whose it is. */
bool daemon_files_make_default_folder(const char *path, struct error *error);

/* Logs a warning if the database is, or would be, on a network file system. */
void daemon_files_warn_of_network(const char *db_path);

/* Both make the file's folder, and lock FILE.lock until the process ends. A socket has one daemon.
 * A database is shared, but not with a daemon that locks it for itself alone: an earlier version
 * does that, and so does one that cannot write the lock. */
bool daemon_files_claim_socket(const char *path, struct error *error);
bool daemon_files_claim_db(const char *path, struct error *error);

/* The path of the file itself, which need not exist, and not of a symbolic link to it. It is
 * kept(). */
const char *daemon_files_resolve(const char *path);

/* Whether a daemon has opened the database at this resolved path before, as the second notes. */
bool daemon_files_knows_db(const char *path);
void daemon_files_mark_db(const char *path);
