#include "daemon/serve/requests/query/hit_or_miss.h"

#include "daemon/policy/hit_check.h"
#include "daemon/policy/stored_plans.h"
#include "daemon/settings/settings.h"

static bool can_tune(const struct query_item *item)
{
    struct error ignored;

    return target_can_tune(&item->query->target, &ignored);
}

bool hit_or_miss_require_plans(struct query_item *item)
{
    if (item->requirements.graph || item->query->asked->mode == PRETUNE__MODE__LOOKUP ||
        !(item->key.type->class & (CLASS_GRAPH | CLASS_CAPTURED)) ||
        !stored_plans_are_left_out(item->slot->entry, &item->requirements.constraints) ||
        !can_tune(item))
        return false;
    item->requirements.graph = item->key.exact;
    return true;
}

/* An outdated entry is served as it is, unless a client that would tune asks for more, or the entry
 * has nothing for it. */
static void require_extension(struct query_item *item)
{
    const Pretune__Query *asked = item->query->asked;
    const Pretune__Entry *entry = item->slot->entry;

    item->requirements.clean |= entry && entry->outdated && asked->mode != PRETUNE__MODE__LOOKUP &&
                                (asked->extends_outdated ||
                                 !hit_check_served_place(entry, &item->requirements.constraints)) &&
                                can_tune(item);
}

/* Says whether the entry is cuDNN's own order for attention, from a search that had no more to try.
 * That is what the entries have that were stored with the type `graph`. */
static bool is_unmeasured_attention(const struct query_item *item)
{
    const Pretune__Entry *entry = item->slot->entry;
    struct requirements least = item->requirements;

    least.effort = EFFORT_HEURISTIC;
    return item->key.is_attention && item->requirements.effort == EFFORT_QUICK &&
           hit_check_holds(entry, &least);
}

/* Says whether the entry's ranking can be served. A program that will not wait is better served by
 * an unfinished ranking than by none. A stale one will also do for a lookup, and where nothing can
 * be tuned, and so will unmeasured attention. */
static bool is_ranked(const struct query_item *item, bool tunable)
{
    const Pretune__Query *asked = item->query->asked;
    const Pretune__Entry *entry = item->slot->entry;
    bool lookup = asked->mode == PRETUNE__MODE__LOOKUP;
    bool makes_do =
        (lookup && asked->keep_missed) || (entry && entry->stale && (lookup || !tunable));

    if (asked->program && hit_check_is_provisional(entry, &item->requirements))
        return false;
    return hit_check_holds(entry, &item->requirements) ||
           ((lookup || !tunable) && is_unmeasured_attention(item)) ||
           (makes_do && hit_check_has_answer(entry, &item->requirements));
}

/* Says whether a program's lookup accepts an entry that is only the library's own order. */
static bool takes_provisional(const struct query_item *item)
{
    const Pretune__Query *asked = item->query->asked;
    const Pretune__Entry *entry = item->slot->entry;

    return asked->program && asked->mode == PRETUNE__MODE__LOOKUP &&
           hit_check_is_provisional(entry, &item->requirements) &&
           hit_check_served_place(entry, &item->requirements.constraints) &&
           (!asked->program->searches || (entry->stock && entry->stock->search_ms > 0));
}

bool hit_or_miss_needs_tier(const struct query_item *item)
{
    if (!settings.tier.address || item->query->use->calls > 0 ||
        hit_check_is_complete(item->slot->entry, &item->requirements))
        return false;
    bool tunable = can_tune(item);
    return !is_ranked(item, tunable) || (settings.tier.shares_plans && tunable &&
                                         item->query->asked->mode == PRETUNE__MODE__WAIT);
}

enum decision hit_or_miss_decide(struct query_item *item, struct error *error)
{
    hit_or_miss_require_plans(item);
    require_extension(item);

    const Pretune__Query *asked = item->query->asked;
    bool lookup = asked->mode == PRETUNE__MODE__LOOKUP;
    bool complete = hit_check_is_complete(item->slot->entry, &item->requirements);
    bool tunable = !complete && (!lookup || asked->keep_missed) &&
                   target_can_tune(&item->query->target, error);

    item->to.provisional = takes_provisional(item);
    item->ranked = complete || item->to.provisional || is_ranked(item, tunable);
    item->unserved = tunable;
    if (tunable && !lookup)
        return DECISION_TUNE;
    if (item->ranked)
        return DECISION_ANSWER;
    /* Any other client is told why its miss cannot be tuned. */
    if (lookup && (tunable || !asked->keep_missed)) {
        error_set(error, STATUS_MISS, "not in the cache");
        hit_check_explain_miss(item->slot->entry, &item->requirements, error);
    }
    return DECISION_REFUSE;
}
