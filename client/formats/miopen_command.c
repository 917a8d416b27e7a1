#include "client/formats/miopen_command.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "client/formats/format.h"
#include "proto/problem/problem.h"
#include "proto/types/conv.h"

#define SEPARATORS BLANKS "="

/* These index the values of a command's options. Each of the six from INPUT to OUTPUT_PAD has a
 * depth, a height and a width. LAYOUT has three values too, for x, w and y. */
enum option {
    DIRECTIONS,
    SPATIAL,
    BATCH,
    CHANNELS,
    FILTERS,
    GROUPS,
    VECTORIZED,
    VECTOR_LENGTH,
    INPUT,
    FILTER = INPUT + 3,
    PAD = FILTER + 3,
    STRIDE = PAD + 3,
    DILATION = STRIDE + 3,
    OUTPUT_PAD = DILATION + 3,
    MODE = OUTPUT_PAD + 3,
    PAD_MODE,
    LAYOUT,
    IGNORED = LAYOUT + 3,
    TIME = IGNORED,
};
enum {
    PAD_AS_GIVEN,
    PAD_SAME,
    PAD_VALID
};

/* A command with this many options was written by a program, which writes the same ones each time.
 */
#define MANY_OPTIONS 15
#define SEEMS_CUT ", so it seems cut short; if it is whole, add -F 0"

static const struct spelling modes[] = {{"conv", false}, {"trans", true}, {0}};
static const struct spelling pad_modes[] = {
    {"default", PAD_AS_GIVEN}, {"same", PAD_SAME}, {"valid", PAD_VALID}, {0}};

/* clang-format off */
static const struct driver_option {
    const char *name;
    char letter;
    int fallback;
    const struct spelling *choices; /* NULL if the value is a number */
} options[] = {
    [DIRECTIONS] = {"forw", 'F', 0}, {"spatial_dim", '_', 2}, {"batchsize", 'n', 100},
    [CHANNELS] = {"in_channels", 'c', 3}, {"out_channels", 'k', 32}, {"group_count", 'g', 1},
    [VECTORIZED] = {"tensor_vect", 'Z', 0}, {"vector_length", 'L', 1},
    [INPUT] = {"in_d", '!', 32}, {"in_h", 'H', 32}, {"in_w", 'W', 32},
    [FILTER] = {"fil_d", '@', 3}, {"fil_h", 'y', 3}, {"fil_w", 'x', 3},
    [PAD] = {"pad_d", '$', 0}, {"pad_h", 'p', 0}, {"pad_w", 'q', 0},
    [STRIDE] = {"conv_stride_d", '#', 1}, {"conv_stride_h", 'u', 1}, {"conv_stride_w", 'v', 1},
    [DILATION] = {"dilation_d", '^', 1}, {"dilation_h", 'l', 1}, {"dilation_w", 'j', 1},
    [OUTPUT_PAD] = {"trans_output_pad_d", '%', 0}, {"trans_output_pad_h", 'Y', 0},
                   {"trans_output_pad_w", 'X', 0},
    [MODE] = {"mode", 'm', false, modes}, {"pad_mode", 'z', PAD_AS_GIVEN, pad_modes},
    [LAYOUT] = {"in_layout", 'I', false, conv_layouts}, {"fil_layout", 'f', false, conv_layouts},
               {"out_layout", 'O', false, conv_layouts},
    [IGNORED] = {"time", 't', 0}, {"verify", 'V', 0}, {"verification_cache", 'C', 0},
                {"iter", 'i', 0}, {"wall", 'w', 0}, {"search", 's', 0}, {"printconv", 'P', 0},
                {"dump_output", 'o', 0}, {"in_data", 'd', 0}, {"weights", 'e', 0}, {"bias", 'b', 0},
                {"in_bias", 'a', 0}, {"dout_data", 'D', 0}, {"solution", 'S', 0}, {"pad_val", 'r', 0},
                {"gpualloc", 'G', 0}, {"init_output_nan", 'N', 0}, {"math_type", 'M', 0},
};
/* clang-format on */

static const struct spelling commands[] = {
    {"conv", DTYPE_F32}, {"convfp16", DTYPE_F16}, {"convbfp16", DTYPE_BF16}, {0}};

static int find_option(const char *word)
{
    for (int i = 0; word[0] == '-' && i < (int)COUNT_OF(options); i++)
        if (word[1] == '-' ? strcasecmp(word + 2, options[i].name) == 0
                           : word[1] == options[i].letter && !word[2])
            return i;
    return -1;
}

bool miopen_command_is_option(const char *word)
{
    return find_option(word) >= 0;
}

static bool has_option(const struct miopen_order *order, int option)
{
    return memchr(order->options, option, order->count);
}

static bool read_option(const char *word, const char *value, int64_t *values,
                        struct miopen_order *order, struct error *error)
{
    int option = find_option(word);
    uint64_t number;

