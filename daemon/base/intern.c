#include "daemon/base/intern.h"

#include <search.h>

#include "proto/base/memory.h"

static void *tree;

static int compare(const void *a, const void *b)
{
    return strcmp(a, b);
}

const char *intern_take(char *text)
{
    const char *found = *(const char **)must(tsearch(must(text), &tree, compare));

    if (found != text)
        free(text);
    return found;
}

const char *intern(const char *text)
{
    return intern_take(strdup(text));
}
