/* Frames, sizes and device names. */
#include "proto/base/paths.h"
#include "proto/wire/frame.h"
#include "proto/wire/message.h"
#include "tests/unit/helpers.h"

Test(frame, arrives_a_byte_at_a_time)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    struct buffer sent = {0};
    struct buffer received = {0};
    struct error error;
    uint64_t next_id = 1;

    for (request.id = 1; request.id <= 300; request.id++)
        cr_assert(frame_append(&sent, &request.base));
    for (size_t i = 0; i < sent.end; i++) {
        struct wire body;
        cr_assert(buffer_reserve(&received, 1));
        received.data[received.end++] = sent.data[i];
        cr_assert(frame_take(&received, 100, &body, &error));
        if (!body.at)
            continue;
        Pretune__Request *message = message_unpack(&pretune__request__descriptor, body, 1, &error);
        cr_assert_eq(message->id, next_id++);
        message_free(message);
    }
    cr_assert_eq(next_id, 301);
    buffer_free(&sent);
    buffer_free(&received);
}

Test(frame, a_length_over_the_limit_is_refused_before_its_body)
{
    struct buffer buffer = {(uint8_t[]){101, 0, 0, 0}, 0, 4, 4};
    struct wire body;
    struct error error;

    cr_assert(!frame_take(&buffer, 100, &body, &error));
    cr_assert_str_eq(error.message, "a frame of 101 bytes is over the limit of 100 B");
}

Test(text, sizes)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } good[] = {{"0", 0},           {"4096", 4096}, {"64MiB", 64 * MIB}, {"1.5 gib", 3 * GIB / 2},
                {"10MB", 10000000}, {"2k", 2048}};
    static const char *const bad[] = {"",           "MiB", "-1",   "1e9",      "0x10",
                                      "12 parsecs", "inf", "1,5G", "99999999T"};
    uint64_t bytes;

    for (size_t i = 0; i < COUNT_OF(good); i++)
        cr_expect(text_read_size(good[i].text, &bytes) && bytes == good[i].bytes, "%s",
                  good[i].text);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        cr_expect(!text_read_size(bad[i], &bytes), "%s", bad[i]);
    cr_expect_str_eq(text_size(1023).text, "1023 B");
    cr_expect_str_eq(text_size(3 * MIB / 2).text, "1.5 MiB");
}

Test(paths, ordinals_follow_cuda_visible_devices)
{
    char name[16];

    cr_expect(device_name_at(NULL, 3, name, sizeof name) && strcmp(name, "3") == 0);
    cr_expect(device_name_at("5, GPU-ab,2", 1, name, sizeof name) && strcmp(name, "GPU-ab") == 0);
    cr_expect(!device_name_at("5,2", 2, name, sizeof name));
    cr_expect(!device_name_at("", 0, name, sizeof name));
    cr_expect(!device_name_at("-1", 0, name, sizeof name));
}

Test(frame, a_tag_that_names_field_0_in_any_spelling_is_refused)
{
    static const struct {
        uint8_t bytes[6];
        size_t length;
    } fields[] = {{{0x80, 0, 1}, 3}, {{0x80, 0x80, 0x80, 0x80, 0x10, 1}, 6}};

    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        struct wire wire = {fields[i].bytes, fields[i].bytes + fields[i].length};
        cr_expect_null(message_unpack(&pretune__request__descriptor, wire, 9, &(struct error){0}));
    }
}
