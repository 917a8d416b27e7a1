/* For LD_AUDIT. It hides each library whose name holds what PRETUNE_TEST_HIDDEN says. */
#include <link.h>
#include <stdlib.h>
#include <string.h>

unsigned la_version(unsigned version)
{
    return version;
}

/* NOLINTNEXTLINE(readability-non-const-parameter,readability-inconsistent-declaration-parameter-name)
 */
char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag)
{
    const char *hidden = getenv("PRETUNE_TEST_HIDDEN");

    (void)cookie;
    (void)flag;
    return hidden && strstr(name, hidden) ? NULL : (char *)name;
}
