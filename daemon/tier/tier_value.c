#include "daemon/tier/tier_value.h"

#include <inttypes.h>

#include "daemon/base/log.h"
#include "daemon/db/merge/records.h"
#include "daemon/db/tables/tier_sql.h"
#include "daemon/policy/hit_check.h"
#include "daemon/policy/record_bans.h"
#include "daemon/policy/record_key.h"
#include "daemon/policy/record_validate.h"
#include "daemon/policy/result_order.h"
#include "daemon/policy/stored_plans.h"
#include "daemon/settings/settings.h"
#include "proto/base/memory.h"
#include "proto/storage/bundle.h"
#include "proto/wire/message.h"

void tier_value_free(struct tier_value *value)
{
    free(value->record.data);
    free(value->plans.data);
    *value = (struct tier_value){0};
}

struct unwrapping {
    const Pretune__Entry *key;
    Pretune__Record *record;
};

/* The server's keys are only hashes, so a record has to show that it is for this key. */
static bool is_for(const Pretune__Entry *entry, const Pretune__Entry *key)
{
    const Pretune__Environment *a = entry->environment;
    const Pretune__Environment *b = key->environment;

    return strcmp(entry->problem, key->problem) == 0 && strcmp(a->gpu, b->gpu) == 0 &&
           a->compute_capability == b->compute_capability && a->sm_count == b->sm_count &&
           a->profile == b->profile && strcmp(a->cudnn_id, b->cudnn_id) == 0 &&
           strcmp(a->cublaslt_id, b->cublaslt_id) == 0;
}

static bool take_only_record(void *context, ProtobufCBinaryData packed, struct error *error)
{
    struct unwrapping *unwrapping = context;

    if (unwrapping->record)
        return fail(error, STATUS_INVALID, "one is all that a key has");
    const Pretune__Record *record = unwrapping->record = record_validate(packed, error);
    return record && ((is_for(record->entry, unwrapping->key) && !record->kernels) ||
                      fail(error, STATUS_INVALID, "it is of another key"));
}

/* Returns the value's validated record, or NULL if the value is empty or refused. */
static Pretune__Record *unwrap(ProtobufCBinaryData value, const Pretune__Entry *key,
                               struct error *refusal)
{
    struct unwrapping unwrapping = {key, NULL};
    struct error error;

    if (value.len == 0)
        return NULL;
    FILE *stream = must(fmemopen(value.data, value.len, "r"));
    bool ok = bundle_read(stream, UINT64_MAX, "its value", take_only_record, &unwrapping, &error);
    fclose(stream);
    if (ok && unwrapping.record)
        record_bans_arrange(unwrapping.record);
    if (ok)
        return unwrapping.record;
    *refusal = error;
    message_free(unwrapping.record);
    return NULL;
}

/* Makes a bundle of the record, and returns the bundle's checksum. */
static uint64_t wrap(const Pretune__Record *record, ProtobufCBinaryData *value)
{
    ProtobufCBinaryData packed = message_pack(&record->base);
    char *data = NULL;
    FILE *stream = must(open_memstream(&data, &value->len));
    struct bundle_writer writer = bundle_begin(stream);

    bundle_add(&writer, packed);
    uint64_t checksum = bundle_end(&writer);
    fclose(stream);
    value->data = must(data);
    free(packed.data);
    return checksum;
}

static bool merge_record(struct db *db, const Pretune__Record *theirs)
{
    Pretune__Record *copy = theirs ? must(message_copy(&theirs->base)) : NULL;
    bool changed = copy && records_merge_from_tier(db, copy);

    message_free(copy);
    return changed;
}

/* Says whether our record, into which theirs has been merged, has anything that theirs lacks. */
static bool adds_to(const Pretune__Record *ours, const Pretune__Record *theirs, bool in_plans)
{
    if (!theirs || !record_bans_are_equal(ours, theirs))
        return true;
    if (!ours->entry->effort || !theirs->entry->effort)
        return ours->entry->effort;
    int order = result_order_by_result(ours->entry, theirs->entry);
    return order < 0 ||
           (order == 0 && in_plans &&
            stored_plans_fingerprint(ours->entry) != stored_plans_fingerprint(theirs->entry));
}

static void make_value(Pretune__Record *ours, struct tier_value *value)
{
    uint64_t version = ours->entry->n_plans > 0 ? wrap(ours, &value->plans) : 0;

    records_drop_plans(ours);
    version += wrap(ours, &value->record);
    snprintf(value->version, sizeof value->version, "%016" PRIx64, version);
}

/* Returns NULL if there is nothing to publish. Another node must not take a provisional entry for a
 * result, so only the bans and lifts of such an entry are published. */
static Pretune__Record *read_ours(struct db *db, const Pretune__Entry *key)
{
    static const struct requirements least = {.effort = EFFORT_HEURISTIC};
    struct error flaw;
    Pretune__Record *ours = records_read_valid(db, key, settings.tier.shares_plans, &flaw);

    if (flaw.status != STATUS_OK)
        log_warning("a result is kept from the tier: %s", flaw.message);
    if (ours && hit_check_is_provisional(ours->entry, &least)) {
        Pretune__Entry *provisional = ours->entry;
        ours->entry = record_key_copy(provisional);
        message_free(provisional);
    }
    if (ours && (ours->entry->effort || !record_bans_are_empty(ours)))
        return ours;
    message_free(ours);
    return NULL;
}

void tier_value_merge(struct db *db, const Pretune__Entry *key, const struct tier_value *theirs,
                      struct tier_merge *merge)
{
    Pretune__Record *plain = unwrap(theirs->record, key, &merge->refusal);
    Pretune__Record *full = unwrap(theirs->plans, key, &merge->refusal);

    if (plain)
        records_drop_plans(plain);
    merge->changed = merge_record(db, plain);
    merge->changed |= merge_record(db, full);

    Pretune__Record *ours = read_ours(db, key);
    bool tier_lacks = ours && (adds_to(ours, plain, false) ||
                               (ours->entry->n_plans > 0 && adds_to(ours, full, true)));
    tier_sql_mark(db, key, tier_lacks ? SHARING_UNPUBLISHED : SHARING_PUBLISHED);
    if (tier_lacks)
        make_value(ours, &merge->ours);
    message_free(ours);
    message_free(plain);
    message_free(full);
}
