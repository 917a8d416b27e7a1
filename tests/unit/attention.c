/* The words of attention, and the recognition of its cuDNN graphs. */
#include "proto/types/attention.h"
#include "proto/base/memory.h"
#include "proto/cudnn/captured.h"
#include "proto/problem/key.h"
#include "tests/support/graphs.h"
#include "tests/unit/helpers.h"

#define FORWARD "attention_forward "
#define BACKWARD "attention_backward "

/* A way to write a problem, and its canonical text. */
static const char *const spellings[][2] = {
    {FORWARD "causal=yes q=8x12x301x64", FORWARD "q=8x12x301x64 dtype=bf16 causal=yes"},
    {FORWARD "q=2x4x9x64 kv_heads=4 kv_length=9 v_size=64 dropout=0 layout=bhsd form=single",
     FORWARD "q=2x4x9x64 dtype=bf16"},
    {FORWARD "q=2x4x9x64 stats=on form=composite dtype=half layout=bshd",
     FORWARD "q=2x4x9x64 dtype=f16 layout=bshd stats=yes form=composite"},
    {FORWARD "q=2x8x1x128 kv_heads=2 kv_length=77 v_size=64 q_strides=1024,128,1024,1 stats=yes",
     FORWARD "q=2x8x1x128 kv_heads=2 kv_length=77 v_size=64 dtype=bf16 stats=yes"},
    {FORWARD "q=2x1x9x8 layout=bshd bias=1x1x9x9 bias_dtype=f32 dropout=0.10 seed=host",
     FORWARD "q=2x1x9x8 dtype=bf16 bias=1x1x9x9 bias_dtype=f32 dropout=0.1 seed=host"},
    {FORWARD "q=1x2x9x8 layout=bshd q_strides=7,8,48,1",
     FORWARD "q=1x2x9x8 dtype=bf16 layout=bshd q_strides=432,8,48,1"},
    {BACKWARD "q=2x2x9x8 q_strides=144,8,16,1 k_strides=144,8,16,1 v_strides=144,8,16,1 "
              "o_strides=144,8,16,1 do_strides=144,8,16,1 dq_strides=144,8,16,1",
     BACKWARD "q=2x2x9x8 dtype=bf16 layout=bshd dk_strides=144,72,8,1 dv_strides=144,72,8,1"},
    {BACKWARD "q=2x4x9x8 form=direct", BACKWARD "q=2x4x9x8 dtype=bf16 form=direct"},
    {BACKWARD "q=2x4x9x8 bias=2x1x9x9 bias_strides=9,0,0,1 dropout=0.3",
     BACKWARD "q=2x4x9x8 dtype=bf16 bias=2x1x1x9 dropout=0.3"},
    {FORWARD "q=2x4x9x8 bias=2x4x9x9 bias_strides=16,0,0,1",
     FORWARD "q=2x4x9x8 dtype=bf16 bias=2x4x1x9 bias_strides=16,0,9,1"},
    {BACKWARD "q=3x6x9x8 kv_heads=2 kv_length=11 causal=yes bias=1x6x9x11 dbias=yes dropout=0.1",
     BACKWARD "q=3x6x9x8 kv_heads=2 kv_length=11 dtype=bf16 causal=yes bias=1x6x9x11 dbias=yes "
              "dropout=0.1"},
};

static struct problem_key key_of(const char *line)
{
    struct problem_key key;
    struct error error;

    cr_assert(key_read(line, &key, &error), "%.200s: %s", line, error.message);
    return key;
}

Test(attention, each_spelling_has_one_canonical_text)
{
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        cr_expect_str_eq(canonical(spellings[i][0]).text, spellings[i][1]);
        cr_expect_str_eq(canonical(spellings[i][1]).text, spellings[i][1]);
    }
}

