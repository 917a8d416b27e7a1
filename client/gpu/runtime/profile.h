/* A device profile is the JSON in which cuDNN describes a GPU. A newer cuDNN refuses a profile that
 * lacks a fact which it has added, so this module brings an older profile up to date. It keeps no
 * state, and any thread may call it. */
#pragma once

/* Returns the profile with 0, for unknown, as each such fact that it lacks. Text that is no JSON
 * object comes back unchanged, for cuDNN to refuse. The caller frees the result, which is NULL if
 * out of memory. */
char *profile_complete(const char *profile_json);
