/* This module builds file paths, makes folders, and knows where the daemon's socket is by default.
 * It allocates nothing and keeps no state.
 *
 * Every `char *path` is an output with room for PATH_MAX bytes, and a function returns false if its
 * result does not fit. */
#pragma once

#include <limits.h>
#include <sys/types.h>
#include <sys/un.h>

#include "proto/base/error.h"

#define SYSTEM_SOCKET "/run/pretune/pretune.sock"
#define SYSTEM_CONFIG "/etc/pretune/pretune.conf"
#define SERVICE_ACCOUNT "pretune"

bool path_format(char *path, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Puts the working directory before a relative path. The file need not exist. */
bool path_absolute(char *path, const char *given);

/* Writes the path of `name` in the folder that holds `file`. */
bool path_beside(char *path, const char *file, const char *name);

/* Writes the path of `name` in the folder that holds the running executable. */
bool path_beside_program(char *path, const char *name);

/* Makes the folders that `path` is in, where they are missing. */
bool path_make_parents(const char *path, mode_t mode, struct error *error);

/* Makes the folders that `path` is in for this user alone, and fails if the innermost belongs to
 * someone else. A default folder may be in /tmp, where anyone could have made it first. */
bool path_make_own_folder(const char *path, struct error *error);

/* Makes a new folder, whose name starts with `prefix`, in TMPDIR or else in /tmp or /dev/shm. Its
 * path is short enough for a socket in it, and is empty after a failure. */
bool path_make_temporary_folder(char *path, const char *prefix, struct error *error);

/* Returns the name of the network file system that the folder is on. Those lack the shared memory
 * that SQLite's write-ahead log needs. Returns NULL for any other file system, and if the folder
 * does not exist. */
const char *path_network_of(const char *folder);

/* Returns the variable's value, or NULL if it is unset or empty. */
const char *path_from_environment(const char *variable);

/* Writes the default socket of this user's own daemon. Each job of a batch scheduler has
 * another. */
bool path_of_user_socket(char *path);

/* Writes the path of a file that this user keeps on this node: under XDG_STATE_HOME, or else in the
 * home if that is local and writable, or else at path_of_local_state(). */
bool path_of_user_state(char *path, const char *name);

/* Writes the path of that file for a user whose home is of no use. */
bool path_of_local_state(char *path, const char *name);

/* Fails if the path is empty or too long for a Unix socket. */
bool path_to_socket_address(const char *path, struct sockaddr_un *address, struct error *error);

/* Copies the name at index `ordinal` out of `visible`, a CUDA_VISIBLE_DEVICES list. If `visible` is
 * NULL, the name is the ordinal itself. Returns false if the list has no such GPU. */
bool device_name_at(const char *visible, unsigned ordinal, char *name, size_t size);
