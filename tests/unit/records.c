/* Records: their checks, their merging, and the file that they travel in. */
#include <math.h>

#include "daemon/db/file/schema.h"
#include "daemon/db/merge/records.h"
#include "daemon/policy/record_bans.h"
#include "daemon/policy/record_validate.h"
#include "daemon/settings/tier_address.h"
#include "proto/base/memory.h"
#include "proto/result/candidate.h"
#include "proto/storage/bundle.h"
#include "proto/wire/message.h"
#include "tests/unit/helpers.h"

#define PROBLEM                                                                           \
    "conv_forward x=1x8x8x8 k=8 filter=1x1 pad=0 stride=1 dilation=1 groups=1 dtype=f32 " \
    "layout=nchw"
#define ID "0123456789abcdef0123456789abcdef"

/* A valid record, with one of each part. It points into itself. */
struct sample {
    Pretune__Record record;
    Pretune__Entry entry, kernels;
    Pretune__Environment environment;
    Pretune__Candidate candidate, banned;
    Pretune__Knob knob;
    Pretune__Plan plan;
    Pretune__Ban ban;
    Pretune__Candidate *candidates[2];
    Pretune__Knob *knobs[2];
    Pretune__Plan *plans[2];
    Pretune__Ban *bans[1];
};

static void fill(struct sample *s)
{
    *s = (struct sample){PRETUNE__RECORD__INIT,
                         PRETUNE__ENTRY__INIT,
                         PRETUNE__ENTRY__INIT,
                         PRETUNE__ENVIRONMENT__INIT,
                         PRETUNE__CANDIDATE__INIT,
                         PRETUNE__CANDIDATE__INIT,
                         PRETUNE__KNOB__INIT,
                         PRETUNE__PLAN__INIT,
                         PRETUNE__BAN__INIT,
                         {&s->candidate, &s->banned},
                         {&s->knob, &s->knob},
                         {&s->plan, &s->plan},
                         {&s->ban}};
    s->environment.gpu = "A GPU";
    s->environment.cudnn_id = s->environment.cublaslt_id = ID;
    s->knob.name = "tile";
    s->candidate.family = s->banned.family = "cudnn";
    s->candidate.knobs = s->knobs;
    s->candidate.n_knobs = s->candidate.standing = 1;
    s->candidate.time_us = 1;
    s->banned.outcome = OUTCOME_BANNED;
    s->ban.candidate = &s->banned;
    plan_set_data(&s->plan, (ProtobufCBinaryData){4, (uint8_t *)"plan"});
    s->entry.type = "conv_forward";
    s->entry.problem = PROBLEM;
    s->entry.environment = &s->environment;
    s->entry.effort = EFFORT_QUICK;
    s->entry.measured = s->entry.verified = true;
    s->entry.candidates = s->kernels.candidates = s->candidates;
    s->entry.plans = s->plans;
    s->entry.n_candidates = s->entry.n_plans = s->kernels.n_candidates = s->record.n_bans = 1;
    s->record.entry = &s->entry;
    s->record.bans = s->bans;
}

static Pretune__Record *validated(const Pretune__Record *record, struct error *error)
{
    ProtobufCBinaryData packed = message_pack(&record->base);
    Pretune__Record *result = record_validate(packed, error);

    free(packed.data);
    return result;
}

static void expect_refusal(const struct sample *sample, const char *cause)
{
    struct error error;

    cr_assert_null(validated(&sample->record, &error), "no refusal for: %s", cause);
    cr_expect(strstr(error.message, cause), "%s", error.message);
}

#define REFUSED(change, cause) (fill(&s), (change), expect_refusal(&s, cause))

