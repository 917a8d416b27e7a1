#include "client/cli/base/entry_filter.h"

#include <fnmatch.h>
#include <strings.h>

#include "client/cli/base/cli.h"
#include "client/cli/base/output.h"
#include "client/cli/base/time_text.h"
#include "proto/base/memory.h"
#include "proto/result/filter.h"
#include "proto/wire/message.h"

#define SPACES " \t\r\n"

bool entry_filter_each_of_type(const struct options *options,
                               bool (*visit)(void *context, Pretune__ListedEntry *listed),
                               void *context, struct error *error)
{
    Pretune__ListRequest body = PRETUNE__LIST_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;

    body.type = (char *)options->type;
    request.body_case = PRETUNE__REQUEST__BODY_LIST;
    request.list = &body;
    for (bool goes_on = true; goes_on;) {
        Pretune__Response *response =
            cli_call(options, &request, PRETUNE__RESPONSE__BODY_LISTING, error);
        if (!response)
            return false;
        goes_on = response->listing->n_entries > 0;
        for (size_t i = 0; goes_on && i < response->listing->n_entries; i++) {
            Pretune__ListedEntry *listed = response->listing->entries[i];
            body.after_id = listed->id;
            if (listed->entry && listed->entry->environment)
                goes_on = visit(context, listed);
        }
        message_free(response);
    }
    return true;
}

struct entry_filter {
    const struct options *options;
    const Pretune__Filter *filter;
    size_t remaining; /* how many more entries to visit */
    int64_t since_unix_ms;
    void (*visit)(void *context, Pretune__ListedEntry *listed);
    void *context;
};

/* Returns 1 if the entry is of that kind, 0 if it is not, and -1 if there is no such kind. */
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
        {"pinned", output_winner(entry)->pinned},
        {"refused", !*output_winner(entry)->algo},
        {"unused", listed->hits == 0},
    };

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcasecmp(kinds[i].name, kind) == 0)
            return kinds[i].holds;
    return -1;
}

/* Says whether each word of `match`, a shell pattern, occurs in the problem or in the winner's
 * algo. A word with = must match a whole word, so that k=64 does not find k=640. */
static bool has_words(const Pretune__Entry *entry, const char *match)
{
    char *text = must_format(" %s %s ", entry->problem, output_winner(entry)->algo);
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

static bool visit_if_matching(void *context, Pretune__ListedEntry *listed)
{
    struct entry_filter *state = context;
    const struct options *options = state->options;
    const Pretune__Entry *entry = listed->entry;

    if (filter_allows_environment(state->filter, entry->environment) &&
        filter_allows_problem(state->filter, entry->type, entry->problem) &&
        listed->created_unix_ms >= state->since_unix_ms &&
        (!options->only || is_of_kind(listed, options->only) > 0) &&
        (!options->match || has_words(entry, options->match))) {
        state->visit(state->context, listed);
        state->remaining--;
    }
    return state->remaining > 0;
}

bool entry_filter_each(const struct options *options, const Pretune__Filter *filter, size_t limit,
                       void (*visit)(void *context, Pretune__ListedEntry *listed), void *context,
                       struct error *error)
{
    struct entry_filter state = {options, filter, limit ? limit : SIZE_MAX, 0, visit, context};
    Pretune__Entry entry = PRETUNE__ENTRY__INIT;

    if (options->only && is_of_kind(&(Pretune__ListedEntry){.entry = &entry}, options->only) < 0)
        return fail(error, STATUS_INVALID,
                    "--only cannot be \"%.60s\"; it takes " ENTRY_FILTER_KINDS, options->only);
    if (options->made_since)
        time_text_read(options->made_since, &state.since_unix_ms);
    return entry_filter_each_of_type(options, visit_if_matching, &state, error);
}
