/* Where settings come from: the config file, variables and flags. */
#include <ctype.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/fleet.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(config, 90);

#define PRETUNED in_build("bin/pretuned")
#define CHECK(...) RUN(PRETUNED, "--check-config", __VA_ARGS__)

/* Its output, with one space between words. */
static const char *shown(struct run run)
{
    char *text = (char *)format("\n%s", run.out);
    char *end = text;

    assert_exit(run, 0);
    for (const char *c = text; *c; c++)
        if (*c != ' ' || c[1] != ' ')
            *end++ = *c;
    *end = '\0';
    return text;
}

static void expect_shown(struct run run, const char *line)
{
    assert_contains(shown(run), format("\n%s\n", line));
}

static struct run start_with(const char *config)
{
    return RUN(PRETUNED, "--db", in_folder("db"), "--config", config);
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
        {"\ntier-password = \"hunter2 #1\"\n", ":2: the quote is not closed"},
        {"config = other\n", ":1: config is not a setting"},
        {"log-level = loud\n", ":1: log-level takes error, warning, info or debug"},
        {"libs =\n", ":1: libs takes a value"},
        {"\nlibs = /\n", ":2: there is no libcudnn.so.9 in /"},
        {"\nallow-libs = /\n", ":2: there is no libcudnn.so.9 in /"},
        {"\nerrata = absent\n", ":2: cannot read the errata file"},
        {"\ndevice-profile = /dev/null\n", ":2: /dev/null is not a cuDNN device profile"},
        {"\nworker = absent\n", ":2: cannot use "},
        {"bundle = /\nbundle = absent\n", ":2: cannot use "},
    };

    for (size_t i = 0; i < sizeof rows / sizeof rows[0]; i++) {
        struct run run = start_with(write_text("config", rows[i][0]));
        assert_refused(run, 78, rows[i][1]);
        cr_expect_null(strstr(run.err, "hunter2"));
        assert_refused(CHECK("--config", in_folder("config")), 78, rows[i][1]);
    }
    assert_refused(start_with(write_file("config", "d\0b\0", 4)), 78, "is UTF-16 or not text");
    assert_refused(start_with("/dev/zero"), 78, "not text");
    assert_refused(start_with(in_folder("absent")), 78, "No such file");
    assert_refused(RUN(PRETUNED, "--tier-password=x"), 2, "only for the config");
}

Test(config, a_flag_beats_a_variable_which_beats_the_file)
{
    const char *config = write_text("config", "workers = 1\ntiming = rotating\n\n"
                                              "index-size = 1MiB\nerrata = a.json\n");

    write_text("a.json", "{\"rules\": []}");
    setenv("PRETUNE_CONFIG", config, 1);
    setenv("PRETUNE_WORKERS", "2", 1);
    setenv("PRETUNE_INDEX_SIZE", "2MiB", 1);
    setenv("PRETUNE_TIMING", "", 1);
    struct run run = CHECK("--workers=3");
    expect_shown(run, "workers = 3 # --workers");
    expect_shown(run, "index-size = 2MiB # PRETUNE_INDEX_SIZE");
    expect_shown(run, format("timing = rotating # %s:2", config));
    expect_shown(run, format("errata = %s # %s:5", in_folder("a.json"), config));
    expect_shown(run, "hang-timeout-ms = 5000 # default");
    expect_shown(run, "tier-address = # not set");

    setenv("CUDNN_ERRATA_JSON_FILE", in_folder("./a.json"), 1);
    assert_contains(shown(CHECK("--workers=3")), "/./a.json # CUDNN_ERRATA_JSON_FILE");
    setenv("PRETUNE_ERRATA", in_folder("a.json"), 1);
    assert_contains(shown(CHECK("--workers=3")), "a.json # PRETUNE_ERRATA");
    setenv("PRETUNE_WORKERS", "many", 1);
    assert_refused(CHECK("--workers=3"), 78, "PRETUNE_WORKERS takes a whole number");
}

Test(config, a_list_or_a_rival_is_overruled_whole)
{
    setenv("PRETUNE_CONFIG",
           write_text("config", "bundle = absent\npython = absent\ntier-password-file = absent\n"),
           1);
    setenv("PRETUNE_BUNDLE", format("%s::%s", in_folder(""), in_folder(".")), 1);
    setenv("PRETUNE_TIER_PASSWORD", "hunter2", 1);
    struct run run = CHECK("--libs", "/", "--libs", own_cudnn_folder());

    expect_shown(run, format("bundle = %s # PRETUNE_BUNDLE\nbundle = %s # PRETUNE_BUNDLE",
                             in_folder(""), in_folder(".")));
    expect_shown(run, format("libs = %s # --libs\npython = # not set", own_cudnn_folder()));
    expect_shown(run, "tier-password = (hidden) # PRETUNE_TIER_PASSWORD\n"
                      "tier-password-file = # not set");
    cr_expect(!strstr(run.out, "hunter2") && !strstr(run.err, "hunter2"));
    cr_expect_null(strstr(run.out, "absent"));
}

Test(config, checking_reads_the_bundles_and_disturbs_no_daemon)
{
    node_start("a", NULL);
    assert_exit(CLI("tune", CUED(CUE_PLAIN)), 0);
    const char *config = write_text("config", format("db = new/db\nbundle = %s\n", export_as("b")));

    assert_exit(CHECK("--config", config, "--db", in_folder("a-cache.db")), 0);
    assert_exit(CHECK("--config", config), 0);
    cr_expect_neq(access(in_folder("new"), F_OK), 0);
    assert_exit(CLI("get", CUED(CUE_PLAIN)), 0);
    assert_refused(CHECK("--socket", format("/%0200d", 0)), 78, "--socket: a socket's path takes");
    cr_assert_eq(truncate(in_folder("b"), 100), 0);
    assert_refused(CHECK("--config", config), 78, format(":2: %s is cut short", in_folder("b")));
}

