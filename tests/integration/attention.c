/* Frameworks' graphs of attention get their names, and what was stored for them under the type
 * `graph` still answers. See tests/fixtures/README.md. */
#include <signal.h>
#include <stdlib.h>

#include "proto/base/memory.h"
#include "tests/support/fleet.h"
#include "tests/support/preloading.h"
#include "tests/support/raw.h"

PRELOAD_SUITE(attention, 240);

#define FIXTURE(name) in_build("tests/shipped/tests/fixtures/" name)
#define FORWARD "attention_forward q=2x4x102x64 dtype=bf16 causal=yes stats=yes"
#define BACKWARD "attention_backward q=2x4x102x64 dtype=bf16 causal=yes"
#define STORED_PLANS 5

/* Moves on to the next recorded graph. Returns NULL after the last. */
static const char *next_recorded(char **lines, const char **name)
{
    for (const char *line; (line = strsep(lines, "\n")) && *line;) {
        if (*line != '#')
            return line;
        *name = line + strlen("# ");
    }
    return NULL;
}

static const char *recorded(const char *wanted)
{
    char *lines = (char *)read_text(FIXTURE("attention-graphs.txt"));
    const char *name = "";
    const char *graph = next_recorded(&lines, &name);

    while (graph && strcmp(name, wanted) != 0)
        graph = next_recorded(&lines, &name);
    cr_assert(graph, "%s", wanted);
    return graph;
}

/* The stand-in driver lets cuDNN compile with no GPU. */
static void start(void)
{
    setenv("LD_LIBRARY_PATH", in_build("tests/pretend"), 1);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
}

Test(attention, recorded_graphs_get_their_names_unless_the_words_cannot_express_them)
{
    char *lines = (char *)read_text(FIXTURE("attention-graphs.txt"));
    const char *name = "";
    int named = 0;
    int unnamed = 0;

    for (const char *graph; (graph = next_recorded(&lines, &name));) {
        const char *shown = CLI("problems", write_text("list", graph)).out;
        if (strcmp(name, "graph") == 0) {
            unnamed += strncmp(shown, "graph [[", strlen("graph [[")) == 0;
        } else {
            cr_expect_str_eq(shown, format("%s\n", name));
            named++;
        }
    }
    cr_expect(named == 16 && unnamed == 2);
}

Test(attention, pytorch_loads_the_plans_of_what_was_tuned_from_words)
{
    start();
    assert_exit(CLI("warm", write_text("list", FORWARD "\n" BACKWARD)), 0);
    json_t *stock = results_of(RUN(FRAMEWORK, recorded(FORWARD), recorded(BACKWARD)));
    struct run run =
        PRELOADED("--strict", FRAMEWORK, "torch=", recorded(FORWARD), recorded(BACKWARD));
    json_t *summary = summary_of(run);

    cr_expect(int_at(summary, "plans_loaded") == 2 && int_at(summary, "plans_compiled") == 0);
    cr_expect_eq(int_at(results_of(run), "0.built.0"), int_at(stock, "0.built.0"));
    cr_expect_eq(int_at(results_of(run), "1.built.0"), int_at(stock, "1.built.0"));
    cr_expect_eq(stat_of("types.attention_backward.plan_hits"), 1);
}

/* PyTorch builds one plan for attention, so a wait would cost more than its own search. */
Test(attention, a_miss_is_not_waited_for_with_benchmark_on)
{
    start();
    occupy_gpus();
    json_t *summary = summary_of(PRELOADED(FRAMEWORK, "torch=benchmark", recorded(FORWARD)));

    cr_expect_eq(int_at(summary, "stepped_aside.not_cached"), 1);
    cr_expect(stat_of("backlog.quick") == 1 && stat_of("jobs_started") == 0);
}

/* The scripted worker takes its cue from the number of keys. */
Test(attention, dropout_is_never_timed)
{
    const char *plain = "attention_forward q=2x4x8x64 kv_length=1";

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    cr_expect_str_eq(text_at(CLI_JSON("tune", plain, "--effort=exhaustive"), "effort"),
                     "exhaustive");
    cr_expect_str_eq(
        text_at(CLI_JSON("tune", format("%s dropout=0.1", plain), "--effort=exhaustive"), "effort"),
        "heuristic");
}

/* A graph's entry was never measured. A program takes it as it is, and `tune` measures it. */
Test(attention, an_unmeasured_entry_is_a_hit_for_a_lookup_alone)
{
    const char *problem = "attention_forward q=2x4x8x64 kv_length=1";

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(CLI("tune", problem, "--effort=heuristic"), 0);
    assert_exit(CLI("tune", CUED(CUE_PLAIN), "--effort=heuristic"), 0);
    assert_exit(CLI("get", problem), 0);
    assert_exit(CLI("get", CUED(CUE_PLAIN)), 3);
    assert_exit(CLI("get", problem, "--effort=exhaustive"), 3);
    cr_expect_str_eq(text_at(CLI_JSON("tune", problem), "effort"), "quick");
}

/* ---- What format 12 has stored. ---- */

static const char *unpack(const char *fixture, const char *name)
{
    assert_exit(RUN("sh", "-c", "gzip -dc $0 > $1", fixture, in_folder(name)), 0);
    return in_folder(name);
}

/* The fixture's own tables are under the name `old`. */
static const char *ask_old(const char *statement)
{
    return sql(format("ATTACH 'file:%s?immutable=1' AS old; %s",
                      unpack(FIXTURE("12-attention.db.gz"), "old.db"), statement));
}