Test(attention, an_impossible_problem_is_refused_with_its_cause)
{
    static const char *const cases[][2] = {
        {FORWARD "q=8x301x64", "needs the batch, one or more heads, the length and the head size"},
        {FORWARD "q=8x0x301x64", "one or more heads"},
        {FORWARD "q=2x4x9x20", "q=2x4x9x20: a head size must be a positive multiple of 8"},
        {FORWARD "q=2x4x9x8 v_size=0", "v_size=0: a head size must"},
        {FORWARD "q=2x4x9x8 kv_heads=3", "kv_heads=3 does not divide q's 4 heads"},
        {FORWARD "q=2x4x9x8 kv_length=0", "an input is empty and an output is not"},
        {FORWARD "q=2x4x9x8 dtype=f32", "choose from: f16 bf16"},
        {FORWARD "q=2x4x9x8 bias=2x2x9x9", "needs the sizes of the scores, 2x4x9x9"},
        {FORWARD "q=2x4x9x8 bias=2x4x9x1", "needs the sizes of the scores"},
        {BACKWARD "q=2x4x9x8 bias=2x4x1x9 dbias=yes", "a row for each of q's"},
        {FORWARD "q=2x4x9x8 bias=9x9", "needs the sizes of the scores"},
        {FORWARD "q=2x4x9x8 bias_dtype=f32", "bias_dtype needs bias="},
        {FORWARD "q=2x4x9x8 bias_strides=0,0,9,1", "the problem has no bias"},
        {FORWARD "q=2x4x9x8 dropout=1", "not a probability"},
        {FORWARD "q=2x4x9x8 seed=host", "seed needs a dropout"},
        {FORWARD "q=2x4x9x8 causal=yes form=single", "takes no causal mask, bias or dropout"},
        {FORWARD "q=2x4x9x8 form=direct", "choose from: single composite"},
        {FORWARD "q=2x4x9x8 k_strides=288,72,1,9", "k_strides must end with 1"},
        {FORWARD "q=2x4x9x8 k_strides=72,8,1", "k_strides needs four numbers"},
        {FORWARD "q=2x4x9x8 o_strides=0,72,8,1", "tensor o, make its elements overlap"},
        {FORWARD "q=2x4x9x8 causal=yes uids=1,2,3,4,5", "6 numbers, one for each buffer and"},
        {FORWARD "q=2x4x2000000000x8", "tensor scores is over the limit"},
        {FORWARD "q=2x4x9x8 dynamic=yes", "cannot be dynamic"},
        {BACKWARD "q=2x4x9x8 dynamic=yes", "cannot be dynamic"},
        {BACKWARD "q=2x4x9x8 stats=no", "has no word \"stats\""},
        {BACKWARD "q=2x4x9x8 dbias=yes", "dbias needs bias="},
        {BACKWARD "q=2x4x9x8 bias=1x4x9x9 dbias=yes form=accumulating", "gives no dbias"},
    };
    struct problem problem;
    struct error error;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_assert(!problem_parse(cases[i][0], &problem, &error), "%s", cases[i][0]);
        cr_expect(strstr(error.message, cases[i][1]), "%s: %s", cases[i][0], error.message);
    }
}

Test(attention, a_key_says_what_cannot_be_verified_or_repeated)
{
    static const struct {
        const char *line;
        bool is_opaque, is_nondeterministic, is_empty;
    } cases[] = {
        {FORWARD "q=2x4x9x8", false, false, false},
        {FORWARD "q=0x4x9x8", false, false, true},
        {FORWARD "q=2x4x9x8 dropout=0.1", true, false, false},
        {BACKWARD "q=2x4x9x8", false, true, false},
        {BACKWARD "q=2x4x9x8 form=direct", false, false, false},
        {BACKWARD "q=2x4x9x8 bias=2x4x9x9 dbias=yes", false, false, false},
        {BACKWARD "q=2x4x9x8 bias=1x4x9x9 dbias=yes", false, true, false},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct problem_key key = key_of(cases[i].line);
        cr_expect(key.is_attention && key.is_opaque == cases[i].is_opaque &&
                      key.is_nondeterministic == cases[i].is_nondeterministic &&
                      key.has_empty_output == cases[i].is_empty,
                  "%s", cases[i].line);
        key_free(&key);
    }
}

Test(attention, the_longest_line_fits)
{
    struct problem problem =
        parsed(BACKWARD "q=1x1x1x2147483640 v_size=2147483632 causal=yes bias=1x1x1x1 dbias=yes "
                        "bias_dtype=f32 dropout=0.123456789 seed=host");
    struct problem_text line;

    for (int i = 0; i < problem.exact.tensor_count; i++) {
        struct tensor *tensor = &problem.exact.tensors[i];
        tensor->uid = MAX_UID - i;
        for (int d = 0; d < ATTENTION_RANK; d++)
            tensor->strides[d] = MAX_TENSOR_BYTES;
    }
    problem_format_exact(problem.type, &problem.exact, &line);
    cr_expect_lt(strlen(line.text) + strlen(" kv_heads=2147483647 kv_length=2147483647"),
                 sizeof line.text - 1);
}

