#include "client/preload/hook_table.h"

#include <dlfcn.h>
#include <string.h>

#include "client/preload/core/hooks.h"

#define ROW(hook, function, library) {#function, (void *)hook_##hook},

static const struct {
    const char *name;
    void *address;
} table[HOOK_COUNT] = {ALL_HOOKS(ROW)};

/* Says whether the caller is the preload itself, libpretune-gpu or cuDNN. libpretune-gpu runs the
 * very candidate that it is given. cuDNN asks cuBLASLt inside its plans, which were measured with
 * cuBLASLt's own answers. */
static bool needs_real_function(const void *caller)
{
    Dl_info theirs;
    Dl_info ours;

    return dladdr(caller, &theirs) && dladdr(table, &ours) &&
           (theirs.dli_fbase == ours.dli_fbase ||
            strncmp(basename(theirs.dli_fname), "libcudnn", strlen("libcudnn")) == 0 ||
            strncmp(basename(theirs.dli_fname), "libpretune-gpu", strlen("libpretune-gpu")) == 0);
}

void *hook_table_substitute(dlsym_function *glibc_dlsym, void *handle, const char *name,
                            const void *caller)
{
    for (int hook = 0; hook < HOOK_COUNT; hook++) {
        if (strcmp(table[hook].name, name) != 0 || needs_real_function(caller))
            continue;
        void *real = hooks_real((enum hook)hook);
        if (real && real == glibc_dlsym(handle, name))
            return table[hook].address;
    }
    return NULL;
}
