/* Random sequences of commands, restarts and damage over two nodes, checked against a model after
 * each step. The rule: no banned or damaged candidate is ever offered, and no acknowledged pin or
 * ban vanishes unreported. The model also expects that nothing that was lifted comes back.
 *
 * PRETUNE_TEST_SEED chooses the sequence, and PRETUNE_TEST_STEPS its length. A failure prints the
 * seed and the steps. */
#include <fnmatch.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/text.h"
#include "proto/result/candidate.h"
#include "proto/storage/bundle.h"
#include "proto/wire/message.h"
#include "tests/support/fleet.h"

SUITE(sequences, 600);

#define NODES 2
#define PROBLEMS 2
#define ENGINES 3 /* of each problem, the best; only these are banned and pinned */
#define BUNDLES 3 /* that are kept for later imports */
#define MAX_BANS 64
#define DEFAULT_STEPS 50
#define PAGE_BYTES 4096
#define HEADER_BYTES 100 /* a daemon does not touch a file whose header names another program */

static const char *const problems[PROBLEMS] = {
    "conv_forward x=8x16x14x14 k=16 filter=3x3 pad=0 stride=1 dilation=1 groups=1 dtype=f16 "
    "layout=nhwc",
    "conv_forward x=4x32x9x9 k=32 filter=3x3 pad=0 stride=1 dilation=1 groups=1 dtype=f16 "
    "layout=nhwc",
};
static int64_t engines[PROBLEMS][ENGINES];

/* ---- The model ---- */

/* Every ban that has been made. A set of bans is a mask over this table. */
static struct ban {
    int64_t engine, unix_ms;
} bans[MAX_BANS];
static int ban_count;

/* What a node or a bundle has for one problem. */
struct rules {
    uint64_t bans, lifted_bans;
    int64_t pin_unix_ms, pin_engine; /* both 0 without a pin */
    int64_t lifted_pin_unix_ms;
};

static struct rules nodes[NODES][PROBLEMS], bundles[BUNDLES][PROBLEMS];
static bool has_bundle[BUNDLES];

static uint64_t bans_of(uint64_t mask, int64_t engine)
{
    for (int i = 0; i < ban_count; i++)
        if (bans[i].engine != engine)
            mask &= ~(UINT64_C(1) << i);
    return mask;
}

static void lift_bans(struct rules *rules, uint64_t mask)
{
    rules->lifted_bans |= mask;
    rules->bans &= ~rules->lifted_bans;
}

static void lift_pin(struct rules *rules, int64_t unix_ms)
{
    rules->lifted_pin_unix_ms = MAX(rules->lifted_pin_unix_ms, unix_ms);
    if (rules->pin_unix_ms <= rules->lifted_pin_unix_ms)
        rules->pin_unix_ms = rules->pin_engine = 0;
}

static void merge(struct rules *to, const struct rules *from)
{
    to->bans |= from->bans;
    if (from->pin_unix_ms > to->pin_unix_ms) {
        to->pin_unix_ms = from->pin_unix_ms;
        to->pin_engine = from->pin_engine;
    }
    lift_bans(to, from->lifted_bans);
    lift_pin(to, from->lifted_pin_unix_ms);
}

/* ---- The sequence so far ---- */

static unsigned seed;
static int node;
static char story_data[1 << 18];
static struct text story;
static bool has_passed;

static int below(size_t count)
{
    return (int)((size_t)rand_r(&seed) % count);
}

#define TELL(pattern, ...) text_add(&story, "  node %d: " pattern "\n", node, ##__VA_ARGS__)

static void print_story(void)
{
    if (!has_passed)
        (void)!write(STDERR_FILENO, story.data, story.length);
}

static void on_timeout(int number)
{
    print_story();
    signal(number, SIG_DFL);
    raise(number);
}

/* ---- What the node has, as its export shows it ---- */