/* ---- Recognition ---- */

static json_t *descriptors_of(const struct graph *graph)
{
    char *line = graphs_capture(graph);
    json_t *descriptors = must(captured_parse(captured_in_line(line), &(struct error){0}));

    free(line);
    return descriptors;
}

/* Returns the exact line that the descriptors are read as, which is empty unless it is named. */
static struct problem_text name_of(const json_t *descriptors)
{
    char *line = must(captured_format(descriptors));
    struct problem_text named = {""};
    struct problem_key key;

    if (key_read(line, &key, &(struct error){0}) && key.type->class != CLASS_CAPTURED)
        snprintf(named.text, sizeof named.text, "%s", key_line(&key));
    key_free(&key);
    free(line);
    return named;
}

static void shuffle_operations(json_t *descriptors, unsigned short *seed)
{
    json_t *list = json_array_get(json_array_get(descriptors, json_array_size(descriptors) - 1), 1);

    for (size_t i = 2; i < json_array_size(list); i++) {
        size_t other = 2 + (size_t)nrand48(seed) % (i - 1);
        json_int_t moved = captured_number(list, i);
        json_integer_set(json_array_get(list, i), captured_number(list, other));
        json_integer_set(json_array_get(list, other), moved);
    }
}

Test(attention, a_graph_gets_its_name_with_any_uids_and_in_any_order)
{
    unsigned short seed[3] = {1, 2, 3};

    for (size_t i = 0; i < 20 * COUNT_OF(spellings); i++) {
        struct problem problem = parsed(spellings[i % COUNT_OF(spellings)][1]);
        struct problem_text expected;
        problem_format(&problem, &expected);
        if (i >= COUNT_OF(spellings)) {
            for (int at = 0; at < problem.exact.tensor_count; at++)
                problem.exact.tensors[at].uid = 100 * (nrand48(seed) % 3) + 30 - at;
            problem_format_exact(problem.type, &problem.exact, &expected);
        }
        json_t *descriptors = descriptors_of(&problem.exact);
        shuffle_operations(descriptors, seed);
        cr_expect_str_eq(name_of(descriptors).text, expected.text);
        json_decref(descriptors);
    }
}

Test(attention, the_stride_of_a_size_of_1_is_kept_for_plans_alone)
{
    const char *exact = FORWARD "q=2x8x1x128 kv_length=77 dtype=bf16 q_strides=1024,128,1024,1 "
                                "uids=0,1,2,3,5";
    struct problem problem = parsed(exact);
    json_t *descriptors = descriptors_of(&problem.exact);

    cr_expect_str_eq(name_of(descriptors).text, exact);
    cr_expect_str_eq(canonical(exact).text, FORWARD "q=2x8x1x128 kv_length=77 dtype=bf16");
    json_decref(descriptors);
}

Test(attention, a_bias_of_one_row_is_repeated_for_cudnn_and_a_graph_that_does_not_has_no_name)
{
    struct problem problem = parsed(BACKWARD "q=2x4x9x8 bias=2x1x1x9");
    json_t *descriptors = descriptors_of(&problem.exact);
    json_t *bias =
        json_array_get(descriptors, (size_t)attention_index(&problem.exact, ATTENTION_BIAS));
    json_t *sizes = captured_attribute(bias, CAPTURED_DIMENSIONS);

    cr_expect_eq(captured_number(sizes, 4), 9);
    cr_expect_eq(captured_number(captured_attribute(bias, CAPTURED_STRIDES), 4), 0);
    json_integer_set(json_array_get(sizes, 4), 1);
    cr_expect_str_empty(name_of(descriptors).text);
    json_decref(descriptors);
}

#define TENSOR_ALIGNMENT 900
#define TENSOR_IS_VIRTUAL 907
#define TENSOR_BY_VALUE 908
#define RESHAPE_RESULT 2201

