/* Nodes that share a real Redis server. */
#include <netinet/in.h>
#include <signal.h>
#include <unistd.h>

#include "tests/support/editing.h"
#include "tests/support/fleet.h"

SUITE(tier, 90);

#define PLAIN CUED(CUE_PLAIN)
#define HELD CUED(CUE_HELD)
#define SECRET "open-sesame"

/* Only a test of timeouts is to meet one. */
#define TIER "--tier-address", in_folder("redis"), "--tier-sync-ms=20", "--tier-timeout-ms=30000"
#define REDIS(...) RUN("redis-cli", "-s", in_folder("redis"), __VA_ARGS__).out

#define CRASH CUED(CUE_CRASH)
#define DOCUMENTED_ACL                                                                       \
    "~pretune:* +info +eval +time +get +mget +set +del +hget +hmget +hset +zadd +zrevrange " \
    "+zrangebyscore"

static struct run server;

static void server_start(const char *more)
{
    if (RUN("redis-server", "--version").exit_code != 0)
        SKIP("needs redis-server");
    const char *config = format("port 0\nunixsocket %s\nsave \"\"\ndir %s\n%s\n",
                                in_folder("redis"), in_folder(""), more);
    server = run_start(ARGUMENTS("redis-server", write_text("redis.conf", config)), NULL);
    while (!*REDIS("PING"))
        usleep(5000);
}

static void server_kill(void)
{
    kill(server.pid, SIGKILL);
    run_wait(server);
}

static void await_connected(bool connected)
{
    while (true_at(CLI_JSON("stats"), "tier.connected") != connected)
        usleep(5000);
}

static size_t count_keys(const char *pattern)
{
    return count_lines(REDIS("--scan", "--pattern", pattern));
}

static void await_keys(const char *pattern, size_t count)
{
    while (count_keys(pattern) != count)
        usleep(5000);
}

Test(tier, a_fleet_tunes_each_problem_once_and_agrees)
{
    const char *list = write_list("list", 60);
    struct run warms[4];

    server_start("");
    for (int i = 0; i < 4; i++)
        (i % 2 ? fussy_node_start : node_start)(format("%d", i), ARGUMENTS(TIER));
    for (int i = 0; i < 4; i++)
        warms[i] = ON(format("%d", i), CLI_START("warm", list));
    for (int i = 0; i < 4; i++) {
        use_node(format("%d", i));
        assert_exit(run_wait(warms[i]), 0);
        assert_exit(CLI("export", "--no-plans", in_folder(format("%d.bundle", i))), 0);
        assert_same_file(in_folder(format("%d.bundle", i)), in_folder("0.bundle"));
    }
    cr_expect_eq(count_jobs(), 60);
    await_keys("pretune:1:lease:*", 0);

    node_start("late", ARGUMENTS(TIER));
    cr_expect(true_at(CLI_JSON("get", PLAIN), "cached"));
    cr_expect_eq(int_at(CLI_JSON("warm", list), "cached"), 60);
    cr_expect(stat_of("tier.fetched") == 60 && stat_of("hits") == 61 &&
              stat_of("jobs_started") == 0);
    node_start("apart", ARGUMENTS(TIER, "--tier-prefix=other"));
    assert_exit(CLI("get", PLAIN), 3);
}

Test(tier, a_lease_outlasts_its_term_while_its_holder_lives)
{
    server_start("");
    node_start("a", ARGUMENTS(TIER, "--tier-lease-ms=900"));
    struct run first = CLI_START("tune", HELD);
    await_jobs(1);
    fussy_node_start("b", ARGUMENTS(TIER));
    struct run second = CLI_START("--json", "tune", HELD);
    await_stat("tier.jobs_waiting", 1);
    assert_exit(CLI("tune", PLAIN), 0);
    sleep(2);
    write_text("go", "");
    assert_exit(run_wait(first), 0);
    cr_expect_str_eq(text_at(json_of(run_wait(second), 0), "algo"), "atomic");
    cr_expect_eq(count_jobs(), 2);
}

Test(tier, another_node_takes_over_from_a_holder_that_dies_or_stops)
{
    server_start("");
    node_start("a", ARGUMENTS(TIER, "--tier-lease-ms=900"));
    assert_exit(CLI("tune", "--background", HELD), 0);
    await_jobs(1);
    node_start("b", ARGUMENTS(TIER, "--tier-lease-ms=600000"));
    assert_exit(CLI("tune", "--background", HELD), 0);
    await_stat("tier.jobs_waiting", 1);
    ON("a", daemon_stop(SIGKILL));
    await_jobs(2);

    node_start("c", ARGUMENTS(TIER));
    struct run waiting = CLI_START("tune", HELD);
    await_stat("tier.jobs_waiting", 1);
    cr_expect_eq(ON("b", daemon_stop(SIGTERM)), 0);
    write_text("go", "");
    assert_exit(run_wait(waiting), 0);
    cr_expect_eq(count_jobs(), 3);
}

