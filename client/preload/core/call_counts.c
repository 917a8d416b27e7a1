#include "client/preload/core/call_counts.h"

#include <stdlib.h>

#define GROWTH 4

struct usage {
    struct question question;
    _Atomic uint64_t calls;
};

static struct usage *make(const struct question *question, uint64_t calls)
{
    struct usage *usage = malloc(sizeof *usage);

    if (!usage)
        return NULL;
    usage->question = *question;
    usage->calls = calls;
    if (key_copy(&question->key, &usage->question.key))
        return usage;
    free(usage);
    return NULL;
}

struct usage *usage_new(const struct question *question, const struct decision *decision)
{
    return decision->feeds_daemon && !question->takes_library_choice && !question->key.is_opaque
               ? make(question, 0)
               : NULL;
}

void usage_free(struct usage *usage)
{
    if (usage)
        key_free(&usage->question.key);
    free(usage);
}

/* The question itself has counted as the first call. */
struct usage *usage_count(struct usage *usage)
{
    uint64_t calls = usage ? ++usage->calls : 0;
    uint64_t step = GROWTH;

    while (step < calls)
        step *= GROWTH;
    return calls == step ? make(&usage->question, calls - calls / GROWTH) : NULL;
}

void usage_tell(struct usage *copy)
{
    if (copy)
        ask_to_count_calls(&copy->question, copy->calls);
    usage_free(copy);
}

void usage_count_call(struct usage *usage)
{
    usage_tell(usage_count(usage));
}
