#include "proto/types/words.h"

#include <float.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#define BLANKS " \t\r\n\v\f"

bool words_ok(const struct words *words)
{
    return words->error->status == STATUS_OK;
}

void words_refuse(struct words *words, const char *format, ...)
{
    char message[sizeof words->error->message];
    va_list arguments;

    if (!words_ok(words))
        return;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    error_set(words->error, STATUS_INVALID, "%s", message);
}

static void add_word(struct words *words, char *word)
{
    char *equals = strchr(word, '=');

    if (!equals || equals == word || !equals[1]) {
        words_refuse(words, "\"%.60s\" is not a name=value word; write it with no spaces", word);
        return;
    }
    *equals = '\0';
    if (words_value(words, word))
        words_refuse(words, "%.60s is given twice", word);
    else if (words->count == MAX_WORDS)
        words_refuse(words, "the problem has more than %d words", MAX_WORDS);
    else
        words->items[words->count++] = (struct word){word, equals + 1};
}

static void copy_lower_case(struct words *words, const char *line, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        unsigned char c = (unsigned char)line[i];
        if (c > '~' || (c < ' ' && !strchr(BLANKS, c)))
            words_refuse(words, "byte 0x%02x in column %zu is not plain ASCII text", c, i + 1);
        words->line[i] = (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
    }
    words->line[length] = '\0';
}

bool words_split(struct words *words, const char *line, struct error *error)
{
    size_t length = strcspn(line, "#");
    char *rest;

    error->status = STATUS_OK;
    words->error = error;
    words->count = 0;
    if (length > MAX_PROBLEM_BYTES)
        return fail(error, STATUS_INVALID, "the problem is longer than the limit of %d bytes",
                    MAX_PROBLEM_BYTES);
    copy_lower_case(words, line, length);
    words->type = strtok_r(words->line, BLANKS, &rest);
    if (!words->type)
        return fail(error, STATUS_INVALID,
                    "the problem is empty; write its type, then name=value words");
    for (char *word; words_ok(words) && (word = strtok_r(NULL, BLANKS, &rest));)
        add_word(words, word);
    return words_ok(words);
}

static const char *find_value(const struct words *words, const char *name, size_t length)
{
    for (int i = 0; i < words->count; i++)
        if (strncmp(words->items[i].name, name, length) == 0 && !words->items[i].name[length])
            return words->items[i].value;
    return NULL;
}

const char *words_value(const struct words *words, const char *name)
{
    return find_value(words, name, strlen(name));
}

/* Returns the name that follows the one that `list` points at. */
static const char *next_name(const char *list)
{
    list += strcspn(list, " ");
    return list + (*list == ' ');
}

static bool is_listed(const char *list, const char *name)
{
    size_t length = strlen(name);

    for (; *list; list = next_name(list))
        if (strcspn(list, " ") == length && strncmp(list, name, length) == 0)
            return true;
    return false;
}

bool words_expect(struct words *words, const char *required, const char *optional)
{
    for (int i = 0; i < words->count; i++) {
        const char *name = words->items[i].name;
        if (!is_listed(required, name) && !is_listed(optional, name))
            words_refuse(words, "%s has no word \"%.60s\"; it takes: %s %s", words->type, name,
                         required, optional);
    }
    for (const char *name = required; *name; name = next_name(name)) {
        size_t length = strcspn(name, " ");
        if (!find_value(words, name, length))
            words_refuse(words, "%s needs %.*s=", words->type, (int)length, name);
    }
    return words_ok(words);
}

int words_numbers(struct words *words, const char *name, int64_t min, int64_t max, int capacity,
                  int64_t *values)
{
    const char *value = words_value(words, name);
    char copy[MAX_PROBLEM_BYTES + 1];
    char *rest = copy;
    int count = 0;

    if (!value || !words_ok(words))
        return 0;
    memcpy(copy, value, strlen(value) + 1);
    for (const char *digits; (digits = strsep(&rest, "x,"));) {
        uint64_t number;
        if (count == capacity) {
            words_refuse(words, "%s=%.80s has too many numbers; it takes at most %d", name, value,
                         capacity);
            return 0;
        }
        if (!text_read_number(digits, (uint64_t)max, &number) || (int64_t)number < min) {
            words_refuse(words,
                         "%s=%.80s: \"%.40s\" is not a whole number from %" PRId64 " to %" PRId64,
                         name, value, digits, min, max);
            return 0;
        }
        values[count++] = (int64_t)number;
    }
    return count;
}

int64_t words_number(struct words *words, const char *name, int64_t min, int64_t max,
                     int64_t fallback)
{
    int64_t value;

    return words_numbers(words, name, min, max, 1, &value) ? value : fallback;
}

void words_each(struct words *words, const char *name, int64_t min, int64_t max, int count,
                int64_t *values)
{
    int64_t given[MAX_TENSORS];
    int given_count = words_numbers(words, name, min, max, MAX_TENSORS, given);

    if (given_count > 1 && given_count != count)
        words_refuse(words, "%s=%.80s has %d numbers; give %d, or one for all", name,
                     words_value(words, name), given_count, count);
    else if (given_count > 0)
        for (int i = 0; i < count; i++)
            values[i] = given[given_count == 1 ? 0 : i];
}

