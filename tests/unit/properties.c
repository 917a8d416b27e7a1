/* What must hold of every problem and frame, tried on seeded random ones. */
#include <uthash.h>

#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/problem/key.h"
#include "proto/types/matmul.h"
#include "proto/wire/frame.h"
#include "proto/wire/message.h"
#include "tests/unit/helpers.h"

static unsigned short seed[3] = {1, 2, 3};

static int pick(int count)
{
    return (int)(nrand48(seed) % count);
}

#define ONE_OF(...) ((const char *[]){__VA_ARGS__})[pick(COUNT_OF(((const char *[]){__VA_ARGS__})))]

static void add_numbers(struct text *text, const char *name, int count, int least, int choices)
{
    text_add(text, " %s=", name);
    for (int i = 0; i < count; i++)
        text_add(text, "%s%d", i ? "," : "", least + pick(choices));
}

/* Sizes of 0 and 1, where the canonical form has the most to do, are common here. */
static void random_conv(struct text *text)
{
    static const char *const strides[] = {"x_strides", "w_strides", "y_strides"};
    int spatial = 1 + pick(3);

    text_add(text, "%s k=%d groups=%d layout=%s",
             ONE_OF("conv_forward", "conv_backward_data", "conv_backward_filter"), pick(3),
             1 + pick(4) / 3, ONE_OF("nchw", "nhwc"));
    add_numbers(text, "x", 2 + spatial, pick(8) > 0, 2);
    add_numbers(text, "filter", spatial, 1, 2);
    add_numbers(text, ONE_OF("pad", "post_pad"), spatial, 0, 2);
    for (size_t i = 0; i < COUNT_OF(strides); i++)
        if (pick(4) == 0)
            add_numbers(text, strides[i], 2 + spatial, 1, 9);
}

static void random_matmul(struct text *text)
{
    text_add(text, "matmul m=%d n=%d k=%d batch=%d trans=%s dtype=%s epilogue=%s align=%d", pick(4),
             pick(4), pick(4), pick(3), ONE_OF("nn", "nt", "tn", "tt"),
             ONE_OF("f16", "f32", "e4m3", "i8"), ONE_OF("none", "bias", "gelu", "bias_relu"),
             4 << pick(8));
    add_numbers(text, ONE_OF("lda", "ldb", "ldc"), 1, 1, 5);
    add_numbers(text, ONE_OF("stride_a", "stride_b", "stride_c"), 1, 0, 30);
}

static bool same_graph(const struct graph *a, const struct graph *b)
{
    const struct conv_attributes *x = &a->operations[0].conv;
    const struct conv_attributes *y = &b->operations[0].conv;

    if (!graph_same_tensors(a, b) || a->operation_count != b->operation_count)
        return false;
    for (int i = 0; i < a->operation_count; i++)
        if (a->operations[i].kind != b->operations[i].kind ||
            a->operations[i].compute != b->operations[i].compute)
            return false;
    if (a->operations[0].kind == OP_MATMUL)
        return memcmp(&a->operations[0].matmul, &b->operations[0].matmul,
                      sizeof(struct matmul_attributes)) == 0;
    return memcmp(x, y, offsetof(struct conv_attributes, flip)) == 0 && x->flip == y->flip;
}

Test(properties, canonical_text_reads_back_to_the_same_graph)
{
    int valid = 0;

    for (int i = 0; i < 60000; i++) {
        char line[512];
        struct text text = text_on(line, sizeof line);
        struct problem_text first;
        struct problem problem;
        struct error error;
        (i % 4 ? random_conv : random_matmul)(&text);
        if (!problem_parse(line, &problem, &error))
            continue;
        valid++;
        problem_format(&problem, &first);
        struct problem again = parsed(first.text);
        if (!same_graph(&problem.graph, &again.graph) ||
            strcmp(canonical(first.text).text, first.text) != 0)
            cr_assert_fail("%s\n%s", line, first.text);
    }
    cr_assert_gt(valid, 20000);
}

/* The words in another order, with other blanks, and a comment. */
static void respell(const char *line, struct text *text)
{
    char *copy = must_strdup(line);
    char *rest = copy;
    char *words[32];
    int count = 0;

    text_add(text, "%s%s", ONE_OF("", " "), strsep(&rest, " "));
    while (rest)
        words[count++] = strsep(&rest, " ");
    for (; count > 0; count--) {
        int chosen = pick(count);
        text_add(text, "%s%s", ONE_OF(" ", "\t", "  "), words[chosen]);
        words[chosen] = words[count - 1];
    }
    text_add(text, "%s", ONE_OF("", " # a note"));
    free(copy);
}