struct observation {
    struct rules rules[PROBLEMS];
    Pretune__Record *records[PROBLEMS];
};

static uint64_t mask_of(Pretune__Ban *const *listed, size_t count)
{
    uint64_t mask = 0;

    for (size_t i = 0; i < count; i++) {
        struct ban ban = {listed[i]->candidate->algo_id, listed[i]->created_unix_ms};
        int place = 0;
        while (place < ban_count && memcmp(&bans[place], &ban, sizeof ban) != 0)
            place++;
        cr_assert_lt(place, MAX_BANS);
        bans[place] = ban;
        ban_count = MAX(ban_count, place + 1);
        mask |= UINT64_C(1) << place;
    }
    return mask;
}

static struct rules rules_of(const Pretune__Record *record)
{
    struct rules rules = {.bans = mask_of(record->bans, record->n_bans)};

    if (record->lifts) {
        rules.lifted_bans = mask_of(record->lifts->bans, record->lifts->n_bans);
        rules.lifted_pin_unix_ms = record->lifts->pin_unix_ms;
    }
    for (size_t i = 0; i < record->entry->n_candidates; i++) {
        if (record->entry->candidates[i]->pinned) {
            rules.pin_unix_ms = record->entry->pinned_unix_ms;
            rules.pin_engine = record->entry->candidates[i]->algo_id;
        }
    }
    return rules;
}

/* If a ban and its copy are both damaged, a salvage may keep it for another problem too. */
static bool take_record(void *context, ProtobufCBinaryData packed, struct error *error)
{
    struct observation *seen = context;
    Pretune__Record *record = pretune__record__unpack(NULL, packed.len, packed.data);

    for (int p = 0; p < PROBLEMS; p++) {
        if (strcmp(record->entry->problem, problems[p]) == 0 && !seen->records[p]) {
            seen->records[p] = record;
            seen->rules[p] = rules_of(record);
            return true;
        }
    }
    bool is_harmless = !record->entry->effort ||
                       fail(error, STATUS_INVALID, "nobody asked for %s", record->entry->problem);
    message_free(record);
    return is_harmless;
}

static const char *losses(void)
{
    json_t *list = json_at(CLI_JSON("stats"), "database.losses");
    const char *text = "";

    for (size_t i = 0; i < json_array_size(list); i++)
        text = format("%s%s\n", text, json_string_value(json_array_get(list, i)));
    return text;
}

static struct observation observe(void)
{
    struct observation seen = {0};
    struct error error;

    cr_assert(bundle_read_file(export_as("observed"), take_record, &seen, &error), "%s",
              error.message);
    return seen;
}

static void observation_free(struct observation *seen)
{
    for (int p = 0; p < PROBLEMS; p++)
        message_free(seen->records[p]);
}

static struct rules observe_rules(int p)
{
    struct observation seen = observe();

    observation_free(&seen);
    return seen.rules[p];
}

/* ---- The checks ---- */

/* The candidates that the command offers, or NULL after a miss. */
static json_t *ask(const char *command, int p)
{
    struct run run = CLI("--json", command, problems[p], "--candidates=9");

    return run.exit_code == 3 ? NULL : json_at(json_of(run, 0), "candidates");
}

static void check_offer(json_t *offer, int p)
{
    const struct rules *rules = &nodes[node][p];
    bool has_pin = rules->pin_unix_ms && !bans_of(rules->bans, rules->pin_engine);

    for (size_t i = 0; i < json_array_size(offer); i++) {
        int64_t engine = int_at(json_array_get(offer, i), "algo_id");
        cr_assert(!bans_of(rules->bans, engine), "problem %d: the banned engine %d is offered", p,
                  (int)engine);
    }
    if (offer)
        cr_assert(true_at(offer, "0.pinned") == has_pin &&
                      (!has_pin || int_at(offer, "0.algo_id") == rules->pin_engine),
                  "problem %d: the offer does not follow the pin", p);
}

