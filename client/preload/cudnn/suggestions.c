#include "client/preload/cudnn/suggestions.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "client/gpu/families/cudnn/cudnn_plan.h"
#include "proto/result/short_list.h"

static uint32_t notes_for(const struct question *question, uint32_t cudnns)
{
    return cudnns | (question->key.multiplies_f32 && (cudnns & NOTE_TENSOR_CORE) ? NOTE_TF32 : 0);
}

bool suggestions_read_one(const struct question *question, descriptor config, struct choice *choice)
{
    struct error ignored;
    struct descriptors made = {&question->library->vendor, .error = &ignored};
    bool ok = plan_read_config(&made, config, choice);

    choice->notes = notes_for(question, choice->notes);
    choice->workspace_bytes =
        (uint64_t)descriptor_get_number(&made, config, CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE);
    descriptors_free(&made);
    return ok && !made.failed;
}

static bool is_covered(const struct picks *picks, const struct choice *choice)
{
    for (size_t i = 0; i < picks->count; i++) {
        const struct choice *earlier = &picks->items[i].choice;
        if (!(earlier->notes & ~choice->notes & SHORT_LIST_NOTES) &&
            earlier->workspace_bytes <= MAX(choice->workspace_bytes, SMALL_WORKSPACE_BYTES))
            return true;
    }
    return choice->notes & NOTE_DOWN_CONVERT;
}

/* It spares most configs the reading of their knobs. */
static bool is_worth_reading(const struct question *question, const struct picks *picks,
                             descriptor config)
{
    struct error ignored;
    struct descriptors made = {&question->library->vendor, .error = &ignored};
    struct choice rough;

    if (picks->count == 0)
        return true;
    plan_read_engine(&made, config, &rough);
    rough.notes = notes_for(question, rough.notes);
    rough.workspace_bytes =
        (uint64_t)descriptor_get_number(&made, config, CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE);
    descriptors_free(&made);
    return !is_covered(picks, &rough);
}

static bool add_pick(struct picks *picks, const struct pick *pick)
{
    struct pick *items = picks->count < MAX_PICKS - 1
                             ? reallocarray(picks->items, picks->count + 1, sizeof *items)
                             : NULL;

    if (!items)
        return false;
    items[picks->count++] = *pick;
    picks->items = items;
    return true;
}

void suggestions_read(const struct question *question, const struct bans *bans,
                      const descriptor *configs, int64_t count, struct picks *picks)
{
    *picks = (struct picks){0};
    for (int64_t i = 0; i < count; i++) {
        struct pick pick = {.library_rank = (uint32_t)i + 1};
        if (!is_worth_reading(question, picks, configs[i]))
            continue;
        bool is_read = suggestions_read_one(question, configs[i], &pick.choice);
        if (is_read &&
            (is_covered(picks, &pick.choice) || bans_find(bans, cudnn_family.name, &pick.choice)))
            continue;
        if (!is_read || !add_pick(picks, &pick)) {
            picks_free(picks);
            return;
        }
        if (short_list_ends_with(pick.choice.notes, pick.choice.workspace_bytes))
            return;
    }
}

/* The fallback list is short, and mostly settles it. */
bool suggestions_need_compiling(const struct question *question, descriptor graph,
                                descriptor profile)
{
    static const cudnnBackendHeurMode_t modes[] = {CUDNN_HEUR_MODE_FALLBACK, CUDNN_HEUR_MODE_A};
    struct error ignored;
    struct descriptors made = {&question->library->vendor, .profile = profile, .error = &ignored};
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

struct kept_pick {
    struct choice_message parts;
    char algo[32];
    Pretune__Plan plan;
};

static void add_to_entry(Pretune__Entry *entry, struct kept_pick *kept, const struct pick *pick,
                         const char *graph)
{
    Pretune__Candidate *candidate =
        choice_to_message(&pick->choice, cudnn_family.name, &kept->parts);

    snprintf(kept->algo, sizeof kept->algo, CUDNN_ENGINE_PREFIX "%" PRId64, pick->choice.algo_id);
    candidate->algo = kept->algo;
    candidate->library = PRETUNE__LIBRARY__CUDNN;
    candidate->library_rank = pick->library_rank;
    candidate->standing = (uint32_t)entry->n_candidates + 1;
    if (pick->plan.len > 0 && pick->plan.len <= MAX_REQUEST_BYTES / 2) {
        pretune__plan__init(&kept->plan);
        kept->plan.candidate = (uint32_t)entry->n_candidates;
        kept->plan.graph = (char *)graph;
        plan_set_data(&kept->plan, pick->plan);
        entry->plans[entry->n_plans++] = &kept->plan;
    }
    entry->candidates[entry->n_candidates++] = candidate;
}

void suggestions_keep(const struct question *question, const struct pick *picks, size_t count,
                      Pretune__StockCost *stock)
{
    struct kept_pick *kept = count > 0 ? calloc(count, sizeof *kept) : NULL;
    Pretune__Entry entry = PRETUNE__ENTRY__INIT;
    Pretune__Candidate *candidates[MAX_PICKS];
    Pretune__Plan *plans[MAX_PICKS];

    if (!kept)
        return;
    entry.candidates = candidates;
    entry.plans = plans;
    entry.stock = stock;
    for (size_t i = 0; i < MIN(count, MAX_PICKS); i++)
        add_to_entry(&entry, &kept[i], &picks[i], question->key.exact);
    ask_to_keep(question, &entry);
    free(kept);
}