    _Static_assert(COUNT_OF(options) <= sizeof order->options, "each option has a place");
    if (option < 0)
        return fail(error, STATUS_INVALID, "'%.80s' is not a known option of a convolution", word);
    if (!value)
        return fail(error, STATUS_INVALID, "%s has no value", word);
    if (!has_option(order, option))
        order->options[order->count++] = (uint8_t)option;
    if (option >= IGNORED)
        return true;
    if (options[option].choices) {
        const struct spelling *choice = spelling_find(options[option].choices, value);
        if (choice)
            values[option] = choice->value;
        return choice || fail(error, STATUS_UNSUPPORTED, "no problem has %s %.80s", word, value);
    }
    if (!text_read_number(value, INT32_MAX, &number))
        return fail(error, STATUS_INVALID, "%s %.80s is not a whole number from 0 to 2^31 - 1",
                    word, value);
    values[option] = (int64_t)number;
    return true;
}

/* Says whether the word starts a shell's comment or redirection. */
static bool ends_command(const char *word)
{
    return *word == '#' || word[strspn(word, "12")] == '>';
}

static bool read_options(char **rest, int64_t *values, struct miopen_order *order,
                         struct error *error)
{
    for (int i = 0; i < IGNORED; i++)
        values[i] = options[i].fallback;
    for (const char *word; (word = strtok_r(NULL, SEPARATORS, rest)) && !ends_command(word);)
        if (!read_option(word, strtok_r(NULL, SEPARATORS, rest), values, order, error))
            return false;
    if (values[DIRECTIONS] > 7)
        return fail(error, STATUS_INVALID,
                    "-F %" PRId64 " is not a sum of 1 (forward), 2 (data) and 4 (filter)",
                    values[DIRECTIONS]);
    if (values[SPATIAL] != 2 && values[SPATIAL] != 3)
        return fail(error, STATUS_INVALID, "--spatial_dim is 2 or 3, not %" PRId64,
                    values[SPATIAL]);
    return (values[VECTORIZED] == 0 && values[VECTOR_LENGTH] <= 1) ||
           fail(error, STATUS_UNSUPPORTED, "no problem has vectorized tensors");
}

/* An option that is absent has a default, so a command that was cut short would pass for another
 * one. `earlier` is the order of the file's last whole command. */
static bool check_whole(const struct miopen_order *order, const struct miopen_order *earlier,
                        bool is_logged, struct error *error)
{
    int last = order->count > 0 ? order->options[order->count - 1] : IGNORED;
    bool ends_in_height = last >= INPUT && last < OUTPUT_PAD && (last - INPUT) % 3 == 1;

    if (is_logged && !has_option(order, TIME))
        return fail(error, STATUS_INVALID,
                    "the logged command lacks its -t 1, so it was cut short");
    if (has_option(order, DIRECTIONS))
        return true;
    if (order->count == 0)
        return fail(error, STATUS_INVALID, "the command has no options" SEEMS_CUT);
    if (ends_in_height && !has_option(order, last + 1))
        return fail(error, STATUS_INVALID, "the command ends with -%c and has no -%c" SEEMS_CUT,
                    options[last].letter, options[last + 1].letter);
    return earlier->count < MANY_OPTIONS || order->count >= earlier->count ||
           memcmp(order->options, earlier->options, order->count) != 0 ||
           fail(error, STATUS_INVALID,
                "the command lacks the last options of the one before it" SEEMS_CUT);
}

/* Applies --pad_mode as the driver does: it is ignored for a dilated filter, and `same` is rounded
 * down on both sides. */
static void apply_pad_mode(int64_t *v)
{
    bool is_dilated = false;
    bool is_pointwise = true;

    for (int64_t d = 3 - v[SPATIAL]; d < 3; d++) {
        is_dilated |= v[DILATION + d] != 1;
        is_pointwise &= v[FILTER + d] == 1;
    }
    if (v[PAD_MODE] == PAD_AS_GIVEN || (is_dilated && !is_pointwise))
        return;
    for (int d = 0; d < 3; d++) {
        int64_t left_over = v[INPUT + d] % MAX(v[STRIDE + d], 1);
        int64_t total = v[FILTER + d] - (left_over ? left_over : v[STRIDE + d]);
        v[PAD + d] = v[PAD_MODE] == PAD_SAME ? MAX(total, 0) / 2 : 0;
    }
}

static void swap(int64_t *a, int64_t *b)
{
    int64_t was = *a;

    *a = *b;
    *b = was;
}

/* Rewrites a transposed convolution as the ordinary one from its output to its input, whose data
 * gradient it is. */