static const char *describe(const struct rules *rules)
{
    return format("bans %jx, lifted %jx, pin of %jd at %jd, lifted up to %jd",
                  (uintmax_t)rules->bans, (uintmax_t)rules->lifted_bans,
                  (intmax_t)rules->pin_engine, (intmax_t)rules->pin_unix_ms,
                  (intmax_t)rules->lifted_pin_unix_ms);
}

static void check_node(void)
{
    struct observation seen = observe();

    observation_free(&seen);
    for (int p = 0; p < PROBLEMS; p++) {
        cr_assert(memcmp(&seen.rules[p], &nodes[node][p], sizeof seen.rules[p]) == 0,
                  "problem %d has %s; the model has %s", p, describe(&seen.rules[p]),
                  describe(&nodes[node][p]));
        check_offer(ask("get", p), p);
    }
}

/* ---- Commands. Each is for one problem, or ignores it. ---- */

static const char *engine_option(int64_t engine)
{
    return format("--engine=cudnn_engine_%d", (int)engine);
}

static void tune(int p)
{
    TELL("tune problem %d", p);
    check_offer(ask("tune", p), p);
}

static void ban(int p)
{
    struct rules *rules = &nodes[node][p];
    int64_t engine = engines[p][below(ENGINES)];
    int count_before = ban_count;

    if (ban_count == MAX_BANS)
        return;
    TELL("ban engine %d of problem %d", (int)engine, p);
    struct run run = CLI("ban", problems[p], engine_option(engine));
    bool is_pinned = rules->pin_unix_ms && rules->pin_engine == engine;
    assert_exit(run, is_pinned ? 2 : 0);
    if (is_pinned || bans_of(rules->bans, engine))
        return;
    observe_rules(p);
    cr_assert(ban_count == count_before + 1 && bans[count_before].engine == engine,
              "the ban is not stored");
    rules->bans |= UINT64_C(1) << count_before;
}

static void unban(int p)
{
    struct rules *rules = &nodes[node][p];
    int64_t engine = engines[p][below(ENGINES)];
    bool lifts_all = below(3) == 0;

    TELL("unban %s of problem %d", lifts_all ? "all" : format("engine %d", (int)engine), p);
    assert_exit(CLI("unban", problems[p], lifts_all ? NULL : engine_option(engine)), 0);
    lift_bans(rules, lifts_all ? rules->bans : bans_of(rules->bans, engine));
}

static void pin(int p)
{
    struct rules *rules = &nodes[node][p];
    int64_t engine = engines[p][below(ENGINES)];
    bool is_banned = bans_of(rules->bans, engine);

    TELL("pin engine %d of problem %d", (int)engine, p);
    assert_exit(CLI("pin", problems[p], engine_option(engine)), is_banned);
    if (is_banned)
        return;
    rules->pin_engine = engine;
    rules->pin_unix_ms = observe_rules(p).pin_unix_ms;
    cr_assert_gt(rules->pin_unix_ms, rules->lifted_pin_unix_ms, "the pin is not stored");
}

static void unpin(int p)
{
    TELL("unpin problem %d", p);
    assert_exit(CLI("unpin", problems[p]), 0);
    lift_pin(&nodes[node][p], nodes[node][p].pin_unix_ms);
}

static void clear(int p)
{
    const char *option = (const char *[]){"--pins", "--bans", NULL, NULL}[below(4)];

    TELL("clear %s", option ? option : "");
    assert_exit(CLI("clear", option), 0);
    for (p = 0; option && p < PROBLEMS; p++) {
        struct rules *rules = &nodes[node][p];
        if (strcmp(option, "--pins") == 0)
            lift_pin(rules, rules->pin_unix_ms);
        else
            lift_bans(rules, rules->bans);
    }
}

static void export_bundle(int p)
{
    int number = below(BUNDLES);

    (void)p;
    TELL("export bundle %d", number);
    export_as(format("%d.bundle", number));
    memcpy(bundles[number], nodes[node], sizeof bundles[number]);
    has_bundle[number] = true;
}

