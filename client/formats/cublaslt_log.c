/* This is the format of cuBLASLt's log, which yields matmul problems. A call is one line of
 * `name=value` words, some of them inside `group=[...]`. Values that are at their defaults are not
 * logged. Each line is read by itself, so the format has no state. */
#include <ctype.h>
#include <library_types.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/formats/format.h"
#include "proto/problem/lt_product.h"

#define MARK "][cublasLt]["
#define HEURISTIC "][Api][cublasLtMatmulAlgoGetHeuristic" /* also with ForStream */
#define SETS_INVARIANCE " attr=MATMUL_DESC_BATCH_INVARIANCE_FLAGS "
#define TRACE "][Trace][cublasLt"

struct word_text {
    char text[64];
};

/* The words of one group, with a space before each. */
struct group {
    char text[1024];
};

/* clang-format off */
#define TYPE(name, ours) {#name, ours, CUDA_##name}
static const struct translation {
    const char *theirs;
    const char *ours;
    int number;
} translations[] = {
    TYPE(R_16F, "f16"), TYPE(R_16BF, "bf16"), TYPE(R_32F, "f32"), TYPE(R_64F, "f64"),
    TYPE(R_8F_E4M3, "e4m3"), TYPE(R_8F_E5M2, "e5m2"), TYPE(R_8I, "i8"), TYPE(R_32I, "i32"),
    {"COMPUTE_16F", "f16", -1}, {"COMPUTE_32F", "f32", -1}, {"COMPUTE_32F_FAST_TF32", "tf32", -1},
    {"COMPUTE_64F", "f64", -1}, {"COMPUTE_32I", "i32", -1},
    {"OP_N", "n", -1}, {"OP_T", "t", -1}, {"ORDER_COL", "columns", -1}, {"ORDER_ROW", "rows", -1},
    {"EPILOGUE_DEFAULT", "none", -1}, {"EPILOGUE_BIAS", "bias", -1}, {"EPILOGUE_RELU", "relu", -1},
    {"EPILOGUE_GELU", "gelu", -1}, {"EPILOGUE_RELU_BIAS", "bias_relu", -1},
    {"EPILOGUE_GELU_BIAS", "bias_gelu", -1},
};
/* clang-format on */

/* These are the attributes that a matmul problem can express. The log shows only those that are not
 * at their defaults, so a call with any other is refused. cuBLAS sets smCountTarget on every call
 * of its own. */
static const char known_settings[] =
    " type rows cols ld batchCount stridedBatchOffset computeType scaleType transa transb epilogue "
    "biasPointer biasDataType smCountTarget order aScalePointer bScalePointer ";

/* Returns what follows " name=", or NULL. */
static const char *find(const char *text, const char *name)
{
    size_t length = strlen(name);

    for (const char *at = text; (at = strstr(at, name)); at += length)
        if (at > text && strchr(BLANKS, at[-1]) && at[length] == '=')
            return at + length + 1;
    return NULL;
}

static struct word_text value_of(const char *text, const char *name, const char *fallback)
{
    const char *value = find(text, name);
    struct word_text word;

    value = value ? value : fallback;
    snprintf(word.text, sizeof word.text, "%.*s", (int)strcspn(value, BLANKS), value);
    return word;
}

static int64_t number_of(const char *text, const char *name, int64_t fallback)
{
    const char *value = find(text, name);

    return value ? strtoll(value, NULL, 0) : fallback;
}

static int64_t alignment_of(const char *text, const char *pointer)
{
    uint64_t address = (uint64_t)number_of(text, pointer, 0) | CUBLASLT_ALIGNMENT_CAP;

    return (int64_t)(address & -address);
}

static bool read_group(const char *call, const char *name, struct group *group, struct error *error)
{
    const char *start = find(call, name);
    const char *end = start && *start == '[' ? strchr(start, ']') : NULL;

    if (!end)
        return fail(error, STATUS_INVALID, "the line lacks %s=[...], so it was cut short", name);
    snprintf(group->text, sizeof group->text, " %.*s", (int)(end - start - 1), start + 1);
    return true;
}

static bool check_settings(const struct group *group, struct error *error)
{
    for (const char *at = group->text; *(at += strspn(at, BLANKS)); at += strcspn(at, BLANKS)) {
        int length = (int)strcspn(at, "=" BLANKS);
        char word[64];
        snprintf(word, sizeof word, " %.*s ", length, at);
        if (at[length] == '=' && !strstr(known_settings, word))
            return fail(error, STATUS_UNSUPPORTED, "no matmul problem has %.*s", MIN(length, 60),
                        at);
    }
    return true;
}

/* Sets `ours` to pretune's word for the value of `name`. The log gives a bias's type as a number,
 * and everything else as a name. */
static bool translate(const struct group *group, const char *name, const char *fallback,
                      const char **ours, struct error *error)
{
    struct word_text word = value_of(group->text, name, fallback);
    uint64_t number = UINT8_MAX;

    text_read_number(word.text, UINT8_MAX, &number);
    for (const struct translation *t = translations; t < translations + COUNT_OF(translations);
         t++) {
        if (strcmp(word.text, t->theirs) == 0 || t->number == (int)number) {
            *ours = t->ours;
            return true;
        }
    }
    return fail(error, STATUS_UNSUPPORTED, "no matmul problem has %s=%s", name, word.text);
}

static bool read_matrix(const struct group *group, int i, struct lt_product *product,
                        struct error *error)
{
    const char *text = group->text;
    int64_t batch = number_of(text, "batchCount", 1);
    const char *order;

    if (!translate(group, "order", "ORDER_COL", &order, error))
        return false;
    product->is_row_major[i] = strcmp(order, "rows") == 0;
    product->matrices[i] = (struct blas_matrix){
        number_of(text, "rows", -1), number_of(text, "cols", -1), number_of(text, "ld", -1), batch,
        batch == 1 ? 0 : number_of(text, "stridedBatchOffset", 0)};
    return translate(group, "type", "", &product->dtypes[i], error);
}

