/* The command lines of both programs, and lists of problems. */
#include <signal.h>

#include "tests/support/harness.h"
#include "tests/support/script.h"

SUITE(cli, 60);

#define FIRST "matmul m=1 n=2 k=1 trans=nn dtype=f32"
#define SECOND "transpose x=2x3 perm=1,0 dtype=f16"

Test(cli, lists_read_the_same_however_they_were_saved)
{
    static const char *const variants[] = {
        FIRST "\n" SECOND,
        "\xef\xbb\xbf# layers\r\n\r\n" FIRST "\r\n" SECOND "  # last\r\n",
        "# old line ends\r" FIRST "\r" SECOND "\r",
        " \t\n\tMATMUL\tK=1  M=1 N=2\n\xef\xbb\xbf"
        "Transpose DTYPE=FP16 x=2X3 perm=1,0 \n\n" FIRST "\n",
    };

    for (size_t i = 0; i < sizeof variants / sizeof variants[0]; i++) {
        struct run run = CLI("problems", write_text("list", variants[i]));
        assert_exit(run, 0);
        cr_expect_str_eq(run.out, FIRST "\n" SECOND "\n");
    }
    struct run piped =
        run_start(ARGUMENTS(in_build("bin/pretune"), "problems", "--json", "-"), in_folder("list"));
    cr_expect_str_eq(text_at(json_of(run_wait(piped), 0), "1"), SECOND);
}

Test(cli, what_is_not_a_list_is_refused_with_its_cause)
{
    assert_refused(CLI("problems", write_file("wide", "\xff\xfem\0a\0t\0", 8)), 2,
                   "wide:1: a NUL byte, so this is UTF-16");
    assert_refused(CLI("problems", write_text("endless", format("%2000000s", ""))), 2,
                   "a line of over 1.0 MiB");
    assert_refused(CLI("problems", write_text("empty", "# soon\n")), 0,
                   "empty: warning: it holds no problem");
    assert_refused(CLI("problems", in_folder("")), 2, "Is a directory");
    struct run run = CLI(
        "problems", write_text("long", format("%5000s" FIRST "\n" SECOND " #%5000s\n", "", "")));
    assert_refused(run, 2, "long:1: the problem is longer than the limit");
    cr_expect_str_eq(run.out, SECOND "\n");
}

Test(cli, warm_names_bad_lines_and_tunes_the_rest)
{
    const char *list =
        write_text("layers.txt", FIRST
                   "\r\n\r\nconv_forward x=1x64x8x8 k=10 filter=3 groups=5\r\n" SECOND "\r\n");

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    struct run run = CLI("warm", in_folder("absent.txt"), list);
    assert_refused(run, 2, format("%s:3: groups=5 does not divide the 64 input channels\n", list));
    assert_contains(run.err, "absent.txt: cannot read: No such file");
    assert_contains(run.out, "2 new, 0 from the cache; 2 more could not be read");
    cr_expect(!strchr(run.err, '\r'), "a progress bar, and no terminal");
    cr_expect_eq(stat_of("entries"), 2);

    run = CLI("warm", write_text("more.txt", format(FIRST "\n%s\n", CUED(CUE_NO_CANDIDATE))));
    assert_refused(run, 1, "more.txt:2: there is no candidate");
    assert_contains(run.out, "1 from the cache, 1 failed");
}

Test(cli, warm_draws_a_bar_on_a_terminal)
{
    const char *command =
        format("'%s' warm %s", in_build("bin/pretune"), write_text("list", FIRST "\n" SECOND));

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    struct run run = RUN("script", "-qec", command, "/dev/null");
    assert_exit(run, 0);
    assert_contains(run.out, "[####################                    ] 1/2");
}

