#include "client/preload/core/hooks.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <string.h>

#include "proto/base/paths.h"

#define SYMBOL(hook, function, library) {#function, library},

static const struct symbol {
    const char *name;
    const char *library; /* its soname, which is its symbols' version too */
} symbols[HOOK_COUNT] = {ALL_HOOKS(SYMBOL)};

static _Atomic(void *) reals[HOOK_COUNT];

/* Looks in one library, if it is loaded. RTLD_NEXT would not do, since Python loads its libraries
 * outside the global scope. */
static void *find_in(const char *file, const struct symbol *symbol)
{
    void *library = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
    void *address = library ? dlvsym(library, symbol->name, symbol->library) : NULL;

    if (library && !address)
        dlclose(library);
    return address;
}

struct name_search {
    const struct symbol *symbol;
    int skip;
    char path[PATH_MAX];
};

static int take_similar_name(struct dl_phdr_info *object, size_t size, void *context)
{
    struct name_search *search = context;
    const char *stem = search->symbol->library;

    (void)size;
    return strncmp(basename(object->dlpi_name), stem, strcspn(stem, ".")) == 0 &&
           search->skip-- == 0 && path_format(search->path, "%s", object->dlpi_name);
}

/* Looks in each loaded library whose name starts alike. Wheels that bundle a library add a hash to
 * its name, and leave its symbols' version as it is. */
static void *find_renamed(const struct symbol *symbol)
{
    void *address = NULL;

    for (int skip = 0; !address; skip++) {
        struct name_search search = {symbol, skip, ""};
        if (!dl_iterate_phdr(take_similar_name, &search))
            break;
        address = find_in(search.path, symbol);
    }
    return address;
}

void *hooks_real(enum hook hook)
{
    void *address = atomic_load_explicit(&reals[hook], memory_order_acquire);

    if (address)
        return address;
    address = find_in(symbols[hook].library, &symbols[hook]);
    if (!address)
        address = find_renamed(&symbols[hook]);
    dlerror();
    atomic_store(&reals[hook], address);
    return address;
}