static bool read_operation(const struct group *group, struct lt_product *product,
                           struct error *error)
{
    const char *a;
    const char *b;

    if (!translate(group, "computeType", "", &product->compute, error) ||
        !translate(group, "epilogue", "EPILOGUE_DEFAULT", &product->epilogue, error) ||
        !translate(group, "transa", "OP_N", &a, error) ||
        !translate(group, "transb", "OP_N", &b, error))
        return false;
    product->trans[MATMUL_A] = *a;
    product->trans[MATMUL_B] = *b;
    product->has_scales = find(group->text, "aScalePointer") || find(group->text, "bScalePointer");
    if (strncmp(product->epilogue, "bias", 4) != 0)
        return true;
    product->bias_alignment = alignment_of(group->text, "biasPointer");
    return !find(group->text, "biasDataType") ||
           translate(group, "biasDataType", "", &product->bias_dtype, error);
}

/* A heuristics query states the alignments. A matmul call has only its pointers, so they are
 * derived from those as PyTorch derives them, which limits D's by the bias's. */
static void read_alignments(const char *call, struct lt_product *product)
{
    struct group preference;
    struct error ignored;
    bool is_stated = read_group(call, "preference", &preference, &ignored);

    for (int i = 0; i < LT_MATRICES; i++) {
        char name[] = "minBytesAlignmentA";
        char *matrix = &name[sizeof name - 2];
        *matrix = (char)('A' + i);
        product->alignments[i] = is_stated
                                     ? number_of(preference.text, name, CUBLASLT_ALIGNMENT_CAP)
                                     : alignment_of(call, matrix);
    }
    if (!is_stated && product->bias_alignment)
        product->alignments[LT_D] = MIN(product->alignments[LT_D], product->bias_alignment);
}

/* A problem's alpha and beta have its compute type, or f32 for an output of i8. */
static bool check_scale_type(const struct group *group, const struct lt_product *product,
                             struct error *error)
{
    bool is_f32 = strcmp(product->compute, "tf32") == 0 || strcmp(product->dtypes[LT_D], "i8") == 0;
    const char *usual = is_f32 ? "f32" : product->compute;
    const char *scale;

    return translate(group, "scaleType", "", &scale, error) &&
           (strcmp(scale, usual) == 0 ||
            fail(error, STATUS_UNSUPPORTED, "the product's scale type is %s, and a problem's is %s",
                 scale, usual));
}

static bool read_product(const char *call, struct lt_product *product, struct error *error)
{
    struct group group;

    for (int i = 0; i < LT_MATRICES; i++) {
        char name[] = "Adesc";
        *name = (char)('A' + i);
        if (!read_group(call, name, &group, error) || !read_matrix(&group, i, product, error) ||
            !check_settings(&group, error))
            return false;
    }
    if (!read_group(call, "computeDesc", &group, error) ||
        !read_operation(&group, product, error) || !check_settings(&group, error) ||
        !check_scale_type(&group, product, error))
        return false;
    read_alignments(call, product);
    return true;
}

/* Hashes the call without the leading digits of its addresses. They differ from call to call, and
 * only their last byte bears on the problem. */
static uint64_t key_of_call(const char *call)
{
    uint64_t key = 0;

    for (const char *value; (value = strstr(call, "=0"));) {
        size_t digits = strspn(value + 1, "xX0123456789abcdefABCDEF");
        key = recent_key_of(call, (size_t)(value - call), key);
        call = value + 1 + (digits > 2 && tolower(value[2]) == 'x' ? digits - 2 : 0);
    }
    return recent_key(call, key);
}

/* Hashes the matrices' descriptors, so that an error is reported once for all calls with them. */
static uint64_t key_of_shapes(const char *call)
{
    static const char *const names[] = {"Adesc", "Bdesc", "Cdesc"};
    uint64_t key = 0;

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct group group = {""};
        struct error ignored;
        read_group(call, names[i], &group, &ignored);
        key = recent_key(group.text, key);
    }
    return key;
}

/* Returns where the arguments of a matmul or a heuristics query start, or NULL. cuBLAS's own
 * products are traced too, as cublasLtHSHMatmul and the like. */
static const char *find_call(const char *text)
{
    const char *call = strstr(text, TRACE);
    const char *end = call ? strchr(call + strlen(TRACE), ']') : NULL;

    if (end && strncmp(end - strlen("Matmul"), "Matmul", strlen("Matmul")) == 0)
        return end;
    return strstr(text, HEURISTIC);
}

static bool read_line(void *state, const char *line, struct findings *findings)
{
    const char *mark = strstr(line, MARK);
    const char *call = mark ? find_call(mark) : NULL;
    struct lt_product product = {0};
    struct problem_text text;
    struct problem problem;
    struct error error;

    (void)state;
    if (mark && strstr(mark, SETS_INVARIANCE)) {
        error_set(
            &error, STATUS_UNSUPPORTED,
            "no matmul problem has batch invariance, and the log does not show which products do");
        findings_refuse(findings, findings->line, 0, &error);
    }
    if (!call || !findings_is_new(findings, key_of_call(call)))
        return mark;
    if (read_product(call, &product, &error) && lt_product_line(&product, &text, &problem, &error))
        findings_add(findings, findings->line, text.text);
    else
        findings_refuse(findings, findings->line, key_of_shapes(call), &error);
    return true;
}

const struct format cublaslt_log_format = {
    .name = "cublaslt-log",
    .hint = "cuBLASLt logs its products with CUBLASLT_LOG_LEVEL=2",
    .read = read_line,
};