Test(tier, an_outdated_entry_gives_way_to_a_current_one_that_was_extended_less_often)
{
    server_start("");
    node_start("a", ARGUMENTS(TIER));
    assert_exit(CLI("tune", PLAIN), 0);
    await_keys("*record*", 1);
    const char *bundle = export_as("a.bundle");
    node_start("b", NULL);
    assert_exit(CLI("import", bundle), 0);
    daemon_stop(SIGTERM);
    sql_with_checksums("UPDATE entries SET searched = NULL, revision = 2");
    node_start("b", ARGUMENTS(TIER));
    while (true_at(CLI_JSON("get", PLAIN), "outdated"))
        usleep(5000);
    cr_expect_eq(count_jobs(), 1);
}

Test(tier, a_job_that_fails_gives_its_lease_up)
{
    server_start("");
    node_start("a", ARGUMENTS(TIER, "--tier-lease-ms=600000"));
    assert_refused(CLI("tune", CUED(CUE_SHORTAGE)), 1, "the GPU is full");
    await_keys("*lease*", 0);
    cr_expect_eq(count_keys("*record*"), 0);
}

Test(tier, nodes_that_tuned_apart_agree_once_the_server_is_back)
{
    server_start("");
    node_start("a", ARGUMENTS(TIER));
    assert_exit(CLI("tune", CUED(CUE_CRASH)), 0);
    struct run holder = CLI_START("tune", HELD);
    fussy_node_start("b", ARGUMENTS(TIER));
    await_keys("*lease*", 1);
    struct run waiter = CLI_START("tune", HELD);
    await_stat("tier.jobs_waiting", 1);
    server_kill();
    await_stat("jobs_started", 1);
    write_text("go", "");
    assert_exit(run_wait(holder), 0);
    assert_exit(run_wait(waiter), 0);
    cr_expect_str_eq(text_at(CLI_JSON("tune", PLAIN), "algo"), "tf32");
    cr_expect_eq(stat_of("tier.unpublished"), 2);
    assert_contains(CLI("stats").out, "The tier is not connected");
    daemon_stop(SIGKILL);
    cr_expect_str_eq(text_at(ON("a", CLI_JSON("tune", PLAIN)), "algo"), "atomic");

    server_start("");
    await_keys("*record*", 3);
    await_stat("tier.unpublished", 0);
    fussy_node_start("b", ARGUMENTS(TIER));
    await_stat("tier.unpublished", 0);
    ON("a", await_winner(PLAIN, "tf32"));
    const char *of_b = ON("b", winner_of(HELD));
    while (strcmp(ON("a", winner_of(HELD)), of_b) != 0)
        of_b = ON("b", winner_of(HELD));
    use_node("b");
    assert_contains(CLI("explain", CUED(CUE_CRASH)).out, "not in the cache");
    assert_exit(CLI("get", CUED(CUE_CRASH)), 0);
    cr_expect_eq(stat_of("bans"), 1);
}

Test(tier, a_hung_server_costs_a_hit_nothing_and_a_miss_one_timeout)
{
    server_start("");
    node_start("a", ARGUMENTS(TIER, "--tier-timeout-ms=300", "--tier-sync-ms=600000"));
    assert_exit(CLI("tune", PLAIN), 0);
    await_stat("tier.unpublished", 0);
    int64_t before = stat_of("tier.timeouts");
    kill(server.pid, SIGSTOP);
    assert_exit(CLI("tune", PLAIN), 0);
    cr_expect_eq(stat_of("tier.timeouts"), before);
    assert_exit(CLI("tune", "matmul m=100 n=8 k=1"), 0);
    assert_exit(CLI("warm", write_list("list", 5)), 0);
    assert_exit(CLI("get", "matmul m=200 n=8 k=1"), 3);
    cr_expect_leq(stat_of("tier.timeouts"), before + 1);
    cr_expect_eq(stat_of("tier.unpublished"), 5);

    kill(server.pid, SIGCONT);
    daemon_stop(SIGTERM);
    node_start("a", ARGUMENTS(TIER));
    await_keys("*record*", 6);
}