static bool is_reshaped(const json_t *descriptors, size_t tensor)
{
    for (size_t i = 0; i < json_array_size(descriptors); i++) {
        const json_t *result = captured_attribute(json_array_get(descriptors, i), RESHAPE_RESULT);
        if (result && captured_number(result, 2) == (int64_t)tensor)
            return true;
    }
    return false;
}

/* Says whether that number of an attribute has no bearing on what the graph computes. */
static bool is_immaterial(const json_t *descriptors, size_t index, const json_t *attribute,
                          size_t at)
{
    const json_t *descriptor = json_array_get(descriptors, index);
    bool is_virtual = captured_attribute(descriptor, TENSOR_IS_VIRTUAL);
    int64_t name = captured_number(attribute, 0);

    if (name == CAPTURED_STRIDES)
        return captured_number(captured_attribute(descriptor, CAPTURED_DIMENSIONS), at) == 1 ||
               (is_virtual && !is_reshaped(descriptors, index));
    if (name == TENSOR_ALIGNMENT)
        return is_virtual || captured_attribute(descriptor, TENSOR_BY_VALUE);
    return name == CAPTURED_UID && is_virtual;
}

/* Lowers each value of one descriptor in turn, and returns how often the graph then has no name. */
static int change_each_value(json_t *descriptors, size_t index, const char *name)
{
    const json_t *descriptor = json_array_get(descriptors, index);
    int unnamed = 0;

    for (size_t i = 1; i < json_array_size(descriptor); i++) {
        const json_t *attribute = json_array_get(descriptor, i);
        for (size_t at = 2; at < json_array_size(attribute); at++) {
            json_int_t value = captured_number(attribute, at);
            json_integer_set(json_array_get(attribute, at), value - 1);
            struct problem_text changed = name_of(descriptors);
            json_integer_set(json_array_get(attribute, at), value);
            unnamed += !*changed.text;
            if (strcmp(changed.text, name) == 0 &&
                !is_immaterial(descriptors, index, attribute, at))
                cr_expect_fail("%s: descriptor %zu, attribute %zu, value %zu", name, index, i, at);
        }
    }
    return unnamed;
}

Test(attention, no_graph_that_computes_something_else_gets_the_same_name)
{
    static const char *const lines[] = {
        FORWARD "q=2x4x9x8 dtype=bf16 stats=yes",
        FORWARD "q=2x4x9x8 dtype=bf16 causal=yes bias=2x1x9x9 dropout=0.1",
        BACKWARD "q=2x4x9x8 kv_heads=2 dtype=bf16 causal=yes bias=1x4x9x9 dbias=yes dropout=0.1",
        BACKWARD "q=2x4x8x8 dtype=bf16",
    };

    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        struct problem problem = parsed(lines[i]);
        json_t *descriptors = descriptors_of(&problem.exact);
        int unnamed = 0;
        cr_assert_str_eq(name_of(descriptors).text, lines[i]);
        for (size_t index = 0; index < json_array_size(descriptors); index++)
            unnamed += change_each_value(descriptors, index, lines[i]);
        cr_expect_gt(unnamed, (int)json_array_size(descriptors));
        json_decref(descriptors);
    }
}

Test(attention, a_graph_with_any_further_attribute_or_operation_keeps_the_type_graph)
{
    struct problem problem = parsed(BACKWARD "q=2x4x9x8 causal=yes dropout=0.1");
    json_t *descriptors = descriptors_of(&problem.exact);
    json_t *graph = json_array_get(descriptors, json_array_size(descriptors) - 1);

    for (size_t i = 0; i < json_array_size(descriptors); i++) {
        json_t *descriptor = json_array_get(descriptors, i);
        json_array_append_new(descriptor, json_pack("[iii]", 9999, 3, 0));
        cr_expect_str_empty(name_of(descriptors).text, "descriptor %zu", i);
        json_array_remove(descriptor, json_array_size(descriptor) - 1);
    }
    json_array_append_new(graph, json_pack("[iii]", 803, 2, 1));
    cr_expect_str_empty(name_of(descriptors).text, "dynamic shapes");
    json_array_remove(graph, 2);
    cr_expect_str_not_empty(name_of(descriptors).text);
    json_array_append(json_array_get(graph, 1), json_array_get(json_array_get(graph, 1), 2));
    cr_expect_str_empty(name_of(descriptors).text, "an operation twice");
    json_decref(descriptors);
}
