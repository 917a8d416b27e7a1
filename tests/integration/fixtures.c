/* This version accepts what earlier ones made: see tests/fixtures/README.md. */
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/libs/libraries.h"
#include "proto/wire/message.h"
#include "tests/support/fleet.h"
#include "tests/support/raw.h"

SUITE(fixtures, 120);

#define FIXTURE(name) in_build(format("tests/shipped/tests/fixtures/%s", name))
#define MUTANTS 3000

static void start_on_fixture(void)
{
    const char *libraries = make_libraries("libraries", "bin/pretune");

    write_file("libraries/" CUDNN_SONAME, (char[64]){"\177ELF\2"}, 64);
    assert_exit(RUN("cp", FIXTURE("6.db"), in_folder("cache.db")), 0);
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--libs", libraries));
}

Test(fixtures, the_database_and_the_bundle_open_whole)
{
    start_on_fixture();
    cr_expect(stat_of("entries") == 6 && stat_of("bans") == 2 && stat_of("types.matmul.hits") == 1);
    cr_expect_str_eq(winner_of("matmul m=16 n=8 k=1"), "tf32");
    assert_contains(CLI("libs").out, "added /opt/cudnn");
    const char *of_database = export_as("database.bundle");

    node_start("empty", NULL);
    json_t *imported = CLI_JSON("import", FIXTURE("1.bundle"));
    cr_expect(int_at(imported, "entries") == 6 && int_at(imported, "bans") == 2);
    cr_expect_eq(int_at(imported, "plans"), 5);
    assert_same_file(export_as("bundle.bundle"), of_database);
}

Test(fixtures, the_misses_of_format_6_are_set_aside_until_they_are_asked_for)
{
    const char *libraries = make_libraries("libraries", "bin/pretune");
    struct library_set set;
    struct error error;

    cr_assert(libraries_choose(libraries, NULL, &set, &error));
    assert_exit(RUN("cp", FIXTURE("6.db"), in_folder("cache.db")), 0);
    sql(format("INSERT INTO missed VALUES (1, '" SCRIPTED_GPU
               "', '%s', '%s', 'matmul m=77 n=8 k=1', "
               "'', 'matmul', '%s', '%s')",
               set.cudnn_id, set.cublaslt_id, set.cudnn_path, set.cublaslt_path));
    daemon_start(ARGUMENTS(SCRIPTED_ARGUMENTS, "--libs", libraries));
    cr_expect(stat_of("backlog.set_aside") == 1 && stat_of("jobs_pending") == 0);
    cr_expect_eq(int_at(CLI_JSON("warm", "--missed"), "tuned"), 1);
    assert_exit(CLI("get", "matmul m=77 n=8 k=1"), 0);
}

static struct buffer read_frames(const char *name)
{
    struct buffer frames = {0};
    int fd = open(FIXTURE(name), O_RDONLY | O_CLOEXEC);

    cr_assert(buffer_reserve(&frames, MIB));
    frames.end = (size_t)read(fd, frames.data, frames.capacity);
    close(fd);
    return frames;
}

/* With its header. It is empty after the last. */
static struct wire next_frame(struct buffer *frames, struct wire *body)
{
    struct error error;

    cr_assert(frame_take(frames, MIB, body, &error));
    return body->at ? (struct wire){body->at - FRAME_HEADER_BYTES, body->end} : *body;
}

static bool has_field(struct wire message, const struct wire_field *wanted)
{
    for (struct wire_field field; wire_next(&message, &field);)
        if (field.tag == wanted->tag && wire_length(field.bytes) == wire_length(wanted->bytes) &&
            memcmp(field.bytes.at, wanted->bytes.at, wire_length(field.bytes)) == 0)
            return true;
    return false;
}

/* It may have gained fields. */
static void expect_covers(const ProtobufCMessage *got, const ProtobufCMessage *recorded)
{
    ProtobufCBinaryData packed[] = {message_pack(got), message_pack(recorded)};
    struct wire fields = wire_of(packed[1]);

    for (struct wire_field field; wire_next(&fields, &field);)
        cr_expect(has_field(wire_of(packed[0]), &field), "field %d of a %s", (int)(field.tag >> 3),
                  got->descriptor->name);
    free(packed[0].data);
    free(packed[1].data);
}

