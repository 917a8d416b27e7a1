/* Which cuDNN is chosen. */
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/libs/libraries.h"
#include "tests/support/editing.h"
#include "tests/support/harness.h"
#include "tests/support/script.h"

SUITE(libraries, 60);

#define PLAIN CUED(CUE_PLAIN)

/* Lays out NVIDIA's wheels under `prefix`. A copy of one of our own programs stands for each
 * library, which is enough for an identity. Returns cuDNN's folder. */
static const char *install_wheels(const char *prefix, const char *stand_in)
{
    const char *nvidia = in_folder(format("%s/lib/python3.12/site-packages/nvidia", prefix));
    const char *cudnn = format("%s/cudnn/lib", nvidia);

    assert_exit(RUN("install", "-D", in_build(stand_in), format("%s/" CUDNN_SONAME, cudnn)), 0);
    assert_exit(
        RUN("install", "-D", in_build(stand_in), format("%s/cu13/lib/libcublasLt.so.13", nvidia)),
        0);
    for (const char *const *part = cudnn_basic_parts; *part; part++)
        cr_assert_eq(symlink(CUDNN_SONAME, format("%s/%s", cudnn, *part)), 0);
    return cudnn;
}

Test(libraries, a_build_is_known_by_its_content_and_not_its_path)
{
    const char *first = install_wheels("first", "bin/pretune");

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_contains(CLI("tune", PLAIN, "--libs", first).out, first);
    assert_exit(CLI("get", PLAIN, "--libs", install_wheels("copy", "bin/pretune")), 0);
    assert_exit(CLI("get", PLAIN, "--libs", install_wheels("other", "bin/pretuned")), 3);
    assert_exit(CLI("get", PLAIN), 3);
}

static const char *id_of(const char *cudnn)
{
    struct library_set set;
    struct error error;

    cr_assert(libraries_in_folder(cudnn, &set, &error), "%s", error.message);
    return format("%s", set.cudnn_id);
}

static void add_file(const char *folder, const char *name, const char *stand_in)
{
    assert_exit(RUN("install", "-D", in_build(stand_in), format("%s/%s", folder, name)), 0);
}

Test(libraries, every_part_that_a_build_has_is_in_its_identity)
{
    static const char *const parts[] = {"libcudnn_ext.so.9", "libcudnn_engines_tensor_ir.so.9",
                                        "libcudnn_of_the_future.so.9"};
    const char *cudnn = install_wheels("first", "bin/pretune");
    const char *copy = install_wheels("copy", "bin/pretune");

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const char *without = id_of(cudnn);
        add_file(cudnn, parts[i], "tests/lustre.so");
        const char *with = id_of(cudnn);
        add_file(cudnn, parts[i], i ? "tests/hider.so" : "tests/interposer.so");
        cr_expect(strcmp(without, with) != 0 && strcmp(with, id_of(cudnn)) != 0, "%s", parts[i]);
    }
    for (size_t i = COUNT_OF(parts); i-- > 0;)
        add_file(copy, parts[i], i ? "tests/hider.so" : "tests/interposer.so");
    cr_expect_str_eq(id_of(copy), id_of(cudnn));
}

Test(libraries, other_files_beside_a_build_leave_its_identity_alone)
{
    static const char *const others[] = {"libcudnn_adv.so.9", "libcudnn_ops.so",
                                         "libcudnn_ops.so.9.19.0", "libcudnn_ops_infer.so.8"};
    const char *cudnn = install_wheels("venv", "bin/pretune");
    const char *before = id_of(cudnn);

    for (size_t i = 0; i < COUNT_OF(others); i++)
        add_file(cudnn, others[i], "tests/lustre.so");
    cr_assert_eq(symlink("removed", format("%s/libcudnn_ext.so.9", cudnn)), 0);
    cr_expect_str_eq(id_of(cudnn), before);
}

Test(libraries, the_active_environment_or_a_named_python_is_used)
{
    const char *cudnn = install_wheels("venv", "bin/pretune");
    const char *python =
        write_text("python", format("#!/bin/sh\nprintf /absent:%s/../../..\n", cudnn));

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    chmod(python, 0700);
    assert_contains(CLI("tune", PLAIN, "--python", python).out, cudnn);
    setenv("VIRTUAL_ENV", in_folder("venv"), 1);
    assert_contains(CLI("get", PLAIN).out, cudnn);
    setenv("VIRTUAL_ENV", in_folder("no wheels"), 1);
    assert_contains(CLI("tune", PLAIN).out, "the daemon's own");

    assert_refused(CLI("get", PLAIN, "--python", "true"), 2, "true has no cuDNN 9 wheel");
    assert_refused(CLI("get", PLAIN, "--python", in_folder("absent")), 2, "cannot run");
    assert_refused(CLI("get", PLAIN, "--libs", "/"), 2, "there is no libcudnn.so.9 in /");
    unlink(format("%s/libcudnn_ops.so.9", cudnn));
    assert_refused(CLI("get", PLAIN, "--libs", cudnn), 2, "libcudnn_ops.so.9: No such file");
}