Test(cli, exit_codes)
{
    assert_refused(CLI("stats"), 69, "no daemon answers at");
    assert_refused(CLI("tune", FIRST), 69, "start pretuned");
    assert_refused(CLI("warm", write_text("list", FIRST)), 69, "start pretuned");
    assert_refused(CLI("tune", "matmul m=1"), 2, "matmul needs n=");
    assert_refused(CLI("tune"), 2, "tune needs PROBLEM");
    assert_refused(CLI("tunes"), 2, "is not a command");
    assert_refused(CLI("stats", "--effort=quick"), 2, "stats does not take --effort");
    assert_refused(CLI("tune", FIRST, "--effort=some"), 2,
                   "heuristic, quick (the default) or exhaustive");
    assert_refused(CLI("tune", FIRST, "--workspace-limit=lots"), 2, "such as 64MiB");
    assert_refused(CLI("tune", FIRST, "--device"), 2, "--device needs a value");
    assert_refused(CLI("--socket", format("/%200s", "s"), "stats"), 2, "1 to 107 bytes");
    cr_expect_str_eq(text_at(json_of(CLI("--json", "stats"), 69), "status"), "no_daemon");
    assert_contains(CLI("tune", "--help").out, "--workspace-limit SIZE");
}

#define DAEMON(...) RUN(in_build("bin/pretuned"), __VA_ARGS__)
#define OWN_DB "--db", in_folder("cache.db")

Test(cli, the_daemon_refuses_bad_settings)
{
    assert_refused(DAEMON("--sockets=x"), 2, "is not an option");
    assert_refused(DAEMON("--index-size=big"), 2, "a size such as");
    assert_refused(DAEMON(OWN_DB, "--libs", in_folder("")), 78, "there is no libcudnn.so.9");
    assert_refused(DAEMON(OWN_DB, "--device-profile", write_text("profile", "{}")), 78,
                   "deviceName");
    assert_refused(DAEMON(OWN_DB, "--socket", write_text("precious", "data")), 78,
                   "is not a socket");
    cr_expect_str_eq(read_text(in_folder("precious")), "data");
}

Test(cli, a_profile_may_have_been_saved_on_windows)
{
    const char *json = read_text(in_build("share/pretune/devices/h100.json"));

    daemon_start(
        ARGUMENTS("--device-profile", write_text("profile", format("\xef\xbb\xbf%s\r\n", json))));
    assert_exit(CLI("tune", SECOND), 0);
}

Test(cli, a_second_daemon_on_one_socket_is_refused)
{
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_refused(DAEMON("--db", in_folder("other.db")), 1,
                   "another pretuned is using the socket");
    assert_exit(CLI("stats"), 0);
}

Test(cli, a_database_that_is_not_this_versions_is_left_alone)
{
    assert_refused(DAEMON("--db", write_text("notes", format("%999s", "words"))), 1,
                   "not a database");
    cr_expect_eq(strlen(read_text(in_folder("notes"))), 999);

    sql("CREATE TABLE theirs (x)");
    assert_refused(DAEMON(OWN_DB), 1, "another program's database");
    cr_expect_str_eq(sql("PRAGMA journal_mode"), "delete");

    sql("DROP TABLE theirs");
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    daemon_stop(SIGTERM);
    sql("PRAGMA user_version = 999");
    assert_refused(DAEMON(OWN_DB), 1, "from a newer pretune (format 999");
}

Test(cli, a_shipped_list_is_found_from_any_folder_unless_that_has_its_own)
{
    cr_assert_eq(chdir(in_folder("")), 0);
    cr_expect_str_eq(CLI("problems", "problems/resnet50.txt").out,
                     CLI("problems", in_build("share/pretune/problems/resnet50.txt")).out);
    assert_refused(CLI("problems", "problems/none.txt"), 2, "problems/none.txt: ");
    assert_exit(RUN("mkdir", "problems"), 0);
    write_text("problems/resnet50.txt", "transpose x=2x3 perm=1,0\n");
    cr_expect_eq(json_array_size(CLI_JSON("problems", "problems/resnet50.txt")), 1);
}
