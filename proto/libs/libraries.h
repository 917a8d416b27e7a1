/* Finding a cuDNN and a cuBLASLt on disk, without loading them. */
#pragma once

#include <limits.h>

#include "proto/libs/identity.h"

#define CUDNN_SONAME "libcudnn.so.9"

struct library_set {
    char cudnn_path[PATH_MAX];
    char cublaslt_path[PATH_MAX];
    char cudnn_id[IDENTITY_BYTES];
    char cublaslt_id[IDENTITY_BYTES];
};

/* Both end with NULL. libcudnn.so.9 only dispatches to its parts, which are in loading order. */
extern const char *const cudnn_parts[];
extern const char *const cublaslt_sonames[];

/* From the path of libcudnn.so.9 and of libcublasLt. */
bool libraries_identify(const char *cudnn_path, const char *cublaslt_path, struct library_set *set,
                        struct error *error);

/* `folder` holds cuDNN: directly, under lib or lib64, or as NVIDIA's wheels lay it out. cuBLASLt is
 * taken from there or from the wheel beside it, and otherwise from the system. */
bool libraries_in_folder(const char *folder, struct library_set *set, struct error *error);

/* For a program that has this cuBLASLt and no cuDNN: the cuDNN beside it, or else the default. */
bool libraries_around_cublaslt(const char *cublaslt_path, struct library_set *set,
                               struct error *error);

/* The wheels on an interpreter's sys.path. Runs the interpreter. */
bool libraries_of_python(const char *python, struct library_set *set, struct error *error);

/* The wheels of the Python environment that this program is installed in, or else of the active
 * one, if there are any. Runs nothing. */
bool libraries_of_active_environment(struct library_set *set);

/* What --libs and --python choose. With neither: the active environment's, then the system's. */
bool libraries_choose(const char *folder, const char *python, struct library_set *set,
                      struct error *error);