/* As root, with the folder's etc in place of the machine's. Each further `unshare -U` in the
 * command makes its user 65534. */
#define WITH_OWN_ETC(...)                                                         \
    RUN("unshare", "-Urm", "sh", "-c", "mount --bind \"$0\" /etc && exec \"$@\"", \
        in_folder("etc"), __VA_ARGS__)

static void make_own_etc(void)
{
    require("needs user namespaces", ARGUMENTS("unshare", "-Urm", "unshare", "-U", "true"));
    assert_exit(RUN("mkdir", "-p", in_folder("etc/pretune"), in_folder("home/.config/pretune"),
                    in_folder("xdg/pretune")),
                0);
    setenv("HOME", in_folder("home"), 1);
    unsetenv("XDG_CONFIG_HOME");
    unsetenv("PRETUNE_CONFIG");
    unsetenv("PRETUNE_SOCKET");
}

Test(config, the_default_file_depends_on_the_user_and_may_be_absent)
{
    make_own_etc();
    expect_shown(WITH_OWN_ETC(PRETUNED, "--check-config"),
                 "config = /etc/pretune/pretune.conf # default, and absent");
    write_text("etc/pretune/pretune.conf", "workers = 1\n");
    write_text("home/.config/pretune/pretune.conf", "workers = 2\ndb = ~/mine.db\n");
    write_text("xdg/pretune/pretune.conf", "workers = 3\n");
    expect_shown(WITH_OWN_ETC(PRETUNED, "--check-config"),
                 "workers = 1 # /etc/pretune/pretune.conf:1");

    const char *users = shown(WITH_OWN_ETC("unshare", "-U", PRETUNED, "--check-config"));
    assert_contains(users, "\nworkers = 2 #");
    assert_contains(users, format("\ndb = %s #", in_folder("home/mine.db")));
    cr_expect_neq(access(in_folder("pretune"), F_OK), 0);
    setenv("XDG_CONFIG_HOME", in_folder("xdg"), 1);
    assert_contains(shown(WITH_OWN_ETC("unshare", "-U", PRETUNED, "--check-config")),
                    "\nworkers = 3 #");
    write_text("etc/passwd", "pretune:x:65534:65534::/:/bin/false\n");
    assert_contains(shown(WITH_OWN_ETC("unshare", "-U", PRETUNED, "--check-config")),
                    "\nworkers = 1 #");
}

Test(config, a_runs_daemon_takes_the_users_file_and_never_the_systems)
{
    make_own_etc();
    write_text("etc/pretune/pretune.conf", format("db = %s\n", in_folder("system.db")));
    write_text("home/.config/pretune/pretune.conf", "socket = elsewhere\nlinger-ms = 1\n"
                                                    "tier-address = /nowhere\n");
    assert_exit(
        WITH_OWN_ETC(in_build("bin/pretune"), "--socket", in_folder("socket"), "run", "true"), 0);
    const char *log = read_text(in_folder("socket.log"));
    assert_contains(log, format("listening on %s, with the database %s", in_folder("socket"),
                                in_folder("state/pretune/cache.db")));
    assert_contains(log, "the tier at /nowhere");
}

Test(config, a_runs_daemon_finds_relative_paths_and_leaves_the_folder)
{
    cr_assert_eq(chdir(in_folder("")), 0);
    write_text("here.conf", "db = here.db\n");
    setenv("PRETUNE_CONFIG", "here.conf", 1);
    assert_exit(CLI("run", "true"), 0);
    cr_expect_eq(access("here.db", F_OK), 0);
    cr_expect_str_eq(RUN("readlink", format("/proc/%d/cwd", listener_of("socket"))).out, "/\n");
}

Test(config, the_shipped_file_and_the_manual_have_every_setting_and_its_default)
{
    const char *path = in_build("tests/shipped/config/pretune.conf");
    const char *shipped = read_text(path);
    const char *manual = read_text(in_build("tests/shipped/docs/configuration.md"));
    size_t count = 0;

    make_own_etc();
    char *lines = (char *)shown(WITH_OWN_ETC(PRETUNED, "--check-config", "--config", path));
    for (char *line; (line = strsep(&lines, "\n"));) {
        const char *name = format("%.*s", (int)strcspn(line, " "), line);
        if (!*line || strcmp(name, "config") == 0)
            continue;
        char *origin = strstr(line, " # ");
        cr_expect(strcmp(origin, " # default") == 0 || strcmp(origin, " # not set") == 0, "%s",
                  line);
        *origin = '\0';
        /* Its default depends on where the programs are. */
        if (strcmp(name, "worker") == 0)
            line = "worker =";
        assert_contains(shipped, format("\n#%s\n", line));
        const char *row = strstr(manual, format("\n| `%s` |", name));
        cr_assert(row, "the manual lacks %s", name);
        const char *fallback = strchr(line, '=') + 1;
        if (*fallback)
            assert_contains(format("%.*s", (int)strcspn(row + 1, "\n"), row + 1),
                            format("`%s`", fallback + 1));
        count++;
    }
    for (const char *c = shipped; (c = strstr(c, "\n#")); c++)
        count -= isalpha((unsigned char)c[2]) != 0;
    cr_expect_eq(count, 0, "the file names what is not a setting");
}