static void import_bundle(int p)
{
    int number = below(BUNDLES);

    if (!has_bundle[number])
        return;
    TELL("import bundle %d", number);
    cr_assert_eq(int_at(CLI_JSON("import", in_folder(format("%d.bundle", number))), "unusable"), 0);
    for (p = 0; p < PROBLEMS; p++)
        merge(&nodes[node][p], &bundles[number][p]);
}

static void start(void)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS, "--workers=1"));
}

static void restart(int p)
{
    int signal_number = below(2) ? SIGTERM : SIGKILL;

    (void)p;
    TELL("restart after signal %d", signal_number);
    daemon_stop(signal_number);
    start();
}

/* ---- Damage ---- */

/* Most pages are nearly empty, so a bit is flipped only in a byte that is in use, and often near
 * the text that entries, pins and bans have. */
static size_t choose_byte(const char *data, size_t bytes)
{
    const char *near = (const char *[]){"conv_forward x", "cudnn", NULL}[below(3)];

    for (;;) {
        size_t at = HEADER_BYTES + (size_t)below(bytes - HEADER_BYTES);
        const char *found = near ? memmem(data + at, bytes - at, near, strlen(near)) : NULL;
        if (found)
            at = MIN((size_t)(found - data + below(200) - 24), bytes - 1);
        if (data[at])
            return at;
    }
}

static void damage_file(void)
{
    const char *name = format("%d-cache.db", node);
    FILE *file = fopen(in_folder(name), "re");
    struct stat status;

    cr_assert(file && fstat(fileno(file), &status) == 0);
    size_t bytes = (size_t)status.st_size;
    char *data = malloc(bytes);
    cr_assert_eq(fread(data, 1, bytes, file), bytes);
    fclose(file);
    for (int count = 1 + below(3); count > 0; count--) {
        size_t at = choose_byte(data, bytes);
        int bit = below(10);
        TELL("damage: %s at byte %zu", bit < 8 ? format("flip bit %d", bit) : "zero the page", at);
        if (bit < 8)
            ((uint8_t *)data)[at] ^= 1U << bit;
        else
            memset(data + at / PAGE_BYTES * PAGE_BYTES, 0, PAGE_BYTES);
    }
    write_file(name, data, bytes);
    free(data);
}

static bool are_equal(const ProtobufCMessage *a, const ProtobufCMessage *b)
{
    ProtobufCBinaryData of_a = message_pack(a);
    ProtobufCBinaryData of_b = message_pack(b);
    bool equal = of_a.len == of_b.len && memcmp(of_a.data, of_b.data, of_a.len) == 0;

    free(of_a.data);
    free(of_b.data);
    return equal;
}

/* Damage may cost an entry or a plan, and must not alter one. */
static void check_unaltered(const Pretune__Entry *before, const Pretune__Entry *after)
{
    cr_assert_eq(after->n_candidates, before->n_candidates, "an altered entry is exported");
    for (size_t i = 0; i < after->n_candidates; i++)
        cr_assert(are_equal(&after->candidates[i]->base, &before->candidates[i]->base),
                  "an altered candidate is exported");
    for (size_t i = 0; i < after->n_plans; i++) {
        bool is_known = false;
        for (size_t k = 0; k < before->n_plans; k++)
            is_known |= are_equal(&after->plans[i]->base, &before->plans[k]->base);
        cr_assert(is_known, "an altered plan is exported");
    }
}

static bool has_match(const char *text, const char *pattern)
{
    return fnmatch(format("*%s*", pattern), text, FNM_EXTMATCH) == 0;
}

/* The model follows what the node has reported as lost, and this returns whether there was any such
 * loss. It also follows the loss of a lift, which can only bring a pin or a ban back. */
