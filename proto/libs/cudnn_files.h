/* libcudnn.so.9 only dispatches to other libraries, its parts, which lie beside it. Versions differ
 * in which parts they have. This module lists the files of one build, for its identity and for
 * loading it. It blocks on the file system, keeps no state, and any thread may call it. */
#pragma once

#include "proto/base/error.h"

#define CUDNN_SONAME "libcudnn.so.9"

/* These are the parts that every build has, in the order in which they are loaded. The last item is
 * NULL. */
extern const char *const cudnn_basic_parts[];

/* Returns the paths of this libcudnn.so.9, of the basic parts, which may not exist, and of every
 * other part beside it in the order of their names. The last item is NULL. The list is one
 * allocation, which the caller frees. Returns NULL on failure.
 *
 * libcudnn_adv is left out. It has only functions that pretune never calls, and stored identities
 * were computed without it. */
const char **cudnn_files_list(const char *cudnn_path, struct error *error);
