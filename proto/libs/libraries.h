/* This module finds a cuDNN and a cuBLASLt on disk and computes their identities, without loading
 * them. The two are always chosen together, as a library set.
 *
 * The functions block on the file system, keep no state, and fill in the caller's struct. After a
 * failure its content is undefined. */
#pragma once

#include <limits.h>

#include "proto/libs/cudnn_files.h"
#include "proto/libs/identity.h"

struct library_set {
    char cudnn_path[PATH_MAX];
    char cublaslt_path[PATH_MAX];
    char cudnn_id[IDENTITY_BYTES];
    char cublaslt_id[IDENTITY_BYTES];
};

/* These are the names that cuBLASLt may have, newest first. The last item is NULL. */
extern const char *const cublaslt_sonames[];

/* Makes the set of this libcudnn.so.9, with the parts beside it, and this libcublasLt. */
bool libraries_identify(const char *cudnn_path, const char *cublaslt_path, struct library_set *set,
                        struct error *error);

/* Finds cuDNN in `folder`: directly, under lib or lib64, or as NVIDIA's wheels lay it out. cuBLASLt
 * is taken from there or from the wheel beside it, and otherwise from the system. */
bool libraries_in_folder(const char *folder, struct library_set *set, struct error *error);

/* Makes a set for a program that has this cuBLASLt and no cuDNN. It takes the cuDNN beside it, or
 * else the one that libraries_choose() finds by default. */
bool libraries_around_cublaslt(const char *cublaslt_path, struct library_set *set,
                               struct error *error);

/* Finds the wheels of the Python environment that this program is installed in, or else of the
 * active one. Returns false if there are none. It does not run Python. */
bool libraries_of_active_environment(struct library_set *set);

/* Finds the set that the options --libs (`folder`) and --python choose. At most one may be given,
 * and the interpreter is run and waited for. With neither, it takes the active environment's
 * wheels, and then the system's libraries. */
bool libraries_choose(const char *folder, const char *python, struct library_set *set,
                      struct error *error);
