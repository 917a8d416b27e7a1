/* dlsym(), for programs that open cuDNN or cuBLASLt themselves.
 *
 * What glibc finds depends on who calls it, so the hook must leave by a jump and not by a call. It
 * also runs while sanitizers and allocators set themselves up. mk/product.mk therefore builds this
 * file optimized and uninstrumented, whatever the flags. */
#include <dlfcn.h>
#include <stdatomic.h>

#include "client/preload/core/hooks.h"

typedef void *lookup(void *handle, const char *name);

lookup hook_dlsym;
__asm__(".symver hook_dlsym,dlsym@GLIBC_2.2.5");
__asm__(".symver hook_dlsym,dlsym@GLIBC_2.17");
__asm__(".symver hook_dlsym,dlsym@GLIBC_2.34");

static lookup *glibc_dlsym(void)
{
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"};
    static _Atomic(lookup *) known;
    lookup *found = atomic_load(&known);

    for (size_t i = 0; !found && i < COUNT_OF(versions); i++) {
        found = (lookup *)dlvsym(RTLD_NEXT, "dlsym", versions[i]);
        atomic_store(&known, found);
    }
    return found;
}

void *dlsym_unhooked(void *handle, const char *name)
{
    return glibc_dlsym()(handle, name);
}

void *hook_dlsym(void *handle, const char *name)
{
    void *hook = handle != RTLD_NEXT && name[0] == 'c' && name[1] == 'u'
                     ? hooks_substitute(handle, name, __builtin_return_address(0))
                     : NULL;

    return hook ? hook : glibc_dlsym()(handle, name);
}
