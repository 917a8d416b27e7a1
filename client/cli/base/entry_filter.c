#include "client/cli/base/entry_filter.h"

#include <fnmatch.h>
#include <strings.h>

#include "client/cli/base/time_text.h"
#include "client/cli/base/top_entries.h"
#include "proto/base/memory.h"
#include "proto/result/filter.h"

#define SPACES " \t\r\n"

struct sieve {
    const struct options *options;
    const Pretune__Filter *filter;
    size_t wanted; /* that many more */
    int64_t since_unix_ms;
    void (*visit)(void *context, Pretune__ListedEntry *listed);
    void *context;
};

/* -1 if there is no such kind. */
static int is_of_kind(const Pretune__ListedEntry *listed, const char *kind)
{
    const Pretune__Entry *entry = listed->entry;
    const struct {
        const char *name;
        bool holds;
    } kinds[] = {
        {"measured", entry->measured},
        {"unmeasured", !entry->measured},
        {"exhaustive", entry->exhaustive},
        {"noisy", entry->noisy},
        {"pinned", ranking_winner(entry)->pinned},
        {"refused", !*ranking_winner(entry)->algo},
        {"unused", listed->hits == 0},
    };

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcasecmp(kinds[i].name, kind) == 0)
            return kinds[i].holds;
    return -1;
}

/* So that k=64 does not find k=640, a word with = must be a whole one. */
static bool has_words(const Pretune__Entry *entry, const char *match)
{
    char *text = must_format(" %s %s ", entry->problem, ranking_winner(entry)->algo);
    bool has = true;

    for (size_t length; has && (length = strcspn(match += strspn(match, SPACES), SPACES)) > 0;
         match += length) {
        const char *edge = memchr(match, '=', length) ? " " : "";
        char *pattern = must_format("*%s%.*s%s*", edge, (int)length, match, edge);
        has = fnmatch(pattern, text, FNM_CASEFOLD) == 0;
        free(pattern);
    }
    free(text);
    return has;
}

static bool sift(void *context, Pretune__ListedEntry *listed)
{
    struct sieve *sieve = context;
    const struct options *options = sieve->options;
    const Pretune__Entry *entry = listed->entry;

    if (filter_allows_environment(sieve->filter, entry->environment) &&
        filter_allows_problem(sieve->filter, entry->type, entry->problem) &&
        listed->created_unix_ms >= sieve->since_unix_ms &&
        (!options->only || is_of_kind(listed, options->only) > 0) &&
        (!options->match || has_words(entry, options->match))) {
        sieve->visit(sieve->context, listed);
        sieve->wanted--;
    }
    return sieve->wanted > 0;
}

bool sieve_first(const struct options *options, const Pretune__Filter *filter, size_t limit,
                 void (*visit)(void *context, Pretune__ListedEntry *listed), void *context,
                 struct error *error)
{
    struct sieve sieve = {options, filter, limit ? limit : SIZE_MAX, 0, visit, context};
    Pretune__Entry entry = PRETUNE__ENTRY__INIT;

    if (options->only && is_of_kind(&(Pretune__ListedEntry){.entry = &entry}, options->only) < 0)
        return fail(error, STATUS_INVALID, "--only cannot be \"%.60s\"; it takes " SIEVE_KINDS,
                    options->only);
    if (options->made_since)
        moment_read(options->made_since, &sieve.since_unix_ms);
    return list_each(options, sift, &sieve, error);
}

bool sieve_each(const struct options *options, const Pretune__Filter *filter,
                void (*visit)(void *context, Pretune__ListedEntry *listed), void *context,
                struct error *error)
{
    return sieve_first(options, filter, 0, visit, context, error);
}