static void expect_like(const Pretune__Response *got, const Pretune__Response *recorded)
{
    cr_assert_eq(got->body_case, recorded->body_case);
    if (recorded->body_case == PRETUNE__RESPONSE__BODY_ANSWER) {
        const Pretune__Entry *entry = recorded->answer->entry;
        cr_assert(got->answer->cached == recorded->answer->cached &&
                  got->answer->entry->n_candidates == entry->n_candidates);
        cr_expect_str_eq(got->answer->entry->problem, entry->problem);
        expect_covers(&got->answer->entry->environment->base, &entry->environment->base);
        for (size_t i = 0; i < entry->n_candidates; i++)
            expect_covers(&got->answer->entry->candidates[i]->base, &entry->candidates[i]->base);
    } else if (recorded->body_case == PRETUNE__RESPONSE__BODY_CHANGED) {
        expect_covers(&got->changed->base, &recorded->changed->base);
    } else if (recorded->body_case == PRETUNE__RESPONSE__BODY_CLEARED) {
        expect_covers(&got->cleared->base, &recorded->cleared->base);
    }
}

Test(fixtures, recorded_requests_get_their_recorded_responses)
{
    struct buffer requests = read_frames("1-requests.frames");
    struct buffer responses = read_frames("1-responses.frames");
    int count = 0;

    start_on_fixture();
    struct stream stream = raw_connect();
    for (struct wire body, frame; (frame = next_frame(&requests, &body)).at; count++) {
        raw_send_bytes(&stream, frame.at, wire_length(frame));
        next_frame(&responses, &body);
        Pretune__Response *recorded =
            must(pretune__response__unpack(NULL, wire_length(body), body.at));
        expect_like(raw_expect(&stream, recorded->id, recorded->position, recorded->status),
                    recorded);
        message_free(recorded);
    }
    cr_expect_geq(count, 18);
    stream_close(&stream);
    buffer_free(&requests);
    buffer_free(&responses);
}

/* The fuzzers end at the decoders. These reach what a request does. */
Test(fixtures, recorded_requests_with_bytes_changed_never_stop_the_daemon)
{
    struct buffer requests = read_frames("1-requests.frames");
    size_t bytes = requests.end;
    unsigned seed = 1;

    start_on_fixture();
    for (int i = 0; i < (getenv("PRETUNE_TEST_LONG") ? 30 * MUTANTS : MUTANTS); i++) {
        struct wire body;
        uint8_t mutant[4096];
        requests.end = bytes;
        struct wire frame = next_frame(&requests, &body);
        memcpy(mutant, frame.at, wire_length(frame));
        for (int changes = 1 + i % 3; changes > 0; changes--)
            mutant[FRAME_HEADER_BYTES + (size_t)rand_r(&seed) % wire_length(body)] ^=
                (uint8_t)(1 << rand_r(&seed) % 8);
        struct stream stream = raw_connect();
        raw_send_bytes(&stream, mutant, wire_length(frame));
        message_free(stream_receive(&stream, &pretune__response__descriptor,
                                    clock_ms() + i % 2 * 50L, &(struct error){0}));
        stream_close(&stream);
    }
    assert_exit(CLI("export", in_folder("bundle")), 0);
    assert_exit(CLI("import", in_folder("bundle")), 0);
    buffer_free(&requests);
}

Test(fixtures, the_libraries_export_all_that_they_did)
{
    static const char *const names[] = {"libpretune.so.1", "libpretune-gpu.so.1"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *path = in_build(format("lib/%s", names[i]));
        const char *symbols = RUN("nm", "-D", "--defined-only", "--format=just-symbols", path).out;
        char *rest = (char *)read_text(FIXTURE(format("%s.exports", names[i])));
        cr_assert_str_not_empty(rest);
        for (const char *symbol; (symbol = strsep(&rest, "\n")) && *symbol;)
            assert_contains(symbols, format("%s\n", symbol));
    }
}