static const char *old_plan_column(int index, const char *column)
{
    return ask_old(format("SELECT %s FROM old.plans JOIN old.entries ON entry = id "
                          "ORDER BY entry, graph LIMIT 1 OFFSET %d",
                          column, index));
}

static const char *in_hex(ProtobufCBinaryData data)
{
    char *hex = must(calloc(2 * data.len + 1, 1));

    for (size_t i = 0; i < data.len; i++)
        snprintf(hex + 2 * i, 3, "%02X", data.data[i]);
    const char *kept = format("%s", hex);
    free(hex);
    return kept;
}

/* Asks as the program would whose graph has that plan. A hit needs only the libraries' ids, so this
 * machine's libraries do not matter. */
static const char *served_plan(int index)
{
    const char *graph = old_plan_column(index, "iif(graph = '', problem, graph)");
    Pretune__LibrarySet libraries = PRETUNE__LIBRARY_SET__INIT;
    Pretune__Query query = raw_query(PRETUNE__MODE__LOOKUP, 1, &graph);
    Pretune__Request request = raw_request(1, &query);
    struct stream stream = raw_connect();

    libraries.cudnn_id = (char *)ask_old("SELECT cudnn_id FROM old.environments");
    libraries.cublaslt_id = (char *)ask_old("SELECT cublaslt_id FROM old.environments");
    query.libraries = &libraries;
    query.want_plan = true;
    raw_send(&stream, &request);
    const Pretune__Entry *entry = raw_expect(&stream, 1, 1, STATUS_OK)->answer->entry;
    cr_assert_eq(entry->n_plans, 1);
    const char *data = in_hex(entry->plans[0]->data);
    stream_close(&stream);
    return data;
}

static void expect_renamed(void)
{
    cr_expect_str_eq(sql("SELECT group_concat(type) FROM (SELECT type FROM entries ORDER BY 1)"),
                     "attention_backward,attention_forward,graph");
    cr_expect_str_eq(sql("SELECT group_concat(problem) FROM entries WHERE pinned_unix_ms"),
                     BACKWARD);
    cr_expect_str_eq(sql("SELECT group_concat(problem || ' ' || algo_id) FROM bans"), FORWARD " 1");
    cr_expect_str_eq(sql("SELECT group_concat(problem) FROM lifts WHERE length(bans)"), BACKWARD);
}

/* Two of the forward graphs differ only in the order of their operations. They now have one exact
 * text, and either one's plan. */
static void expect_every_plan(void)
{
    cr_assert_str_eq(ask_old("SELECT count(*) FROM old.plans"), format("%d", STORED_PLANS));
    for (int i = 0; i < STORED_PLANS; i++) {
        const char *served = served_plan(i);
        bool has_twin = i == 0 || i == STORED_PLANS - 1;
        int twin = has_twin ? STORED_PLANS - 1 - i : i;
        cr_expect(strcmp(served, old_plan_column(i, "hex(data)")) == 0 ||
                      strcmp(served, old_plan_column(twin, "hex(data)")) == 0,
                  "plan %d", i);
    }
}

Test(attention, a_database_keeps_its_plans_pins_bans_hits_and_backlog)
{
    unpack(FIXTURE("12-attention.db.gz"), "cache.db");
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    expect_renamed();
    cr_expect_str_eq(sql("SELECT hits FROM entries WHERE problem = '" FORWARD "'"), "5");
    cr_expect_str_eq(sql("SELECT group_concat(graph) FROM backlog"),
                     "attention_forward q=2x4x132x64 dtype=bf16 layout=bshd causal=yes stats=yes "
                     "uids=1,2,3,4,6,5,9");
    expect_every_plan();
    cr_expect_eq(stat_of("jobs_started"), 0);
    assert_contains(CLI("doctor").out, "cache.db is sound\n");
}

Test(attention, a_bundle_brings_its_plans_pins_and_bans)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_exit(CLI("import", unpack(FIXTURE("12-attention.bundle.gz"), "bundle")), 0);
    expect_renamed();
    expect_every_plan();
}

Test(attention, a_lock_file_keeps_its_choice)
{
    const char *lock = in_folder("lock");

    start();
    json_t *engines = json_at(results_of(RUN(FRAMEWORK, recorded(BACKWARD))), "0.algos");
    int64_t other = int_at(engines, format("%zu", json_array_size(engines) - 1));
    cr_assert_neq(other, int_at(engines, "0"));
    assert_exit(CLI("pin", BACKWARD, format("--engine=%d", (int)other)), 0);
    summary_of(WAITING("--lock", lock, FRAMEWORK, recorded(BACKWARD)));
    daemon_stop(SIGTERM);

    /* The line is for this machine's libraries, and gets the problem's text of format 12. */
    json_t *line = json_at(json_lines(read_text(lock)), "0");
    json_t *old = json_at(json_lines(read_text(FIXTURE("12-attention.lock"))), "0");
    json_object_set(line, "problem", json_at(old, "problem"));
    char *text = json_dumps(line, 0);
    const char *locked = format("%s\n", text);
    free(text);

    struct run run = PRELOADED("--no-daemon", "--lock", write_text("old", locked), FRAMEWORK,
                               recorded(BACKWARD));
    cr_expect_eq(int_at(results_of(run), "0.built.0"), other);
    cr_expect_str_eq(read_text(in_folder("old")), locked);
}
