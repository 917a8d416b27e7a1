/* Records that this version cannot use, in imports, exports and a shared folder. */
#include <signal.h>
#include <sys/stat.h>

#include "proto/storage/bundle.h"
#include "proto/wire/message.h"
#include "tests/support/editing.h"
#include "tests/support/fleet.h"
#include "tests/support/preloading.h"

PRELOAD_SUITE(bad_records, 120);

#define PLAIN CUED(CUE_PLAIN)
#define FOLDER in_folder("shared")
#define NEW_FIELD "\xfa\x3e\x03new" /* number 1007, with three bytes */

static const char *problem(int number)
{
    return format("matmul m=%d n=8 k=%d", 100 + number, CUE_PLAIN);
}

struct rewriting {
    struct bundle_writer writer;
    int unknown_count;
};

/* Each record is preceded by those of an unknown type, and gets a field that is not known either.
 */
static bool add_as_newer_version(void *context, ProtobufCBinaryData packed, struct error *error)
{
    struct rewriting *rewriting = context;
    Pretune__Record *record = pretune__record__unpack(NULL, packed.len, packed.data);
    Pretune__Entry *known = record->entry;
    Pretune__Entry unknown = *known;
    uint8_t bytes[4096];

    (void)error;
    cr_assert_lt(packed.len, sizeof bytes / 2);
    record->entry = &unknown;
    unknown.type = "wavelet";
    for (int i = 0; i < rewriting->unknown_count; i++) {
        unknown.problem = (char *)format("wavelet x=%d", i);
        bundle_add(&rewriting->writer,
                   (ProtobufCBinaryData){pretune__record__pack(record, bytes), bytes});
    }
    record->entry = known;
    message_free(record);
    memcpy(mempcpy(bytes, packed.data, packed.len), NEW_FIELD, sizeof NEW_FIELD);
    bundle_add(&rewriting->writer, (ProtobufCBinaryData){packed.len + strlen(NEW_FIELD), bytes});
    return true;
}

static const char *export_as_newer_version(const char *name, int unknown_count)
{
    FILE *file = fopen(in_folder(name), "we");
    struct rewriting rewriting = {bundle_begin(file), unknown_count};
    struct error error;

    cr_assert(bundle_read_file(export_as("plain"), add_as_newer_version, &rewriting, &error));
    bundle_end(&rewriting.writer);
    fclose(file);
    return in_folder(name);
}

Test(bad_records, those_of_an_unknown_type_are_named_and_the_rest_is_taken)
{
    node_start("a", NULL);
    assert_exit(CLI("tune", PLAIN), 0);
    const char *bundle = export_as_newer_version("newer", 25);

    node_start("b", NULL);
    struct run run = CLI("--json", "import", bundle);
    assert_contains(run.err, "/newer has a record that is skipped: wavelet x=0: ");
    assert_contains(run.err, "5 more records are skipped");
    cr_expect(int_at(json_of(run, 0), "unusable") == 25 && stat_of("entries") == 1);

    node_start("c", ARGUMENTS("--bundle", bundle));
    assert_exit(CLI("get", PLAIN), 0);
    assert_contains(daemon_log(), "/newer has a record that is skipped: wavelet x=19: ");
    assert_refused(RUN(in_build("bin/pretuned"), "--check-config", "--bundle", bundle), 0,
                   "would be skipped: wavelet x=0");
}

static const char *use_folder(void)
{
    struct run run = CLI("run", "--no-daemon", "--cache-dir", FOLDER, "true");

    assert_exit(run, 0);
    return run.err;
}

/* One more, and they are joined. */
static void save_eight_bundles(void)
{
    for (int i = 0; i < 8; i++) {
        assert_exit(CLI("tune", problem(i)), 0);
        use_folder();
    }
}

static size_t count_files(void)
{
    return count_lines(RUN("ls", "-A", FOLDER).out);
}

static bool folder_has(const char *bytes)
{
    return RUN("env", "LC_ALL=C", "grep", "-rqF", bytes, FOLDER).exit_code == 0;
}

Test(bad_records, joining_a_folder_keeps_what_only_a_newer_version_can_read)
{
    node_start("newer", NULL);
    assert_exit(CLI("tune", PLAIN), 0);
    node_start("a", NULL);
    save_eight_bundles();
    ON("newer", export_as_newer_version("shared/run-0000000000000009.bundle", 2));
    assert_contains(ON("a", use_folder()), "wavelet x=1");

    cr_expect_eq(count_files(), 2);
    cr_expect(folder_has("wavelet x=0") && folder_has("wavelet x=1") && folder_has(NEW_FIELD));
    node_start("b", NULL);
    use_folder();
    cr_expect_eq(stat_of("entries"), 9);
}

Test(bad_records, joining_a_folder_keeps_what_the_daemon_no_longer_has)
{
    node_start("a", NULL);
    save_eight_bundles();
    assert_exit(CLI("run", "--no-daemon", "--cache-dir", FOLDER, "--", "sh", "-c",
                    "\"$0\" clear && \"$0\" tune \"$1\"", in_build("bin/pretune"), PLAIN),
                0);
    cr_expect_eq(count_files(), 2);
    node_start("b", NULL);
    use_folder();
    cr_expect_eq(stat_of("entries"), 9);
}

Test(bad_records, a_bad_row_stays_out_of_the_folder_and_its_ban_gets_in)
{
    node_start("a", NULL);
    save_eight_bundles();
    node_start("damaged", NULL);
    assert_exit(CLI("tune", CUED(CUE_CRASH)), 0);
    daemon_stop(SIGTERM);
    sql_with_checksums("UPDATE candidates SET family = char(27) WHERE place = 0");
    node_start("damaged", NULL);
    use_folder();
    cr_expect_eq(count_files(), 1);

    node_start("b", NULL);
    cr_expect_null(strstr(use_folder(), "warning"));
    cr_expect(stat_of("entries") == 8 && stat_of("bans") == 1);
}

Test(bad_records, a_gpu_with_an_accent_in_its_name_is_none)
{
    const char *name = "Carte d\xc3\xa9mo";
    json_t *profile = json_load_file(in_build("share/pretune/devices/h100.json"), 0, NULL);
    const char *transpose = "transpose x=64x64 perm=1,0";

    cr_assert(json_object_get(profile, "deviceName"));
    json_object_set_new(profile, "deviceName", json_string(name));
    json_dump_file(profile, in_folder("profile.json"), 0);
    json_decref(profile);
    use_node("a");
    daemon_start(ARGUMENTS("--device-profile", in_folder("profile.json")));
    assert_exit(CLI("tune", transpose), 0);
    use_folder();
    use_node("b");
    daemon_start(ARGUMENTS("--device-profile", in_folder("profile.json")));
    use_folder();
    cr_expect_str_eq(text_at(CLI_JSON("get", transpose), "environment.gpu"), name);
}
