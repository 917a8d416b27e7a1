/* Where sockets and programs are. Every `path` here has room for PATH_MAX bytes, and a function
 * returns false if its result does not fit. */
#pragma once

#include <limits.h>
#include <sys/types.h>
#include <sys/un.h>

#include "proto/base/error.h"

#define SYSTEM_SOCKET "/run/pretune/pretune.sock"
#define SERVICE_ACCOUNT "pretune"

bool path_format(char *path, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The file need not exist. */
bool path_absolute(char *path, const char *given);

/* `name` in the folder of `file`, or of the running executable. */
bool path_beside(char *path, const char *file, const char *name);
bool path_beside_program(char *path, const char *name);

/* Both make the folders that `path` is in. A default one may be in /tmp, where anyone could have
 * made it first, so the second also checks that it is this user's. */
bool path_make_parents(const char *path, mode_t mode, struct error *error);
bool path_make_own_folder(const char *path, struct error *error);

/* The kind of network file system that the folder is on, which lacks the shared memory that
 * SQLite's write-ahead log needs. NULL for any other kind, and if the folder is not there. */
const char *path_network_of(const char *folder);

/* NULL if the variable is unset or empty. */
const char *path_from_environment(const char *variable);

bool path_of_user_socket(char *path);
bool path_to_socket_address(const char *path, struct sockaddr_un *address, struct error *error);

/* Copies the `ordinal`th name out of a CUDA_VISIBLE_DEVICES list, or the ordinal itself if
 * `visible` is NULL. False if the list is shorter. */
bool device_name_at(const char *visible, unsigned ordinal, char *name, size_t size);