struct seen {
    UT_hash_handle hh;
    char *key;
    char line[];
};

/* Returns the first line that had the key. */
static const char *first_with(const char *key, const char *line)
{
    static struct seen *all;
    struct seen *seen;

    HASH_FIND_STR(all, key, seen);
    if (!seen) {
        seen = must(calloc(1, sizeof *seen + strlen(line) + 1));
        seen->key = must_strdup(key);
        memcpy(seen->line, line, strlen(line));
        HASH_ADD_STR(all, key, seen);
    }
    return seen->line;
}

Test(properties, equal_problems_share_a_key_and_different_ones_never_do)
{
    int shared = 0;

    for (int i = 0; i < 60000; i++) {
        char lines[2][512];
        struct text texts[] = {text_on(lines[0], 512), text_on(lines[1], 512)};
        struct problem_key keys[2];
        struct error error;
        (i % 4 ? random_conv : random_matmul)(&texts[0]);
        respell(lines[0], &texts[1]);
        if (!key_read(lines[0], &keys[0], &error))
            continue;
        if (!key_read(lines[1], &keys[1], &error) || keys[0].type != keys[1].type ||
            strcmp(keys[0].canonical, keys[1].canonical) != 0)
            cr_assert_fail("%s\n%s", lines[0], lines[1]);
        const char *earlier = first_with(keys[0].canonical, lines[0]);
        struct problem problems[2];
        if (!problem_parse(lines[0], &problems[0], &error) ||
            !problem_parse(earlier, &problems[1], &error) ||
            !same_graph(&problems[0].graph, &problems[1].graph))
            cr_assert_fail("one key for\n%s\n%s", lines[0], earlier);
        shared += strcmp(earlier, lines[0]) != 0;
        key_free(&keys[0]);
        key_free(&keys[1]);
    }
    cr_assert_gt(shared, 100);
}

static uint64_t random_number(void)
{
    return ((uint64_t)jrand48(seed) << 32 ^ (uint64_t)nrand48(seed)) >> pick(64);
}

Test(properties, a_frame_reads_back_in_place_and_unpacked_however_it_is_cut)
{
    for (int i = 0; i < 3000; i++) {
        Pretune__Response sent = PRETUNE__RESPONSE__INIT;
        struct buffer packed = {0};
        struct buffer arrived = {0};
        struct wire_field field;
        uint64_t id;
        struct wire body = {0};
        struct error error;
        sent.id = random_number() | 1;
        sent.position = (uint32_t)random_number();
        sent.message = must_format("%*s", pick(40000) >> pick(16), "");
        cr_assert(frame_append(&packed, &sent.base));
        while (!body.at) {
            size_t bytes = 1 + (size_t)pick((int)(packed.end - packed.start));
            if (!buffer_reserve(&arrived, bytes))
                abort();
            memcpy(arrived.data + arrived.end, packed.data + packed.start, bytes);
            arrived.end += bytes;
            packed.start += bytes;
            if (!frame_take(&arrived, 65536, &body, &error))
                cr_assert_fail("%s", error.message);
        }
        Pretune__Response *got = must(message_unpack(sent.base.descriptor, body, 3, &error));
        cr_assert(packed.start == packed.end && got->id == sent.id &&
                  got->position == sent.position && strcmp(got->message, sent.message) == 0 &&
                  wire_next(&body, &field) && wire_varint(&field.bytes, &id) && id == sent.id);
        message_free(got);
        free(sent.message);
        buffer_free(&packed);
        buffer_free(&arrived);
    }
}

/* Entry.topology is an Entry, and protobuf-c would recurse until the stack ends. */
Test(properties, nesting_past_the_limit_is_refused)
{
    for (int depth = 1; depth < 30; depth++) {
        Pretune__Entry entries[30];
        struct error error;
        for (int i = 0; i < depth; i++) {
            pretune__entry__init(&entries[i]);
            entries[i].topology = i + 1 < depth ? &entries[i + 1] : NULL;
        }
        ProtobufCBinaryData packed = message_pack(&entries[0].base);
        void *got = message_unpack(&pretune__entry__descriptor, wire_of(packed), 100, &error);
        cr_assert_eq(got != NULL, depth <= 8, "%d", depth);
        cr_assert(got || strstr(error.message, "limit of 8 levels"));
        message_free(got);
        free(packed.data);
    }
}