static bool accept_losses(int p, const struct rules *seen, const char *reported)
{
    struct rules *rules = &nodes[node][p];
    bool lacks_pin = rules->pin_unix_ms && !seen->pin_unix_ms;
    bool has_other_bans = (seen->bans & ~rules->bans) != 0;

    for (int i = 0; i < ban_count; i++)
        has_other_bans |=
            bans_of(rules->bans, bans[i].engine) && !bans_of(seen->bans, bans[i].engine);
    cr_assert(!has_other_bans || has_match(reported, "@(the ban of|some bans|all of its)"),
              "a ban is gone or altered unreported: %s, not %s", describe(seen), describe(rules));
    cr_assert(!lacks_pin || has_match(reported, "@(the pin of|so pins|all of its)"),
              "a pin is gone unreported");
    cr_assert((seen->lifted_bans & ~rules->lifted_bans) == 0 &&
                  seen->lifted_pin_unix_ms <= rules->lifted_pin_unix_ms &&
                  (lacks_pin || seen->pin_unix_ms == rules->pin_unix_ms),
              "damage has made a lift or a pin: %s, not %s", describe(seen), describe(rules));
    *rules = *seen;
    return has_other_bans || lacks_pin;
}

/* The node is asked before it is observed, so that it is a request that first meets the damage. */
static void damage(int p)
{
    json_t *offers[2][PROBLEMS];

    assert_exit(CLI("stats", "--reset"), 0);
    for (p = 0; p < PROBLEMS; p++)
        offers[0][p] = ask("get", p);
    struct observation before = observe();
    cr_assert_eq(daemon_stop(SIGTERM), 0);
    damage_file();
    start();
    for (p = 0; p < PROBLEMS; p++)
        offers[1][p] = ask("get", p);
    struct observation after = observe();
    const char *reported = losses();
    text_add(&story, "%s", reported);
    for (p = 0; p < PROBLEMS; p++) {
        if (accept_losses(p, &after.rules[p], reported))
            continue;
        cr_assert(!offers[1][p] || json_equal(offers[0][p], offers[1][p]),
                  "problem %d: damage has changed the offer", p);
        if (after.records[p] && after.records[p]->entry->effort)
            check_unaltered(before.records[p]->entry, after.records[p]->entry);
    }
    observation_free(&before);
    observation_free(&after);
}

/* ---- The test ---- */

static unsigned number_from(const char *variable, unsigned otherwise)
{
    const char *text = getenv(variable);

    return text ? (unsigned)strtoul(text, NULL, 10) : otherwise;
}

static void find_engines(void)
{
    for (int p = 0; p < PROBLEMS; p++) {
        json_t *listed = CLI_JSON("knobs", problems[p]);
        for (int i = 0; i < ENGINES; i++)
            engines[p][i] = int_at(listed, format("engines.%d.best.algo_id", i));
    }
}

Test(sequences, no_ban_or_pin_is_lost_and_nothing_banned_or_damaged_is_offered, .fini = print_story)
{
    static void (*const steps[])(int p) = {
        tune,          tune,          ban,           ban,     ban,           unban,
        pin,           pin,           unpin,         clear,   export_bundle, export_bundle,
        import_bundle, import_bundle, import_bundle, restart, damage,        damage,
    };

    seed = number_from("PRETUNE_TEST_SEED", 1);
    story = text_on(story_data, sizeof story_data);
    text_add(&story, "With PRETUNE_TEST_SEED=%u these steps led to the failure:\n", seed);
    signal(SIGALRM, on_timeout);
    for (node = 0; node < NODES; node++)
        ON(format("%d", node), start());
    find_engines();
    for (unsigned left = number_from("PRETUNE_TEST_STEPS", DEFAULT_STEPS); left > 0; left--) {
        node = below(NODES);
        use_node(format("%d", node));
        int p = below(PROBLEMS);
        steps[below(COUNT_OF(steps))](p);
        check_node();
    }
    has_passed = true;
}
