/* This is the table of the hooks' addresses, from which dlsym.c answers a program that looks up a
 * hooked function by name. It lies above cudnn/ and cublas/, which define the hooks. The table is
 * constant, so any thread may call this. */
#pragma once

typedef void *dlsym_function(void *handle, const char *name);

/* Returns the hook to give the code at `caller` in place of dlsym(handle, name), or NULL if that
 * code is to get what glibc finds. A hook is returned only if glibc finds the very function that
 * the hook passes calls on to. */
void *hook_table_substitute(dlsym_function *glibc_dlsym, void *handle, const char *name,
                            const void *caller);