static bool untranspose(int64_t *v, struct error *error)
{
    for (int64_t d = 3 - v[SPATIAL]; d < 3; d++) {
        if (v[OUTPUT_PAD + d] >= v[STRIDE + d])
            return fail(error, STATUS_UNSUPPORTED, "--%s must be less than the stride",
                        options[OUTPUT_PAD + d].name);
        v[INPUT + d] = (v[INPUT + d] - 1) * v[STRIDE + d] - 2 * v[PAD + d] +
                       (v[FILTER + d] - 1) * v[DILATION + d] + 1 + v[OUTPUT_PAD + d];
        if (v[INPUT + d] < 1)
            return fail(error, STATUS_INVALID, "the padding leaves the transposed output empty");
    }
    swap(&v[CHANNELS], &v[FILTERS]);
    swap(&v[LAYOUT + CONV_X], &v[LAYOUT + CONV_Y]);
    v[DIRECTIONS] = (v[DIRECTIONS] & 4) | (v[DIRECTIONS] & 1) << 1 | (v[DIRECTIONS] & 2) >> 1;
    return true;
}

/* MIOpen logs a transposed convolution with the output channels of one group, and without its
 * output padding. That is taken to be 0 where the output is then exactly the stride times the
 * input. */
static bool complete_logged_transposed(int64_t *v, const struct miopen_order *order,
                                       struct error *error)
{
    v[FILTERS] *= MAX(v[GROUPS], 1);
    for (int d = 3 - (int)v[SPATIAL]; d < 3; d++) {
        int64_t reach = (v[FILTER + d] - 1) * v[DILATION + d] + 1 - 2 * v[PAD + d];
        if (v[STRIDE + d] > 1 && reach != v[STRIDE + d] && !has_option(order, OUTPUT_PAD + d))
            return fail(error, STATUS_UNSUPPORTED,
                        "MIOpen does not log a transposed convolution's output padding; add it to "
                        "the line as --%s",
                        options[OUTPUT_PAD + d].name);
    }
    return true;
}

/* Writes the words of the problem without its type, which are the same for all three directions. */
static bool write_words(const int64_t *v, enum dtype dtype, struct problem_text *line,
                        struct error *error)
{
    static const struct spelling spatial_words[] = {
        {"filter", FILTER}, {"pad", PAD}, {"stride", STRIDE}, {"dilation", DILATION}, {0}};
    struct text text = text_on(line->text, sizeof line->text);
    int spatial = (int)v[SPATIAL];
    struct problem problem;

    text_add(&text, "conv_forward x=%" PRId64 "x%" PRId64 "x", v[BATCH], v[CHANNELS]);
    text_add_numbers(&text, &v[INPUT + 3 - spatial], spatial, 'x');
    for (const struct spelling *word = spatial_words; word->name; word++)
        words_write_each(&text, word->name, &v[word->value + 3 - spatial], spatial, 'x');
    text_add(&text, " k=%" PRId64 " groups=%" PRId64 " dtype=%s", v[FILTERS], MAX(v[GROUPS], 1),
             dtypes[dtype].name);
    if (!problem_parse(line->text, &problem, error))
        return false;
    for (int i = CONV_X; i <= CONV_Y; i++) {
        struct tensor *tensor = &problem.graph.tensors[i];
        tensor_packed_strides(tensor, v[LAYOUT + i], tensor->strides);
    }
    text = text_on(line->text, sizeof line->text);
    conv_syntax.describe(&problem.graph, &text);
    return true;
}

static bool add_problems(const struct miopen_command *command, const int64_t *values,
                         enum dtype dtype, struct findings *findings, struct error *error)
{
    static const char *const directions[] = {"forward", "backward_data", "backward_filter"};
    struct problem_text words;

    if (!write_words(values, dtype, &words, error))
        return false;
    for (int i = 0; i < 3; i++) {
        char line[sizeof words + 32];
        snprintf(line, sizeof line, "conv_%s%s", directions[i], words.text);
        if (values[DIRECTIONS] == 0 || values[DIRECTIONS] & 1 << i)
            findings_add(findings, command->line, line);
    }
    return true;
}

bool miopen_command_read(struct miopen_command *command, struct miopen_order *earlier,
                         struct findings *findings, struct error *error)
{
    char *rest = NULL;
    const char *name = strtok_r(command->text, SEPARATORS, &rest);
    const struct spelling *type = spelling_find(commands, name);
    struct miopen_order order = {0};
    int64_t values[IGNORED];

    if (!type)
        return fail(error, STATUS_UNSUPPORTED,
                    "%.80s: the commands that can be tuned are conv, convfp16 and convbfp16", name);
    if (!read_options(&rest, values, &order, error) ||
        !check_whole(&order, earlier, command->is_logged, error))
        return false;
    *earlier = order;
    if (!values[MODE])
        apply_pad_mode(values);
    else if ((command->is_logged && !complete_logged_transposed(values, &order, error)) ||
             !untranspose(values, error))
        return false;
    return add_problems(command, values, (enum dtype)type->value, findings, error);
}
