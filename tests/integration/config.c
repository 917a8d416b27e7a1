/* The config file. */
#include <signal.h>

#include "tests/support/fleet.h"

SUITE(config, 60);

static struct run start_with(const char *config)
{
    return RUN(in_build("bin/pretuned"), "--db", in_folder("db"), "--config", config);
}

Test(config, it_reads_as_people_save_it_and_flags_overrule_it)
{
    static const char *const texts[] = {
        "# a comment\n[tier]\naddress = /nowhere\n",
        "\xef\xbb\xbf[Tier]\r\n\r\n\tADDRESS\t=\t\"unix:///nowhere\"  # why\r\n  Lease_MS = 500",
        "; a comment\r[daemon]\rtier-address: /nowhere\r",
    };

    for (size_t i = 0; i < sizeof texts / sizeof texts[0]; i++) {
        setenv("PRETUNE_CONFIG", write_text("config", texts[i]), 1);
        node_start("a", NULL);
        assert_contains(daemon_log(), "/nowhere: No such file");
        daemon_stop(SIGTERM);
    }
    write_text("config", "db = other.db\nsocket = other.sock\ntier-address = /nowhere\n");
    node_start("a", ARGUMENTS("--tier-address=/elsewhere"));
    assert_contains(daemon_log(), "the tier at /elsewhere");
    assert_contains(daemon_log(),
                    format("a-socket, with the database %s", in_folder("a-cache.db")));
}

Test(config, a_mistake_is_refused_with_its_line_and_without_a_secret)
{
    static const char *const rows[][2] = {
        {"\n[tier]\npasword = hunter2\n", ":3: tier-pasword is not a setting"},
        {"[tier]\r\nhunter2\r\n", ":2: the line is not NAME = VALUE"},
        {"[tier]\naddress = redis://me:hunter2@host\n", ":2: tier-address takes HOST"},
        {"tier-address = host:0\n", ":1: tier-address takes HOST"},
        {"workers = 65\n", ":1: workers takes a whole number from 0 to 64, not \"65\""},
        {"[tier]\nplans = maybe\n", ":2: tier-plans takes yes or no"},
        {"workers = 1\nWorkers = 2\n", ":2: workers is set twice"},
        {"[tier]\npassword-file = config\n", "config must hold one line"},
    };

    for (size_t i = 0; i < sizeof rows / sizeof rows[0]; i++) {
        struct run run = start_with(write_text("config", rows[i][0]));
        assert_refused(run, 78, rows[i][1]);
        cr_expect_null(strstr(run.err, "hunter2"));
    }
    assert_refused(start_with(write_file("config", "d\0b\0", 4)), 78, "is UTF-16 or not text");
    assert_refused(start_with("/dev/zero"), 78, "not text");
    assert_refused(start_with(in_folder("absent")), 78, "No such file");
    assert_refused(RUN(in_build("bin/pretuned"), "--tier-password=x"), 2, "only for the config");
}
