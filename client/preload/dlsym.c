/* This is the hook of dlsym(), which hands the other hooks to programs that open the libraries
 * themselves. It runs on any thread.
 *
 * What glibc finds depends on who calls it, so the hook must leave by a jump and not by a call. It
 * also runs while sanitizers and allocators set themselves up. mk/product.mk therefore builds this
 * file optimized and uninstrumented, whatever the flags. */
#include <dlfcn.h>
#include <stdatomic.h>

#include "client/preload/hook_table.h"
#include "proto/base/error.h"

dlsym_function hook_dlsym;
__asm__(".symver hook_dlsym,dlsym@GLIBC_2.2.5");
__asm__(".symver hook_dlsym,dlsym@GLIBC_2.17");
__asm__(".symver hook_dlsym,dlsym@GLIBC_2.34");

static dlsym_function *glibc_dlsym(void)
{
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"};
    static _Atomic(dlsym_function *) known;
    dlsym_function *found = atomic_load(&known);

    for (size_t i = 0; !found && i < COUNT_OF(versions); i++) {
        found = (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", versions[i]);
        atomic_store(&known, found);
    }
    return found;
}

void *hook_dlsym(void *handle, const char *name)
{
    void *hook =
        handle != RTLD_NEXT && name[0] == 'c' && name[1] == 'u'
            ? hook_table_substitute(glibc_dlsym(), handle, name, __builtin_return_address(0))
            : NULL;

    return hook ? hook : glibc_dlsym()(handle, name);
}
