#include "client/preload/cudnn/suggestions.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "client/gpu/families/cudnn/cudnn_plan.h"
#include "client/preload/core/daemon_client.h"
#include "proto/result/short_list.h"

/* Completes a choice that was read from a config with its workspace, and with the note for TF32,
 * which cuDNN lacks. */
static void complete(const struct lookup *lookup, struct descriptors *made, descriptor config,
                     struct choice *choice)
{
    if (lookup->key.multiplies_f32 && (choice->notes & NOTE_TENSOR_CORE))
        choice->notes |= NOTE_TF32;
    choice->workspace_bytes =
        (uint64_t)descriptor_get_number(made, config, CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE);
}

bool suggestions_read_engine(const struct host_library *library, descriptor config,
                             struct choice *choice)
{
    struct descriptors made = host_library_descriptors(library, NULL);
    bool ok = plan_read_engine(&made, config, choice);

    descriptors_free(&made);
    return ok;
}

bool suggestions_read_one(const struct lookup *lookup, descriptor config, struct choice *choice)
{
    struct descriptors made = host_library_descriptors(lookup->library, NULL);
    bool ok = plan_read_config(&made, config, choice);

    complete(lookup, &made, config, choice);
    descriptors_free(&made);
    return ok && !made.failed;
}

/* Says whether no framework would take the choice after the candidates that come before it. */
static bool is_covered(const struct candidate_list *candidates, const struct choice *choice)
{
    for (size_t i = 0; i < candidates->count; i++) {
        const struct choice *earlier = &candidates->items[i].choice;
        if (!(earlier->notes & ~choice->notes & SHORT_LIST_NOTES) &&
            earlier->workspace_bytes <= MAX(choice->workspace_bytes, SMALL_WORKSPACE_BYTES))
            return true;
    }
    return choice->notes & NOTE_DOWN_CONVERT;
}

/* Judges by the engine and workspace, so that most configs' knobs need not be read. */
static bool is_worth_reading(const struct lookup *lookup, const struct candidate_list *candidates,
                             descriptor config)
{
    struct descriptors made = host_library_descriptors(lookup->library, NULL);
    struct choice rough;

    if (candidates->count == 0)
        return true;
    plan_read_engine(&made, config, &rough);
    complete(lookup, &made, config, &rough);
    descriptors_free(&made);
    return !is_covered(candidates, &rough);
}

static bool add_candidate(struct candidate_list *candidates,
                          const struct listed_candidate *candidate)
{
    struct listed_candidate *items =
        candidates->count < MAX_LISTED_CANDIDATES - 1
            ? reallocarray(candidates->items, candidates->count + 1, sizeof *items)
            : NULL;

    if (!items)
        return false;
    items[candidates->count++] = *candidate;
    candidates->items = items;
    return true;
}

void suggestions_read(const struct lookup *lookup, const struct bans *bans,
                      const descriptor *configs, int64_t count, struct candidate_list *candidates)
{
    *candidates = (struct candidate_list){0};
    for (int64_t i = 0; i < count; i++) {
        struct listed_candidate candidate = {.library_rank = (uint32_t)i + 1};
        if (!is_worth_reading(lookup, candidates, configs[i]))
            continue;
        bool is_read = suggestions_read_one(lookup, configs[i], &candidate.choice);
        if (is_read && (is_covered(candidates, &candidate.choice) ||
                        bans_find(bans, cudnn_family.name, &candidate.choice)))
            continue;
        if (!is_read || !add_candidate(candidates, &candidate)) {
            candidate_list_free(candidates);
            return;
        }
        if (short_list_ends_with(candidate.choice.notes, candidate.choice.workspace_bytes))
            return;
    }
}

/* The fallback list is read first, since it is short and usually decides the matter. */
bool suggestions_need_compiling(const struct lookup *lookup, descriptor graph, descriptor profile)
{
    static const cudnnBackendHeurMode_t modes[] = {CUDNN_HEUR_MODE_FALLBACK, CUDNN_HEUR_MODE_A};
    struct descriptors made = host_library_descriptors(lookup->library, profile);
    descriptor configs[MAX_SUGGESTIONS];
    struct choice choice = {0};

    for (size_t m = 0; m < COUNT_OF(modes) && !(choice.notes & NOTE_RUNTIME_COMPILED); m++) {
        made.failed = false;
        int64_t count = plan_suggest(&made, graph, modes[m], MAX_SUGGESTIONS, configs);
        while (count-- > 0 && !(choice.notes & NOTE_RUNTIME_COMPILED))
            plan_read_engine(&made, configs[count], &choice);
    }
    descriptors_free(&made);
    return choice.notes & NOTE_RUNTIME_COMPILED;
}

struct candidate_parts {
    struct choice_message choice;
    char algo[32];
    Pretune__Plan plan;
};

static void add_to_entry(Pretune__Entry *entry, struct candidate_parts *parts,
                         const struct listed_candidate *candidate, const char *graph)
{
    Pretune__Candidate *message =
        choice_to_message(&candidate->choice, cudnn_family.name, &parts->choice);

    snprintf(parts->algo, sizeof parts->algo, CUDNN_ENGINE_PREFIX "%" PRId64,
             candidate->choice.algo_id);
    message->algo = parts->algo;
    message->library = PRETUNE__LIBRARY__CUDNN;
    message->library_rank = candidate->library_rank;
    message->standing = (uint32_t)entry->n_candidates + 1;
    if (candidate->plan.len > 0 && candidate->plan.len <= MAX_REQUEST_BYTES / 2) {
        pretune__plan__init(&parts->plan);
        parts->plan.candidate = (uint32_t)entry->n_candidates;
        parts->plan.graph = (char *)graph;
        plan_set_data(&parts->plan, candidate->plan);
        entry->plans[entry->n_plans++] = &parts->plan;
    }
    entry->candidates[entry->n_candidates++] = message;
}

void suggestions_send(const struct lookup *lookup, const struct listed_candidate *candidates,
                      size_t count, Pretune__StockCost *stock)
{
    struct candidate_parts *parts = count > 0 ? calloc(count, sizeof *parts) : NULL;
    Pretune__Entry entry = PRETUNE__ENTRY__INIT;
    Pretune__Candidate *messages[MAX_LISTED_CANDIDATES];
    Pretune__Plan *plans[MAX_LISTED_CANDIDATES];

    if (!parts)
        return;
    entry.candidates = messages;
    entry.plans = plans;
    entry.stock = stock;
    for (size_t i = 0; i < MIN(count, MAX_LISTED_CANDIDATES); i++)
        add_to_entry(&entry, &parts[i], &candidates[i], lookup->key.exact);
    daemon_client_send_entry(lookup, &entry);
    free(parts);
}