Test(libraries, an_environment_has_its_base_pythons_wheels_only_if_it_was_made_to)
{
    const char *cudnn = install_wheels("base", "bin/pretune");
    const char *home = format("home = %s\n", in_folder("base/bin"));

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS));
    assert_exit(RUN("mkdir", in_folder("venv"), in_folder("base/bin")), 0);
    setenv("HOME", in_folder(""), 1);
    setenv("VIRTUAL_ENV", in_folder("venv"), 1);
    write_text("venv/pyvenv.cfg", format("%sinclude-system-site-packages = true\n", home));
    assert_contains(CLI("tune", PLAIN).out, cudnn);
    write_text("venv/pyvenv.cfg", format("%sinclude-system-site-packages = false\n", home));
    assert_contains(CLI("tune", PLAIN).out, "the daemon's own");
}

Test(libraries, files_that_changed_under_the_daemon_are_not_tuned_with)
{
    const char *cudnn = install_wheels("venv", "bin/pretune");

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--libs", cudnn));
    setenv("VIRTUAL_ENV", in_folder("no wheels"), 1);
    assert_exit(RUN("cp", in_build("bin/pretuned"), format("%s/" CUDNN_SONAME, cudnn)), 0);
    assert_refused(CLI("tune", PLAIN), 1, "other builds");
    cr_expect_eq(stat_of("entries"), 0);
}

Test(libraries, the_real_worker_names_a_library_that_will_not_load)
{
    daemon_start(ARGUMENTS(PROFILE_ARGUMENTS));
    assert_refused(CLI("tune", PLAIN, "--libs", install_wheels("venv", "lib/libpretune.so.1")), 1,
                   "it lacks cublasLtGetVersion");
}

Test(libraries, retuning_for_a_new_build_goes_by_use_and_keeps_the_old_entries)
{
    static const char *const problems[] = {"matmul m=1 n=8 k=1", "matmul m=2 n=8 k=1",
                                           "matmul m=3 n=8 k=1"};
    const char *old = install_wheels("old", "bin/pretune");
    const char *new = install_wheels("new", "bin/pretuned");

    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--workers=1"));
    assert_refused(CLI("retune", "--from=9.14"), 2, "--from can name: nothing yet");
    for (int i = 0; i < 3; i++)
        for (int asked = 0; asked <= i; asked++)
            assert_exit(CLI("tune", problems[i], "--libs", old,
                            i ? "--effort=quick" : "--effort=exhaustive"),
                        0);
    assert_exit(CLI("tune", PLAIN, "--libs", old, "--device=2"), 0);
    daemon_stop(SIGTERM);
    sql_with_checksums("UPDATE environments SET cudnn_version = '9.14.0';"
                       "UPDATE candidates SET time_us = time_us * entry / 2 WHERE entry <= 3");
    unlink(in_folder(JOB_LOG));
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--workers=1"));
    assert_refused(CLI("retune", "--from=9.1", "--libs", new), 2, "can name: cuDNN 9.14.0 (");
    assert_refused(CLI("retune", "--from", old, "--libs", old), 2, "name the new one with --libs");

    json_t *report = CLI_JSON("retune", "--from=9.14", "--libs", new, "--device=0");
    cr_expect_str_eq(RUN("cut", "-d", " ", "-f", "3", in_folder(JOB_LOG)).out, "m=3\nm=2\nm=1\n");
    cr_expect(int_at(report, "faster") == 1 && int_at(report, "same") == 1 &&
              int_at(report, "slower") == 1);
    cr_expect_eq(json_real_value(json_at(report, "results.0.speedup")), 1.5);
    cr_expect(true_at(CLI_JSON("get", problems[0], "--libs", new), "exhaustive"));
    cr_expect_eq(json_real_value(json_at(CLI_JSON("get", problems[0], "--libs", old), "time_us")),
                 1);

    const char *again = CLI("retune", "--from", old, "--libs", new).out;
    assert_contains(again, "slower  0.50x");
    assert_contains(again, "3 problems in");
    cr_expect_eq(stat_of("jobs_started"), 3);
}
