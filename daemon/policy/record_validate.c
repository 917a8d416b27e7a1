#include "daemon/policy/record_validate.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/policy/record_bans.h"
#include "daemon/policy/record_key.h"
#include "daemon/policy/record_rename.h"
#include "daemon/policy/stored_plans.h"
#include "proto/base/text.h"
#include "proto/libs/identity.h"
#include "proto/problem/key.h"
#include "proto/result/candidate.h"
#include "proto/wire/message.h"

#define MAX_NAME_BYTES 255
#define MAX_REASON_BYTES 1024
#define MAX_STATE_BYTES 256
#define MAX_COUNTER 1000000000 /* so that adding one cannot overflow */
#define MAX_UNIX_MS (INT64_C(1) << 53)

#define REQUIRE(holds, flaw) \
    if (!(holds))            \
    return flaw

static bool is_label(const char *text)
{
    size_t length = 0;

    for (size_t bytes; (bytes = text_printable_bytes(text + length)) > 0;)
        length += bytes;
    return !text[length] && length <= MAX_NAME_BYTES;
}

static bool is_name(const char *text)
{
    return *text && is_label(text);
}

/* Replaces what is not printable, and returns whether the text is within its limit. */
static bool tidy_prose(char *text)
{
    for (char *at = text; *at; at += text_printable_bytes(at))
        if (text_printable_bytes(at) == 0)
            *at = '?';
    return strlen(text) <= MAX_REASON_BYTES;
}

static bool is_amount(double value)
{
    return isfinite(value) && value >= 0;
}

static bool is_time(int64_t unix_ms)
{
    return unix_ms >= 0 && unix_ms < MAX_UNIX_MS;
}

/* Each flaw_of function returns a phrase that says what is wrong, or NULL if nothing is. */

static const char *flaw_of_environment(const Pretune__Environment *e)
{
    REQUIRE(e && is_name(e->gpu), "it names no GPU");
    REQUIRE(identity_is_valid(e->cudnn_id) && identity_is_valid(e->cublaslt_id),
            "a library's id is malformed");
    REQUIRE(is_label(e->cudnn_version) && is_label(e->cublaslt_version),
            "a library's version is malformed");
    return NULL;
}

static const char *flaw_of_candidate(Pretune__Candidate *c)
{
    REQUIRE(c && is_name(c->family) && is_label(c->algo), "a candidate has no proper name");
    REQUIRE(c->n_knobs <= MAX_KNOBS, "a candidate has too many knobs");
    for (size_t i = 0; i < c->n_knobs; i++)
        REQUIRE(is_name(c->knobs[i]->name) &&
                    (i == 0 || strcmp(c->knobs[i - 1]->name, c->knobs[i]->name) < 0),
                "a candidate's knobs are not in the order of their names");
    REQUIRE((unsigned)c->outcome <= OUTCOME_EXCLUDED, "a candidate's outcome is unknown");
    REQUIRE(is_amount(c->time_us) && is_amount(c->spread) && is_amount(c->host_us) &&
                (c->time_us > 0 ? isfinite(c->error) : !isnan(c->error)),
            "a candidate's time or error is not a number");
    REQUIRE(c->state.len <= MAX_STATE_BYTES && c->workspace_bytes <= INT64_MAX &&
                c->standing <= MAX_COUNTER && tidy_prose(c->reason),
            "a candidate is past the limits");
    return NULL;
}

static const char *flaw_of_candidates(const Pretune__Entry *entry)
{
    const char *flaw = NULL;

    REQUIRE(entry->n_candidates <= MAX_RECORD_ITEMS, "it has too many candidates");
    for (size_t i = 0; !flaw && i < entry->n_candidates; i++)
        flaw = flaw_of_candidate(entry->candidates[i]);
    return flaw;
}

static const char *flaw_of_ranking(const Pretune__Entry *entry)
{
    size_t pins = 0;

    for (size_t i = 0; i < entry->n_candidates; i++) {
        const Pretune__Candidate *candidate = entry->candidates[i];
        REQUIRE(candidate->outcome != OUTCOME_RANKED ||
                    (candidate->standing > 0 && (candidate->time_us > 0) == entry->measured),
                "a ranked candidate lacks its place, or its time does not fit the entry");
        pins += candidate->pinned;
    }
    REQUIRE(pins <= (entry->pinned_unix_ms > 0), "its pins do not fit the entry");
    return NULL;
}

