#include "daemon/policy/requirements.h"

#include "proto/base/memory.h"

bool requirements_are_one_off(const struct requirements *requirements)
{
    return requirements->lists_engines || requirements->first_only || requirements->chosen;
}

struct requirements requirements_copy(const struct requirements *requirements)
{
    struct requirements copy = *requirements;

    copy.graph = requirements->graph ? must_strdup(requirements->graph) : NULL;
    return copy;
}

void requirements_free(struct requirements *requirements)
{
    free((char *)requirements->graph);
    requirements->graph = NULL;
}

bool requirements_include(const struct requirements *a, const struct requirements *b)
{
    const Pretune__Constraints *x = &a->constraints;
    const Pretune__Constraints *y = &b->constraints;

    return a->effort >= b->effort && a->generation >= b->generation && a->clean >= b->clean &&
           a->skips_rewrites <= b->skips_rewrites &&
           x->workspace_limit_bytes == y->workspace_limit_bytes &&
           x->excluded_notes == y->excluded_notes && x->libraries == y->libraries &&
           x->allow_down_convert == y->allow_down_convert &&
           (!b->graph || (a->graph && strcmp(a->graph, b->graph) == 0));
}
