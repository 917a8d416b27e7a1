#include "client/preload/core/call_counts.h"

#include <stdlib.h>

#define GROWTH 4

struct call_counts {
    struct question question;
    _Atomic uint64_t calls;
};

static struct call_counts *make(const struct question *question, uint64_t calls)
{
    struct call_counts *usage = malloc(sizeof *usage);

    if (!usage)
        return NULL;
    usage->question = *question;
    usage->calls = calls;
    if (key_copy(&question->key, &usage->question.key))
        return usage;
    free(usage);
    return NULL;
}

struct call_counts *call_counts_new(const struct question *question,
                                    const struct decision *decision)
{
    return decision->feeds_daemon && !question->takes_library_choice && !question->key.is_opaque
               ? make(question, 0)
               : NULL;
}

void call_counts_free(struct call_counts *usage)
{
    if (usage)
        key_free(&usage->question.key);
    free(usage);
}

/* The question itself has counted as the first call. */
struct call_counts *call_counts_count(struct call_counts *usage)
{
    uint64_t calls = usage ? ++usage->calls : 0;
    uint64_t step = GROWTH;

    while (step < calls)
        step *= GROWTH;
    return calls == step ? make(&usage->question, calls - calls / GROWTH) : NULL;
}

void call_counts_tell(struct call_counts *copy)
{
    if (copy)
        ask_to_count_calls(&copy->question, copy->calls);
    call_counts_free(copy);
}

void call_counts_count_call(struct call_counts *usage)
{
    call_counts_tell(call_counts_count(usage));
}