static bool is_graph_of(const char *graph, const char *problem)
{
    struct problem_key key;
    struct error ignored;
    bool is = key_read(graph, &key, &ignored) && strcmp(key.exact, graph) == 0 &&
              strcmp(key.canonical, problem) == 0;

    key_free(&key);
    return is;
}

static const char *flaw_of_plans(const Pretune__Entry *entry)
{
    REQUIRE(entry->n_plans <= MAX_RECORD_ITEMS, "it has too many plans");
    for (size_t i = 0; i < entry->n_plans; i++) {
        const Pretune__Plan *plan = entry->plans[i];
        REQUIRE(plan->candidate < entry->n_candidates &&
                    stored_plans_find(entry, plan->candidate, plan->graph) == plan,
                "a plan has no candidate of its own");
        REQUIRE(plan->data.len <= MAX_PLAN_BYTES && plan_is_intact(plan), "a plan is damaged");
        REQUIRE(!*plan->graph || is_graph_of(plan->graph, entry->problem),
                "a plan is for another problem");
    }
    return NULL;
}

static const char *flaw_of_searched(const Pretune__Entry *entry)
{
    Pretune__SearchedFamily *const *searched = entry->searched;

    REQUIRE(entry->n_searched <= MAX_RECORD_ITEMS, "it names too many families");
    for (size_t i = 0; i < entry->n_searched; i++)
        REQUIRE(is_name(searched[i]->name) && searched[i]->version > 0 &&
                    (i == 0 || strcmp(searched[i - 1]->name, searched[i]->name) < 0),
                "its families lack a version, or are not in the order of their names");
    return NULL;
}

static bool are_phases(const Pretune__Phases *p)
{
    return !p ||
           (is_amount(p->graph_ms) && is_amount(p->heuristics_ms) && is_amount(p->building_ms) &&
            is_amount(p->verifying_ms) && is_amount(p->timing_ms) && is_amount(p->waiting_ms));
}

static bool is_stock_cost(const Pretune__StockCost *cost)
{
    return !cost || (is_amount(cost->heuristics_ms) && is_amount(cost->building_ms) &&
                     is_amount(cost->search_ms));
}

static const char *flaw_of_result(Pretune__Entry *entry)
{
    REQUIRE((unsigned)entry->effort <= EFFORT_EXHAUSTIVE, "its effort is unknown");
    REQUIRE(entry->measured == entry->verified && entry->measured >= entry->exhaustive &&
                !(entry->measured && entry->environment->profile),
            "it is measured and not verified, or the like");
    REQUIRE(is_amount(entry->tuning_ms) && are_phases(entry->phases) &&
                is_stock_cost(entry->stock) && is_time(entry->created_unix_ms) &&
                is_time(entry->pinned_unix_ms) && entry->generation <= MAX_GENERATION &&
                entry->revision <= MAX_COUNTER && tidy_prose(entry->refusal),
            "its times or counts are past the limits");
    const char *flaw = flaw_of_candidates(entry);
    flaw = flaw ? flaw : flaw_of_ranking(entry);
    flaw = flaw ? flaw : flaw_of_searched(entry);
    return flaw ? flaw : flaw_of_plans(entry);
}

/* A lift has no outcome. */
static const char *flaw_of_ban(Pretune__Ban *ban, bool is_lift)
{
    const char *flaw = flaw_of_candidate(ban->candidate);

    REQUIRE(!flaw, flaw);
    REQUIRE((is_lift || ban->candidate->outcome >= OUTCOME_BANNED) && tidy_prose(ban->origin) &&
                is_time(ban->created_unix_ms),
            "a ban is malformed");
    return NULL;
}

static const char *flaw_of_bans(Pretune__Ban *const *bans, size_t count, bool are_lifts)
{
    const char *flaw = NULL;

    REQUIRE(count <= MAX_RECORD_ITEMS, "it has too many bans");
    for (size_t i = 0; !flaw && i < count; i++)
        flaw = flaw_of_ban(bans[i], are_lifts);
    return flaw;
}

static const char *flaw_of_lifts(const Pretune__Lifts *lifts)
{
    REQUIRE(is_time(lifts->pin_unix_ms), "its times or counts are past the limits");
    return flaw_of_bans(lifts->bans, lifts->n_bans, true);
}