Test(records, one_that_no_worker_could_have_made_is_refused)
{
    struct sample s;
    struct error error;

    REFUSED(s.record.entry = NULL, "with a key");
    REFUSED(s.entry.environment = NULL, "names no GPU");
    REFUSED(s.environment.gpu = "A\nGPU", "names no GPU");
    REFUSED(s.environment.cudnn_id = "../x", "id is malformed");
    REFUSED(s.environment.profile = true, "measured and not verified");
    REFUSED(s.entry.verified = false, "measured and not verified");
    REFUSED(s.entry.type = "matmul", "not a canonical problem of its type");
    REFUSED(s.entry.type = "other", "other");
    REFUSED(s.entry.problem = "conv_forward x=1x8x8x8 k=8 filter=1", "not a canonical");
    REFUSED(s.entry.effort = 9, "effort is unknown");
    REFUSED(s.entry.created_unix_ms = -1, "past the limits");
    REFUSED(s.entry.generation = UINT32_MAX, "past the limits");
    REFUSED(s.candidate.time_us = NAN, "not a number");
    REFUSED(s.candidate.time_us = 0, "does not fit the entry");
    REFUSED(s.candidate.outcome = 9, "outcome is unknown");
    REFUSED(s.candidate.pinned = true, "pins do not fit");
    REFUSED(s.candidate.n_knobs = 2, "order of their names");
    REFUSED(s.plan.candidate = 1, "no candidate of its own");
    REFUSED(s.entry.n_plans = 2, "no candidate of its own");
    REFUSED(s.plan.checksum++, "plan is damaged");
    REFUSED(s.plan.graph = "conv_forward x=2x8x8x8 k=8 filter=1 uids=1,2,3", "for another problem");
    REFUSED(s.ban.candidate = NULL, "no proper name");
    REFUSED(s.banned.outcome = OUTCOME_RANKED, "ban is malformed");

    fill(&s);
    s.ban.origin = "\033[2J\xff";
    Pretune__Record *record = validated(&s.record, &error);
    cr_assert(record, "%s", error.message);
    cr_expect_str_eq(record->bans[0]->origin, "?[2J?");
    message_free(record);
}

Test(records, the_bans_of_one_with_a_flawed_result_are_kept)
{
    struct sample s;
    struct error flaw;

    fill(&s);
    s.environment.gpu = "GPU de d\xc3\xa9monstration";
    s.candidate.time_us = NAN;
    ProtobufCBinaryData packed = message_pack(&s.record.base);
    Pretune__Record *record = record_validate_parts(packed, &flaw);
    cr_assert(record && record->n_bans == 1);
    cr_expect(!record->entry->effort && record->entry->n_candidates == 0);
    cr_expect(flaw.status == STATUS_INVALID && strstr(flaw.message, "not a number"));
    message_free(record);
    free(packed.data);
}

Test(records, an_undoing_in_a_released_tier_record_lifts_the_pin_and_no_ban)
{
    struct sample s;
    struct error error;

    fill(&s);
    s.record.undone_unix_ms = 7;
    Pretune__Record *record = validated(&s.record, &error);
    cr_expect(record->lifts->pin_unix_ms == 7 && record->lifts->n_bans == 0);
    message_free(record);

    /* With a pin still there, it was a ban that was lifted. */
    s.entry.pinned_unix_ms = s.candidate.pinned = true;
    record = validated(&s.record, &error);
    cr_expect_null(record->lifts);
    message_free(record);
}

Test(records, many_bans_of_one_choice_stay_within_the_limit_and_cost_no_other_ban)
{
    struct sample s;
    Pretune__Record *set = NEW(Pretune__Record);

    fill(&s);
    pretune__record__init(set);
    for (; s.ban.created_unix_ms <= MAX_RECORD_ITEMS + 10; s.ban.created_unix_ms++) {
        s.banned.algo_id = s.ban.created_unix_ms > 0;
        APPEND(set->bans, set->n_bans) = message_copy(&s.ban.base);
    }
    record_bans_arrange(set);
    cr_expect(set->n_bans == MAX_RECORD_ITEMS && record_bans_count_choices(set) == 2);
    message_free(set);
}

static unsigned below(unsigned *seed, unsigned count)
{
    return (unsigned)rand_r(seed) % count;
}

/* Few values for each field, so that ties reach every step of the order. */
static Pretune__Record *draw(unsigned seed, unsigned variety)
{
    struct sample s;
    struct error error;
    struct problem exact = parsed(PROBLEM " uids=1,2,3");
    struct problem_text line;

    fill(&s);
    s.entry.pinned_unix_ms = variety > 5 ? below(&seed, 4) : 0;
    s.candidate.pinned = s.entry.pinned_unix_ms > 0;
    s.entry.generation = variety > 4 && below(&seed, 2);
    s.entry.noisy = variety > 3 && below(&seed, 2);
    s.entry.created_unix_ms = variety > 2 && below(&seed, 2);
    s.entry.revision = variety > 1 && below(&seed, 2);
    s.knob.value = variety > 0 && below(&seed, 2);
    s.entry.tuning_ms = below(&seed, 2);
    s.entry.stale = below(&seed, 2) != 0;
    exact.exact.tensors[0].uid = 10 + below(&seed, 40);
    problem_format_exact(exact.type, &exact.exact, &line);
    s.plan.graph = line.text;
    plan_set_data(&s.plan, (ProtobufCBinaryData){below(&seed, 3), (uint8_t *)"plan"});
    s.banned.algo_id = below(&seed, 3);
    s.banned.outcome += below(&seed, 2);
    s.ban.created_unix_ms = below(&seed, 3);
    s.kernels.n_candidates += below(&seed, 2);
    s.record.kernels = below(&seed, 2) ? &s.kernels : NULL;
    Pretune__Record *record = validated(&s.record, &error);
    cr_assert(record, "%s", error.message);
    if (variety > 6 && below(&seed, 8) == 0) {
        record_bans_lift(record, NULL);
        record_bans_lifts(record)->pin_unix_ms = below(&seed, 4);
    }
    return record;
}