Test(tier, a_server_that_hangs_during_a_wait_lets_the_waiter_go)
{
    server_start("");
    node_start("a", ARGUMENTS(TIER));
    assert_exit(CLI("tune", "--background", HELD), 0);
    await_jobs(1);
    node_start("b", ARGUMENTS(TIER, "--tier-timeout-ms=1500"));
    assert_exit(CLI("tune", "--background", HELD), 0);
    await_stat("tier.jobs_waiting", 1);
    kill(server.pid, SIGSTOP);
    await_jobs(2);
}

Test(tier, plans_travel_only_between_nodes_that_share_them)
{
    server_start("");
    node_start("private", ARGUMENTS(TIER));
    assert_exit(CLI("tune", PLAIN), 0);
    node_start("giver", ARGUMENTS(TIER, "--tier-plans=yes"));
    assert_exit(CLI("tune", PLAIN), 0);
    assert_exit(CLI("tune", CUED(CUE_CRASH)), 0);
    cr_expect_str_eq(sql("SELECT count(*) FROM plans"), "1");
    node_start("taker", ARGUMENTS(TIER, "--tier-plans=Yes"));
    assert_exit(CLI("get", CUED(CUE_CRASH)), 0);
    cr_expect_str_eq(sql("SELECT CAST(data AS TEXT) FROM plans"), SCRIPTED_PLAN);
    assert_exit(ON("private", CLI("get", CUED(CUE_CRASH))), 0);
    cr_expect_str_eq(sql("SELECT count(*) FROM plans"), "1");
}

Test(tier, pins_retunes_and_imports_reach_the_nodes_that_hold_the_entry)
{
    server_start("");
    node_start("a", ARGUMENTS(TIER));
    assert_exit(CLI("tune", PLAIN), 0);
    fussy_node_start("b", ARGUMENTS(TIER));
    cr_expect_str_eq(winner_of(PLAIN), "atomic");
    assert_exit(CLI("pin", PLAIN, "--workspace-limit=16"), 0);
    ON("a", await_winner(PLAIN, "plain"));
    assert_exit(CLI("unpin", PLAIN), 0);
    ON("b", await_winner(PLAIN, "atomic"));
    assert_exit(CLI("retune"), 0);
    ON("a", await_winner(PLAIN, "tf32"));

    node_start("alone", NULL);
    assert_exit(CLI("pin", PLAIN), 0);
    const char *bundle = export_as("bundle");
    assert_exit(ON("a", CLI("import", bundle)), 0);
    ON("b", await_winner(PLAIN, "atomic"));
}

Test(tier, a_ban_that_is_lifted_on_one_node_is_lifted_on_all)
{
    server_start("");
    node_start("a", ARGUMENTS(TIER));
    assert_exit(CLI("tune", CUED(CUE_CRASH)), 0);
    node_start("b", ARGUMENTS(TIER));
    assert_exit(CLI("get", CUED(CUE_CRASH)), 0);
    cr_expect_eq(int_at(CLI_JSON("unban", CUED(CUE_CRASH)), "changed"), 1);
    ON("a", await_stat("bans", 0));
    await_stat("tier.unpublished", 0);
    ON("b", await_stat("tier.unpublished", 0));
    cr_expect_eq(stat_of("bans"), 0);
    assert_exit(CLI("tune", CUED(CUE_CRASH)), 0);
    ON("a", await_stat("bans", 1));
}

Test(tier, a_noisy_extension_is_kept_where_it_was_made)
{
    server_start("");
    node_start("a", ARGUMENTS(TIER));
    assert_exit(CLI("tune", PLAIN), 0);
    write_text(format(BUSY_FLAG, 0), "");
    write_text(format(OCCUPIED_FLAG, 0), "");
    cr_expect_str_eq(text_at(CLI_JSON("tune", PLAIN, "--workspace-limit=64GiB"), "algo"), "huge");
    await_stat("tier.unpublished", 0);
    assert_exit(CLI("get", PLAIN, "--workspace-limit=64GiB"), 0);
}