static const char *flaw_of_parts(const Pretune__Record *record)
{
    const char *flaw = flaw_of_environment(record->entry->environment);

    REQUIRE(is_time(record->undone_unix_ms), "its times or counts are past the limits");
    if (!flaw && record->kernels) {
        REQUIRE(record->kernels->n_candidates <= MAX_CACHED_KERNELS &&
                    pretune__entry__get_packed_size(record->kernels) <= MAX_KERNEL_CACHE_BYTES,
                "its kernel caches are past the limits");
        flaw = flaw_of_candidates(record->kernels);
    }
    flaw = flaw ? flaw : flaw_of_result(record->entry);
    flaw = flaw || !record->lifts ? flaw : flaw_of_lifts(record->lifts);
    return flaw ? flaw : flaw_of_bans(record->bans, record->n_bans, false);
}

/* A record with only kernel caches has a topology as its problem. That is only ever compared, so it
 * is not parsed. */
static bool check_key(const Pretune__Record *record, struct error *error)
{
    const Pretune__Entry *entry = record->entry;
    const struct problem_type *type = problem_type_find(entry->type, error);
    struct problem_key key;

    if (!type)
        return false;
    if (strcmp(type->name, entry->type) != 0 || strlen(entry->problem) > MAX_GRAPH_BYTES)
        return fail(error, STATUS_INVALID, "its type is misspelt, or its problem is too long");
    if (!entry->effort && record_bans_are_empty(record))
        return true;
    if (!key_read(entry->problem, &key, error))
        return false;
    bool fits =
        key.type == type && strcmp(key.canonical, entry->problem) == 0 && !key.has_empty_tensor;
    key_free(&key);
    return fits || fail(error, STATUS_INVALID, "it is not a canonical problem of its type");
}

/* A stored record may have `undone_unix_ms`, which is one time for any unpin or unban. It does not
 * say which bans were lifted, so it lifts only the pin. */
static void convert_undoing(Pretune__Record *record)
{
    if (record->undone_unix_ms > 0 && record->entry->effort && !record->entry->pinned_unix_ms) {
        Pretune__Lifts *lifts = record_bans_lifts(record);
        lifts->pin_unix_ms = MAX(lifts->pin_unix_ms, record->undone_unix_ms);
    }
    record->undone_unix_ms = 0;
}

static bool check(Pretune__Record *record, struct error *error)
{
    const char *flaw = flaw_of_parts(record);

    if (flaw || !check_key(record, error))
        return fail(error, STATUS_INVALID, "%.120s: %s", record->entry->problem,
                    flaw ? flaw : error->message);
    convert_undoing(record);
    record->entry->outdated = false;
    return true;
}

static Pretune__Record *unpack(ProtobufCBinaryData packed, struct error *error)
{
    Pretune__Record *record =
        message_unpack(&pretune__record__descriptor, wire_of(packed), MAX_RECORD_FIELDS, error);

    if (record && record->entry && record->entry->n_plans <= MAX_RECORD_ITEMS)
        record_rename_entry(record->entry);
    if (!record || record->entry)
        return record;
    error_set(error, STATUS_INVALID, "it is not a Record message with a key");
    message_free(record);
    return NULL;
}

Pretune__Record *record_validate(ProtobufCBinaryData packed, struct error *error)
{
    Pretune__Record *record = unpack(packed, error);

    if (record && check(record, error))
        return record;
    message_free(record);
    return NULL;
}

static void reduce_to_bans(Pretune__Record *record)
{
    Pretune__Entry *key = record_key_copy(record->entry);
    size_t remaining = 0;

    message_free(record->entry);
    message_free(record->kernels);
    record->entry = key;
    record->kernels = NULL;
    record->undone_unix_ms = 0;
    for (size_t i = 0; i < record->n_bans; i++) {
        if (flaw_of_ban(record->bans[i], false) || remaining == MAX_RECORD_ITEMS)
            message_free(record->bans[i]);
        else
            record->bans[remaining++] = record->bans[i];
    }
    record->n_bans = remaining;
    if (record->lifts && flaw_of_lifts(record->lifts)) {
        message_free(record->lifts);
        record->lifts = NULL;
    }
}

Pretune__Record *record_validate_parts(ProtobufCBinaryData packed, struct error *flaw)
{
    Pretune__Record *record = unpack(packed, flaw);

    if (!record)
        return NULL;
    if (check(record, flaw)) {
        flaw->status = STATUS_OK;
        return record;
    }
    reduce_to_bans(record);
    if (!record_bans_are_empty(record) && check(record, &(struct error){0}))
        return record;
    message_free(record);
    return NULL;
}