const char *spelling_of(const struct spelling *spellings, int value)
{
    while (spellings->name && spellings->value != value)
        spellings++;
    return spellings->name;
}

const struct spelling *spelling_find(const struct spelling *spellings, const char *name)
{
    while (spellings->name && strcasecmp(spellings->name, name) != 0)
        spellings++;
    return spellings->name ? spellings : NULL;
}

int words_choice(struct words *words, const char *name, const struct spelling *spellings,
                 int fallback)
{
    const char *value = words_value(words, name);
    char list[256];

    if (!value)
        return fallback;
    const struct spelling *choice = spelling_find(spellings, value);
    if (choice)
        return choice->value;

    struct text choices = text_on(list, sizeof list);
    for (const struct spelling *s = spellings; s->name; s++)
        if (spelling_of(spellings, s->value) == s->name)
            text_add(&choices, " %s", s->name);
    words_refuse(words, "%s=%.60s is not possible here; choose from:%s", name, value, list);
    return fallback;
}

static const struct spelling flags[] = {
    {"yes", true},    {"true", true}, {"on", true}, {"1", true}, {"no", false},
    {"false", false}, {"off", false}, {"0", false}, {0},
};

bool words_flag(struct words *words, const char *name, bool fallback)
{
    return words_choice(words, name, flags, fallback);
}

/* Returns the number, or NaN if the text is not one. Unlike strtod() and printf(), Jansson ignores
 * the host program's locale. */
static double read_real(const char *text)
{
    json_t *number = json_loads(text, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    double value = json_is_real(number) ? json_real_value(number) : NAN;

    json_decref(number);
    return value;
}

float words_real(struct words *words, const char *name, float fallback)
{
    const char *value = words_value(words, name);
    float number = value ? (float)read_real(value) : fallback;

    if (!isfinite(number))
        words_refuse(words, "%s=%.60s is not a number such as 0.5 or -2 that f32 holds", name,
                     value);
    return !words_ok(words) ? fallback : number == 0 ? 0 : number;
}

enum dtype words_dtype(struct words *words, const char *name, unsigned allowed, enum dtype fallback)
{
    struct spelling spellings[DTYPE_COUNT * (1 + COUNT_OF(dtypes[0].aliases)) + 1];
    struct spelling *next = spellings;

    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (!(allowed & DTYPE_BIT(i)))
            continue;
        *next++ = (struct spelling){dtypes[i].name, i};
        for (size_t j = 0; j < COUNT_OF(dtypes[i].aliases) && dtypes[i].aliases[j]; j++)
            *next++ = (struct spelling){dtypes[i].aliases[j], i};
    }
    *next = (struct spelling){0};
    return (enum dtype)words_choice(words, name, spellings, (int)fallback);
}

void words_alignment(struct words *words, int64_t cap_bytes, struct graph *graph)
{
    int count = graph_buffer_count(graph);
    int64_t given[MAX_TENSORS];

    graph->full_alignment_bytes = cap_bytes;
    for (int i = 0; i < MAX_TENSORS; i++)
        given[i] = cap_bytes;
    words_each(words, "align", 1, MAX_DIMENSION, count, given);
    for (int i = 0; i < graph->tensor_count; i++) {
        struct tensor *tensor = &graph->tensors[i];
        const struct dtype_info *dtype = &dtypes[tensor->dtype];
        if (tensor->by_value)
            given[i] = cap_bytes;
        if (!powerof2(given[i]))
            words_refuse(words, "align=%" PRId64 " is not a power of two", given[i]);
        if (given[i] < dtype->bytes)
            words_refuse(words, "align=%" PRId64 " is less than the %d bytes of one %s", given[i],
                         dtype->bytes, dtype->name);
        tensor->alignment_bytes = MIN(given[i], cap_bytes);
    }
}

void words_write_each(struct text *text, const char *name, const int64_t *values, int count,
                      char separator)
{
    bool uniform = true;

    for (int i = 1; i < count; i++)
        uniform = uniform && values[i] == values[0];
    text_add(text, " %s=", name);
    text_add_numbers(text, values, uniform ? 1 : count, separator);
}

void words_write_flag(struct text *text, const char *name, bool value)
{
    text_add(text, " %s=%s", name, spelling_of(flags, value));
}

/* It uses the fewest digits that read back to the value. */
void words_write_real(struct text *text, const char *name, float value)
{
    json_t *number = value == (float)(int)fmaxf(fminf(value, 1e6F), -1e6F)
                         ? json_integer((int)value)
                         : json_real(value);
    char digits[32] = "";

    for (size_t count = 1; count <= FLT_DECIMAL_DIG && (float)read_real(digits) != value; count++)
        digits[json_dumpb(number, digits, sizeof digits - 1,
                          JSON_ENCODE_ANY | JSON_REAL_PRECISION(count))] = '\0';
    text_add(text, " %s=%s", name, digits);
    json_decref(number);
}

void words_write_alignment(struct text *text, const struct graph *graph)
{
    int count = graph_buffer_count(graph);
    int64_t alignments[MAX_TENSORS];
    bool full = true;

    for (int i = 0; i < count; i++) {
        alignments[i] = graph->tensors[i].alignment_bytes;
        full = full && alignments[i] >= graph->full_alignment_bytes;
    }
    if (!full)
        words_write_each(text, "align", alignments, count, ',');
}