Test(tier, a_value_that_is_damaged_or_of_another_key_is_replaced)
{
    static const char *const scripts[] = {
        "redis.call('HSET', KEYS[1], 'record', 'junk')",
        "redis.call('HSET', KEYS[1], 'record', (redis.call('HGET', KEYS[1], "
        "'record'):gsub('atomic', 'atomix')))",
        "redis.call('HSET', KEYS[1], 'record', redis.call('HGET', KEYS[2], 'record'))",
    };
    static const char *const causes[] = {"is not a bundle", "checksum does not match",
                                         "of another key"};

    server_start("");
    node_start("a", ARGUMENTS(TIER));
    assert_exit(CLI("tune", PLAIN), 0);
    const char *key = strtok((char *)REDIS("KEYS", "*record*"), "\n");
    assert_exit(CLI("tune", CUED(CUE_CRASH)), 0);
    const char *both = REDIS("KEYS", "*record*");
    const char *other = strtok((char *)both + (strstr(both, key) == both ? strlen(key) : 0), "\n");
    daemon_stop(SIGTERM);
    for (int i = 0; i < 3; i++) {
        cr_assert_null(strstr(REDIS("EVAL", scripts[i], "2", key, other), "ERR"));
        node_start(format("%d", i), ARGUMENTS(TIER));
        assert_exit(CLI("get", PLAIN), 3);
        assert_contains(daemon_log(), causes[i]);
        cr_expect_eq(stat_of("entries"), 0);
        cr_expect_not(true_at(CLI_JSON("tune", PLAIN), "cached"));
        daemon_stop(SIGTERM);
    }
    node_start("b", ARGUMENTS(TIER));
    assert_exit(CLI("get", PLAIN), 0);
    assert_contains(REDIS("SET", other, "of another type"), "OK");
    assert_exit(CLI("tune", CUED(CUE_CRASH)), 0);
    assert_contains(daemon_log(), "WRONGTYPE");
}

Test(tier, the_documented_user_is_let_in_and_no_secret_is_logged)
{
    server_start("requirepass " SECRET "\nuser tuner on >" SECRET "-2 " DOCUMENTED_ACL);
    const char *secret = write_text("secret", "\xef\xbb\xbf" SECRET "-2\r\n");
    const char *configs[] = {
        "password = \"" SECRET "\"",
        format("user = tuner\npassword-file = %s", secret),
        "password = " SECRET "-wrong",
        "",
    };

    for (int i = 0; i < 4; i++) {
        const char *config = write_text("config", format("[tier]\n%s\n", configs[i]));
        node_start(format("%d", i), ARGUMENTS(TIER, "--config", config));
        cr_expect_eq(true_at(CLI_JSON("tune", PLAIN), "cached"), i == 1);
        if (i == 1)
            assert_exit(CLI("retune"), 0);
        await_connected(i < 2);
        cr_expect_null(strstr(daemon_log(), SECRET));
        cr_expect_null(strstr(daemon_log(), "refuses a request"), "%s", daemon_log());
    }
    assert_contains(daemon_log(), "it may need a password");
    assert_contains(ON("2", daemon_log()), "does not accept the user and the password");
}

static int free_port(void)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    cr_assert(fd >= 0 && bind(fd, (struct sockaddr *)&address, size) == 0 &&
              getsockname(fd, (struct sockaddr *)&address, &size) == 0);
    close(fd);
    return ntohs(address.sin_port);
}

Test(tier, a_server_on_tcp_is_found_by_name_whenever_it_starts)
{
    int port = free_port();
    const char *config = format("bind 127.0.0.1\nport %d", port);

    node_start("a", ARGUMENTS(TIER, "--tier-address", format("localhost:%d", port)));
    assert_exit(CLI("tune", PLAIN), 0);
    assert_contains(daemon_log(), "Connection refused");
    for (int i = 0; i < 2; i++) {
        server_start(config);
        await_keys("*record*", 1);
        node_start(format("%d", i),
                   ARGUMENTS(TIER, "--tier-address", format("127.0.0.1:%d", port)));
        assert_exit(CLI("get", PLAIN), 0);
        daemon_stop(SIGTERM);
        server_kill();
        ON("a", await_connected(false));
    }
}

/* ---- A server that loses data. The nodes have no more than the documented ACL. ---- */

#define CONV "conv_forward x=64x256x14x14 k=256 filter=3x3 pad=1 dtype=f16 layout=nhwc"
#define TUNER_CONFIG "user tuner on >" SECRET " " DOCUMENTED_ACL
#define AS_TUNER \
    "--config", write_text("tuner", "[tier]\nuser = tuner\npassword = " SECRET "\n"), TIER

static void profile_node_start(const char *name, const char *more)
{
    use_node(name);
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS, AS_TUNER, more));
}

static void evict_records(void)
{
    (void)REDIS(
        "EVAL",
        "for _, key in ipairs(redis.call('KEYS', '*record*')) do redis.call('DEL', key) end", "0");
}

static void await_other_winner(const char *algo)
{
    while (strcmp(text_at(CLI_JSON("tune", CONV), "algo"), algo) == 0)
        usleep(5000);
}