enum {
    DRAWN = 41
};

static uint64_t merge_by_steps(unsigned seed, unsigned step)
{
    Pretune__Contents added = PRETUNE__CONTENTS__INIT;
    struct sample key;
    struct error error;
    struct db db;

    cr_assert(schema_open(&db, ":memory:", SCHEMA_LATEST, &error), "%s", error.message);
    db_begin(&db, false);
    for (unsigned i = 0; i < DRAWN + step; i++) {
        Pretune__Record *record = draw(seed * 1000 + i * step % DRAWN, seed % 10);
        records_merge(&db, record, &(Pretune__Imported){.added = &added});
        message_free(record);
    }
    fill(&key);
    Pretune__Record *merged = records_read(&db, &key.entry, true);
    ProtobufCBinaryData packed = message_pack(&merged->base);
    uint64_t fingerprint = bundle_fingerprint(packed);
    cr_assert(record_bans_count_choices(merged) > 0 && merged->entry->n_plans > 0 &&
              merged->kernels);
    free(packed.data);
    message_free(merged);
    cr_assert(db_end(&db, &error), "%s", error.message);
    db_close(&db);
    return fingerprint;
}

Test(records, merging_ends_the_same_in_any_order_and_with_repeats)
{
    for (unsigned seed = 0; seed < 40; seed++) {
        uint64_t first = merge_by_steps(seed, 1);
        for (unsigned step = 5; step < DRAWN; step += 7)
            cr_assert_eq(merge_by_steps(seed, step), first, "seed %u, step %u", seed, step);
    }
}

static bool count_bytes(void *context, ProtobufCBinaryData record, struct error *error)
{
    (void)error;
    *(size_t *)context += record.len;
    return true;
}

static bool reads(char *data, size_t bytes)
{
    FILE *stream = must(fmemopen(data, bytes, "r"));
    struct error error;
    size_t taken = 0;
    bool ok = bundle_read(stream, UINT64_MAX, "it", count_bytes, &taken, &error);

    fclose(stream);
    cr_assert(!ok || taken == 11);
    return ok;
}

Test(records, a_bundle_is_refused_wherever_it_is_cut_and_whichever_bit_is_flipped)
{
    char *data;
    size_t bytes;
    FILE *stream = must(open_memstream(&data, &bytes));
    struct bundle_writer writer = bundle_begin(stream);

    bundle_add(&writer, (ProtobufCBinaryData){5, (uint8_t *)"first"});
    bundle_add(&writer, (ProtobufCBinaryData){6, (uint8_t *)"second"});
    bundle_end(&writer);
    fclose(stream);
    cr_assert(reads(data, bytes));
    for (size_t at = 0; at < bytes; at++) {
        cr_expect_not(reads(data, at), "cut at %zu", at);
        for (int bit = 0; bit < 8; bit++) {
            ((uint8_t *)data)[at] ^= 1U << bit;
            cr_expect_not(reads(data, bytes), "bit %d of byte %zu", bit, at);
            ((uint8_t *)data)[at] ^= 1U << bit;
        }
    }
    free(data);
}

Test(records, the_tiers_address_is_read_in_each_form)
{
    static const struct {
        const char *text, *host;
        int port;
    } rows[] = {
        {"cache", "cache", 6379},    {"Valkey://cache:7000", "cache", 7000},
        {"[::1]:7000", "::1", 7000}, {"unix:///run/r.sock", "/run/r.sock", 0},
        {.text = "cache:70000"},     {.text = "[::1"},
        {.text = "redis://cache/0"}, {.text = "rediss://cache"},
        {.text = ":secret@cache"},
    };
    struct tier_address address;

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        cr_assert_eq(tier_address_read(rows[i].text, &address), rows[i].host != NULL, "%s",
                     rows[i].text);
        cr_expect(!rows[i].host ||
                  (strcmp(address.host, rows[i].host) == 0 && address.port == rows[i].port));
    }
}
