/* Several daemons on one database, as the jobs on a node have. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/db/peers/peers.h"
#include "tests/support/fleet.h"

SUITE(peers, 180);

#define DB in_folder("cache.db")
#define PLAIN CUED(CUE_PLAIN)
#define CONV "conv_forward x=32x64x28x28 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc"
#define PAGE_BYTES 4096
#define POLL_US 5000

/* Through a link, so that sql() finds the database too. */
static void use_job(const char *name)
{
    const char *link = in_folder(format("%s-cache.db", name));

    cr_assert(symlink("cache.db", link) == 0 || errno == EEXIST);
    use_node(name);
}

static pid_t start_job(const char *name)
{
    use_job(name);
    return daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--workers", "1"));
}

static pid_t start_profile_job(const char *name)
{
    use_job(name);
    return daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
}

static void suspend(pid_t daemon)
{
    cr_assert_eq(kill(daemon, SIGSTOP), 0);
    cr_assert_eq(waitpid(daemon, NULL, WUNTRACED), daemon);
}

static const char *served_by(const char *name, const char *problem)
{
    const char *winner = ON(name, winner_of(problem));

    cr_expect_str_eq(winner_of(problem), winner);
    return winner;
}

/* ---- The test as one more daemon ---- */

static struct peers_state *map_shared_state(void)
{
    int fd = open(format("%s-peers", DB), O_RDWR | O_CLOEXEC);
    void *state = mmap(NULL, sizeof(struct peers_state), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    cr_assert_neq(state, MAP_FAILED);
    close(fd);
    return state;
}

/* Closing the descriptor releases it. */
static int claim_mark(enum peers_mark kind, off_t number)
{
    struct flock range = {.l_type = F_WRLCK, .l_start = ((off_t)kind << 48) + number, .l_len = 1};
    int fd = open(format("%s-peers", DB), O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    cr_assert_eq(fcntl(fd, F_OFD_SETLKW, &range), 0);
    return fd;
}

/* ---- Seeing each other's changes ---- */

Test(peers, a_result_a_pin_and_a_clear_hold_for_the_next_lookup_through_another)
{
    start_job("a");
    start_job("b");
    assert_exit(CLI("get", PLAIN), 3);
    assert_exit(ON("a", CLI("tune", PLAIN)), 0);
    cr_expect_str_eq(served_by("b", PLAIN), "atomic");

    assert_exit(ON("a", CLI("pin", PLAIN, "--deterministic")), 0);
    cr_expect_str_eq(served_by("b", PLAIN), "tf32");
    assert_exit(CLI("unpin", PLAIN), 0);
    cr_expect_str_eq(served_by("a", PLAIN), "atomic");

    assert_exit(ON("b", CLI("clear")), 0);
    assert_exit(ON("a", CLI("get", PLAIN)), 3);
    cr_expect_eq(count_jobs(), 1);
}

Test(peers, a_ban_holds_for_the_next_lookup_through_another_and_so_does_lifting_it)
{
    start_profile_job("a");
    start_profile_job("b");
    assert_exit(CLI("tune", CONV), 0);
    const char *winner = served_by("b", CONV);

    assert_exit(ON("a", CLI("ban", CONV, "--engine", winner)), 0);
    cr_expect_str_neq(served_by("b", CONV), winner);
    assert_exit(ON("a", CLI("clear")), 0);
    cr_expect_str_neq(text_at(ON("b", CLI_JSON("tune", CONV)), "algo"), winner);

    assert_exit(ON("a", CLI("unban", CONV)), 0);
    assert_exit(CLI("clear"), 0);
    cr_expect_str_eq(text_at(ON("b", CLI_JSON("tune", CONV)), "algo"), winner);
}

Test(peers, counts_add_up_and_added_libraries_reach_all)
{
    start_job("a");
    assert_exit(CLI("tune", PLAIN), 0);
    start_job("b");
    served_by("a", PLAIN);
    served_by("b", PLAIN);
    await_stat("hits", 4);
    cr_expect_str_eq(sql("SELECT hits FROM entries"), "4");

    const char *folder = make_libraries("libraries", "bin/pretune");
    assert_exit(ON("a", CLI("libs", "add", folder)), 0);
    while (!strstr(ON("b", CLI("libs")).out, folder))
        usleep(POLL_US);
}

Test(peers, a_daemon_that_was_suspended_for_more_changes_than_are_kept_misses_none)
{
    pid_t b = start_job("b");

    assert_exit(CLI("tune", PLAIN), 0);
    served_by("b", PLAIN);
    await_stat("hits", 2);
    start_job("a");
    suspend(b);
    assert_exit(CLI("clear"), 0);
    struct peers_state *shared = map_shared_state();
    for (size_t i = 0; i < MAX_NOTICES; i++)
        shared->notices[i] = UINT64_MAX;
    shared->confirmed = shared->announced += MAX_NOTICES;
    kill(b, SIGCONT);
    assert_exit(ON("b", CLI("get", PLAIN)), 3);
}

Test(peers, a_change_is_seen_though_its_daemon_was_killed_right_after_the_commit)
{
    pid_t b = start_job("b");

    assert_exit(CLI("tune", PLAIN), 0);
    served_by("b", PLAIN);
    await_stat("hits", 2);
    start_job("a");
    suspend(b);
    struct peers_state *shared = map_shared_state();
    uint64_t before = shared->confirmed;
    assert_exit(CLI("pin", PLAIN, "--deterministic"), 0);
    daemon_stop(SIGKILL);
    shared->confirmed = before;
    kill(b, SIGCONT);
    while (shared->confirmed == before)
        usleep(POLL_US);
    cr_expect_str_eq(served_by("b", PLAIN), "tf32");
}

/* ---- Changing one key at once ---- */

/* Takes the turn once the counts of both daemons are written. */
static int keep_from_writing(void)
{
    ON("a", stat_of("hits"));
    ON("b", stat_of("hits"));
    int turn = claim_mark(MARK_LOCK, PEERS_WRITE_LOCK);
    map_shared_state()->locks[PEERS_WRITE_LOCK].is_awaited = false;
    return turn;
}

static void suspend_before_write(pid_t daemon, int turn)
{
    const struct peers_state *shared = map_shared_state();

    while (!shared->locks[PEERS_WRITE_LOCK].is_awaited)
        usleep(POLL_US);
    suspend(daemon);
    close(turn);
}

/* Daemon b begins its change with the quick entry, and writes it after a's exhaustive one. */
static void overtake(pid_t b, const char *command)
{
    int turn = keep_from_writing();
    struct run change = CLI_START(command, PLAIN);

    suspend_before_write(b, turn);
    assert_exit(ON("a", CLI("tune", PLAIN, "--effort=exhaustive")), 0);
    kill(b, SIGCONT);
    assert_exit(run_wait(change), 0);
    cr_expect(true_at(ON("a", CLI_JSON("get", PLAIN)), "exhaustive"));
    cr_expect(true_at(ON("b", CLI_JSON("get", PLAIN)), "exhaustive"));
}

Test(peers, a_pin_from_an_outdated_entry_keeps_the_better_result)
{
    start_job("a");
    pid_t b = start_job("b");
    assert_exit(CLI("tune", PLAIN), 0);
    overtake(b, "pin");
    cr_expect_str_eq(sql("SELECT sum(pinned) FROM candidates"), "1");
}

Test(peers, an_unpin_from_an_outdated_entry_keeps_the_better_result)
{
    start_job("a");
    pid_t b = start_job("b");
    assert_exit(CLI("pin", PLAIN), 0);
    overtake(b, "unpin");
    cr_expect_str_eq(sql("SELECT sum(pinned) FROM candidates"), "0");
}

Test(peers, a_result_that_a_pin_overtakes_is_stored_with_the_pin)
{
    const char *problem = CUED(CUE_LONG_SEARCH);

    start_job("a");
    pid_t b = start_job("b");
    assert_exit(CLI("tune", problem), 0);
    struct run search = CLI_START("tune", problem, "--effort=exhaustive");
    await_jobs(2);
    int turn = keep_from_writing();
    write_text("go", "");
    suspend_before_write(b, turn);
    assert_exit(ON("a", CLI("pin", problem, "--deterministic")), 0);
    kill(b, SIGCONT);
    assert_exit(run_wait(search), 0);
    json_t *answer = CLI_JSON("get", problem);
    cr_expect(true_at(answer, "exhaustive") && true_at(answer, "pinned"));
    cr_expect_eq(count_jobs(), 2);
    cr_expect_str_eq(served_by("b", problem), "tf32");
}

/* ---- Ending, and keeping others waiting ---- */

Test(peers, daemons_that_are_killed_as_they_write_harm_no_other)
{
    const char *list = write_list("list", 600);

    start_job("steady");
    struct run steady = CLI_START("warm", list);
    for (int round = 0; round < 8; round++) {
        const char *pinned = format("matmul m=%d n=16 k=1", 1 + round);
        start_job("brief");
        assert_exit(CLI("pin", pinned, "--deterministic"), 0);
        struct run brief = CLI_START("warm", list);
        usleep(20000 * (useconds_t)round);
        daemon_stop(round % 4 == 3 ? SIGTERM : SIGKILL);
        run_wait(brief);
        cr_expect_str_eq(served_by("steady", pinned), "tf32");
    }
    assert_exit(run_wait(steady), 0);
    cr_expect_eq(stat_of("entries"), 608);
    cr_expect_null(strstr(daemon_log(), "error"), "%s", daemon_log());
    cr_expect_str_eq(sql("PRAGMA integrity_check"), "ok");
}

Test(peers, many_start_at_once_on_an_earlier_format)
{
    const char *const names[] = {"a", "b", "c", "d", "e", "f"};

    assert_exit(RUN("cp", in_build("tests/shipped/tests/fixtures/6.db"), DB), 0);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        ON(names[i],
           daemon_launch(ARGUMENTS(in_build("bin/pretuned"), "--db", DB, SCRIPTED_ARGUMENTS)));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        ON(names[i], await_log("listening on"));
        assert_exit(CLI("tune", format("matmul m=%zu n=24 k=1", i + 1)), 0);
        cr_expect_eq(stat_of("entries"), 7 + (int64_t)i);
    }
}

Test(peers, during_a_long_write_of_another_only_writes_wait)
{
    start_job("a");
    assert_exit(CLI("tune", PLAIN), 0);
    struct peers_state *shared = map_shared_state();
    int turn = claim_mark(MARK_LOCK, PEERS_WRITE_LOCK);
    pid_t beating = fork();
    for (int i = 0; beating == 0; i++, usleep(100000)) {
        shared->locks[PEERS_WRITE_LOCK].heartbeat++;
        if (i == 1800 || getppid() == 1)
            _exit(0);
    }
    struct run tuning = CLI_START("tune", "matmul m=1 n=2 k=1");
    cr_expect_str_eq(served_by("a", PLAIN), "atomic");
    cr_expect_eq(stat_of("entries"), 1);
    start_profile_job("b");
    cr_expect_eq(stat_of("entries"), 1);

    sleep(6);
    kill(beating, SIGKILL);
    waitpid(beating, NULL, 0);
    close(turn);
    assert_exit(run_wait(tuning), 0);
}

Test(peers, one_that_is_suspended_as_it_writes_stops_no_hit)
{
    start_job("a");
    assert_exit(CLI("tune", PLAIN), 0);
    int turn = claim_mark(MARK_LOCK, PEERS_WRITE_LOCK);
    assert_refused(CLI("tune", "matmul m=1 n=2 k=1"), 1, "another pretuned was suspended");
    cr_expect_str_eq(served_by("a", PLAIN), "atomic");
    close(turn);
    assert_exit(CLI("tune", "matmul m=1 n=2 k=1"), 0);
    await_stat("hits", 2);
}

/* ---- Daemons that cannot share ---- */

#define DAEMON RUN(in_build("bin/pretuned"), "--db", DB, SCRIPTED_ARGUMENTS)

Test(peers, none_runs_beside_one_that_locks_the_database_for_itself)
{
    int lock = open(format("%s.lock", DB), O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    cr_assert_eq(flock(lock, LOCK_EX | LOCK_NB), 0);
    assert_refused(DAEMON, 1, "and cannot share it");
    cr_expect_neq(access(DB, F_OK), 0);
    flock(lock, LOCK_UN);
    start_job("a");
    cr_expect_neq(flock(lock, LOCK_EX | LOCK_NB), 0);
}

Test(peers, the_database_is_not_migrated_under_a_daemon_that_runs)
{
    assert_exit(RUN("cp", in_build("tests/shipped/tests/fixtures/6.db"), DB), 0);
    claim_mark(MARK_DAEMON, 0);
    assert_refused(DAEMON, 1, "an earlier version of pretuned is using the database");
    cr_expect_str_eq(sql("PRAGMA user_version"), "6");
}

Test(peers, a_database_that_another_host_is_using_is_left_to_it)
{
    static const char script[] = "mount -t tmpfs none /var/tmp && exec \"$@\"";

    claim_mark(MARK_HOST, 1);
    assert_refused(DAEMON, 1, "on another host");
    require("needs mount namespaces", ARGUMENTS("unshare", "-rm", "sh", "-c", script, "-", "true"));
    daemon_launch(ARGUMENTS("unshare", "-rm", "sh", "-c", script, "-", in_build("bin/pretuned"),
                            "--db", DB, "--linger-ms=600000", SCRIPTED_ARGUMENTS));
    await_log("with the database /var/tmp/pretune-0/cache.db");
    assert_exit(CLI("tune", PLAIN), 0);
    cr_expect_neq(access(DB, F_OK), 0);
}

/* ---- Replacing the file ---- */

static void make_damaged_database(void)
{
    char junk[PAGE_BYTES];

    start_job("a");
    assert_exit(CLI("warm", write_list("list", 200)), 0);
    cr_assert_eq(daemon_stop(SIGTERM), 0);
    const char *page = sql("SELECT pageno FROM dbstat WHERE name = 'plans' AND pagetype = 'leaf' "
                           "ORDER BY path LIMIT 1 OFFSET 1");
    int fd = open(DB, O_WRONLY | O_CLOEXEC);
    memset(junk, 0x5a, sizeof junk);
    cr_assert_eq(pwrite(fd, junk, sizeof junk, (strtol(page, NULL, 10) - 1) * PAGE_BYTES),
                 PAGE_BYTES);
    close(fd);
}

static size_t count_set_aside(void)
{
    glob_t found = {0};

    glob(format("%s.damaged-*[Z0-9]", DB), 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

Test(peers, one_salvages_and_all_go_on_in_the_new_file)
{
    make_damaged_database();
    start_job("a");
    start_job("b");
    pid_t c = start_job("c");
    assert_exit(CLI("pin", PLAIN, "--deterministic"), 0);
    stat_of("hits");
    suspend(c);
    struct run first = ON("a", CLI_START("warm", in_folder("list")));
    assert_exit(ON("b", CLI("warm", in_folder("list"))), 0);
    assert_exit(run_wait(first), 0);
    kill(c, SIGCONT);

    cr_expect_eq(count_set_aside(), 1);
    cr_expect_str_eq(served_by("a", PLAIN), "tf32");
    assert_exit(ON("c", CLI("unpin", PLAIN)), 0);
    cr_assert_eq(daemon_stop(SIGTERM), 0);
    cr_expect_str_eq(served_by("b", PLAIN), "atomic");
    cr_expect_eq(stat_of("entries"), 200);
    cr_expect_str_eq(sql("PRAGMA integrity_check"), "ok");
}

static void finish_replacement(bool was_set_aside)
{
    start_job("a");
    assert_exit(CLI("pin", PLAIN, "--deterministic"), 0);
    sql(format("VACUUM INTO '%s.replacement'", DB));
    assert_exit(CLI("unpin", PLAIN), 0);
    daemon_stop(SIGKILL);
    if (was_set_aside)
        cr_assert_eq(rename(DB, format("%s.damaged-1", DB)), 0);
    start_job("a");
    cr_expect_str_eq(winner_of(PLAIN), "tf32");
    cr_expect_eq(count_set_aside(), 1);
}

Test(peers, a_salvage_that_was_killed_before_it_moved_the_old_file_is_finished)
{
    finish_replacement(false);
}

Test(peers, a_salvage_that_was_killed_after_it_moved_the_old_file_is_finished)
{
    finish_replacement(true);
}

Test(peers, all_move_to_a_new_database_if_theirs_was_removed)
{
    start_job("a");
    assert_exit(CLI("tune", PLAIN), 0);
    cr_assert_eq(unlink(DB), 0);
    start_job("b");
    assert_exit(CLI("get", PLAIN), 3);
    assert_exit(ON("a", CLI("tune", "matmul m=1 n=2 k=1")), 0);
    assert_exit(CLI("get", PLAIN), 3);
    assert_exit(ON("b", CLI("get", "matmul m=1 n=2 k=1")), 0);
}

/* ---- The backlog ---- */

static void occupy_gpus(bool are_occupied)
{
    for (int gpu = 0; gpu < 3; gpu++)
        if (are_occupied)
            write_text(format(OCCUPIED_FLAG, gpu), "");
        else
            unlink(in_folder(format(OCCUPIED_FLAG, gpu)));
}

/* A daemon takes the list of its GPUs from the database. */
static void start_job_with_gpu(const char *name, int gpu)
{
    use_job(name);
    if (access(DB, F_OK) != 0) {
        start_job(name);
        assert_exit(CLI("get", PLAIN), 3);
        cr_assert_eq(daemon_stop(SIGTERM), 0);
        assert_exit(RUN("cp", DB, in_folder("gpus.db")), 0);
    }
    sql(format("ATTACH '%s' AS known; DELETE FROM main.devices; "
               "INSERT INTO main.devices SELECT * FROM known.devices WHERE ordinal = %d",
               in_folder("gpus.db"), gpu));
    start_job(name);
}

Test(peers, no_row_of_the_backlog_is_tuned_twice)
{
    occupy_gpus(true);
    start_job("a");
    assert_exit(CLI("warm", "--background", write_list("list", 150)), 0);
    start_job("b");
    start_job("c");
    occupy_gpus(false);
    await_stat("entries", 150);
    cr_expect_eq(count_jobs(), 150);
}

Test(peers, the_row_of_a_killed_daemon_goes_to_another)
{
    start_job("a");
    start_job("b");
    assert_exit(ON("a", CLI("tune", CUED(CUE_HELD), "--background")), 0);
    await_jobs(1);
    sleep(2);
    cr_expect_eq(count_jobs(), 1);
    cr_assert_eq(ON("b", stat_of("jobs_started")), 0);
    ON("a", daemon_stop(SIGKILL));
    await_jobs(2);
    write_text("go", "");
    ON("b", await_stat("entries", 1));
}

Test(peers, rows_stay_with_the_daemon_that_sees_their_gpu_and_then_go_to_one_of_that_model)
{
    write_text(format(OCCUPIED_FLAG, 0), "");
    start_job_with_gpu("owner", 0);
    assert_exit(CLI("warm", "--background", write_list("list", 100)), 0);
    start_job_with_gpu("alike", 1);
    start_job_with_gpu("unlike", 2);
    sleep(2);
    cr_expect(stat_of("backlog.quick") == 0 && stat_of("backlog.set_aside") == 0);
    cr_expect_eq(ON("alike", stat_of("backlog.quick")), 0);
    cr_expect_eq(ON("owner", stat_of("backlog.quick")), 100);
    cr_expect_eq(count_jobs(), 0);

    daemon_stop(SIGKILL);
    ON("alike", await_stat("entries", 100));
    cr_expect_eq(ON("unlike", stat_of("jobs_started")), 0);
    cr_expect_null(strstr(daemon_log(), "cannot tune"));
}