Test(tier, a_ban_spreads_although_the_record_was_evicted)
{
    server_start(TUNER_CONFIG);
    profile_node_start("a", NULL);
    const char *algo = text_at(CLI_JSON("tune", CONV), "algo");
    profile_node_start("b", NULL);
    cr_expect_str_eq(winner_of(CONV), algo);
    await_stat("tier.unpublished", 0);
    evict_records();
    assert_exit(ON("a", CLI("ban", CONV, "--engine", algo)), 0);
    ON("b", await_other_winner(algo));
    cr_expect_null(strstr(daemon_log(), "refuses a request"), "%s", daemon_log());
}

Test(tier, a_ban_without_an_entry_is_published_and_is_put_back_when_it_is_evicted)
{
    node_start("a", NULL);
    assert_exit(CLI("tune", CRASH), 0);
    assert_exit(CLI("clear"), 0);
    daemon_stop(SIGTERM);
    server_start(TUNER_CONFIG);
    node_start("a", ARGUMENTS(AS_TUNER));
    await_keys("*record*", 1);
    await_stat("tier.unpublished", 0);
    evict_records();
    await_keys("*record*", 1);

    node_start("b", ARGUMENTS(AS_TUNER));
    assert_exit(CLI("get", CRASH), 3);
    cr_expect_eq(stat_of("bans"), 1);
    cr_expect_eq(int_at(CLI_JSON("unban", CRASH), "changed"), 1);
    ON("a", await_stat("bans", 0));
    cr_expect_eq(stat_of("entries"), 0);
}

Test(tier, everything_is_published_again_after_flushall)
{
    server_start(TUNER_CONFIG);
    node_start("a", ARGUMENTS(AS_TUNER));
    assert_exit(CLI("warm", write_list("list", 5)), 0);
    await_keys("*record*", 5);
    await_stat("tier.unpublished", 0);
    assert_contains(REDIS("FLUSHALL"), "OK");
    await_keys("*record*", 5);

    /* Also if another node has used the server before this one notices. */
    await_stat("tier.unpublished", 0);
    daemon_stop(SIGTERM);
    assert_contains(REDIS("FLUSHALL"), "OK");
    node_start("b", ARGUMENTS(AS_TUNER));
    assert_exit(CLI("tune", CRASH), 0);
    node_start("a", ARGUMENTS(AS_TUNER));
    await_keys("*record*", 6);
}

Test(tier, an_entry_from_an_image_hears_of_an_earlier_ban)
{
    server_start(TUNER_CONFIG);
    profile_node_start("a", NULL);
    const char *algo = text_at(CLI_JSON("tune", CONV), "algo");
    const char *image = export_as("image.bundle");
    assert_exit(CLI("ban", CONV, "--engine", algo), 0);
    await_stat("tier.unpublished", 0);
    daemon_stop(SIGTERM);
    profile_node_start("b", format("--bundle=%s", image));
    await_other_winner(algo);
}

/* The address is a link, which moves as a name in the DNS would. */
Test(tier, a_node_leaves_a_server_that_has_become_a_replica_and_finds_the_new_one)
{
    const char *address = in_folder("address");
    int port = free_port();

    server_start(TUNER_CONFIG);
    cr_assert_eq(rename(in_folder("redis"), in_folder("old")), 0);
    cr_assert_eq(symlink("old", address), 0);
    server_start(format(TUNER_CONFIG "\nbind 127.0.0.1\nport %d", port));
    node_start("a", ARGUMENTS(AS_TUNER, "--tier-address", address));
    assert_exit(CLI("tune", PLAIN), 0);
    await_stat("tier.unpublished", 0);

    assert_contains(
        RUN("redis-cli", "-s", in_folder("old"), "REPLICAOF", "127.0.0.1", format("%d", port)).out,
        "OK");
    await_connected(false);
    await_log("it is a read-only replica");
    assert_exit(CLI("tune", CRASH), 0);
    cr_expect_not(true_at(CLI_JSON("stats"), "tier.connected"));
    cr_assert(unlink(address) == 0 && symlink("redis", address) == 0);
    await_keys("*record*", 2);
}

Test(tier, it_is_off_by_default)
{
    node_start("a", NULL);
    cr_expect(json_is_null(json_at(CLI_JSON("stats"), "tier")));
}

Test(tier, a_provisional_entry_is_not_published)
{
    node_start("a", NULL);
    assert_exit(CLI("tune", PLAIN, "--effort=heuristic"), 0);
    daemon_stop(SIGTERM);
    sql_with_checksums("UPDATE entries SET stale = 1");
    server_start("");
    node_start("a", ARGUMENTS(TIER));
    await_connected(true);
    assert_exit(CLI("get", PLAIN), 3);
    await_stat("tier.unpublished", 0);
    cr_expect_eq(stat_of("tier.published"), 0);
    assert_exit(CLI("tune", PLAIN), 0);
    await_stat("tier.published", 1);
}
