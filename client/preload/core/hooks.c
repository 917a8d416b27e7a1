#include "client/preload/core/hooks.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <string.h>

#include "proto/base/paths.h"

#define ROW(hook, function, library) {#function, library, (void *)hook_##hook},

static const struct row {
    const char *name;
    const char *library; /* its soname, which is its symbols' version too */
    void *hook;
} rows[HOOK_COUNT] = {ALL_HOOKS(ROW)};

static _Atomic(void *) reals[HOOK_COUNT];

/* RTLD_NEXT would not do: Python loads its libraries out of the global scope. */
static void *find_in(const char *file, const struct row *row)
{
    void *library = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
    void *address = library ? dlvsym(library, row->name, row->library) : NULL;

    if (library && !address)
        dlclose(library);
    return address;
}

struct walk {
    const struct row *row;
    int skip;
    char path[PATH_MAX];
};

static int take_namesake(struct dl_phdr_info *object, size_t size, void *context)
{
    struct walk *walk = context;
    const char *stem = walk->row->library;

    (void)size;
    return strncmp(basename(object->dlpi_name), stem, strcspn(stem, ".")) == 0 &&
           walk->skip-- == 0 && path_format(walk->path, "%s", object->dlpi_name);
}

/* Wheels that bundle a library add a hash to its name, and leave its symbols' version. */
static void *find_renamed(const struct row *row)
{
    void *address = NULL;

    for (int skip = 0; !address; skip++) {
        struct walk walk = {row, skip, ""};
        if (!dl_iterate_phdr(take_namesake, &walk))
            break;
        address = find_in(walk.path, row);
    }
    return address;
}

void *hooks_real(enum hook hook)
{
    void *address = atomic_load_explicit(&reals[hook], memory_order_acquire);

    if (address)
        return address;
    address = find_in(rows[hook].library, &rows[hook]);
    if (!address)
        address = find_renamed(&rows[hook]);
    dlerror();
    atomic_store(&reals[hook], address);
    return address;
}

/* cuDNN asks cuBLASLt inside its plans, which were measured with cuBLASLt's own answers. */
static bool wants_real_function(const void *caller)
{
    Dl_info theirs;
    Dl_info ours;

    return dladdr(caller, &theirs) && dladdr(rows, &ours) &&
           (theirs.dli_fbase == ours.dli_fbase ||
            strncmp(basename(theirs.dli_fname), "libcudnn", strlen("libcudnn")) == 0);
}

void *hooks_substitute(void *handle, const char *name, const void *caller)
{
    for (int hook = 0; hook < HOOK_COUNT; hook++) {
        if (strcmp(rows[hook].name, name) != 0 || wants_real_function(caller))
            continue;
        void *real = hooks_real((enum hook)hook);
        if (real && real == dlsym_unhooked(handle, name))
            return rows[hook].hook;
    }
    return NULL;
}
