/* This is the format of PyTorch's TunableOp files, untuned or with results, which yield matmul
 * problems. They are CSV, and each row is read by itself. It starts with two signatures:
 *
 *     KINDTunableOp_TYPE_TN,tn_M_N_K[_B_BATCH][_ld_LDA_LDB_LDC][_rw_ROWWISE_bias_TYPE] */
#include <csv.h>
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "client/formats/format.h"
#include "proto/problem/problem.h"

#define MARK "TunableOp_"
#define FIELD_BYTES 256

struct row {
    char fields[2][FIELD_BYTES];
    size_t count;
};

static const struct kind {
    const char *name;
    const char *words;
    bool is_batched;
    bool is_scaled;
} kinds[] = {
    {"Gemm" MARK, "", false, false},
    {"GemmAndBias" MARK, " epilogue=bias", false, false},
    {"GemmStridedBatched" MARK, "", true, false},
    {"ScaledGemm" MARK, "", false, true},
};

static const struct type {
    const char *name;
    const char *words;
} types[] = {
    {"Half_", "f16"},   {"BFloat16_", "bf16"},      {"float_", "f32 compute=f32"}, {"tf32_", "f32"},
    {"double_", "f64"}, {"Float8_e4m3fn_", "e4m3"}, {"Float8_e5m2_", "e5m2"},
};

/* Steps over `part` if the text starts with it. */
static bool take(const char **text, const char *part)
{
    bool found = strncasecmp(*text, part, strlen(part)) == 0;

    *text += found ? strlen(part) : 0;
    return found;
}

static bool take_type(const char **text, const char *word, struct text *line)
{
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (take(text, types[i].name)) {
            /* An output has no compute type of its own. */
            int length = (int)strcspn(types[i].words, strcmp(word, "dtype") == 0 ? "" : " ");
            text_add(line, " %s=%.*s", word, length, types[i].words);
            return true;
        }
    }
    return false;
}

static bool take_number(const char **text, const char *word, struct text *line)
{
    int digits = take(text, "_") ? (int)strspn(*text, "0123456789") : 0;

    text_add(line, " %s=%.*s", word, digits, *text);
    *text += digits;
    return digits > 0;
}

static bool take_sizes(const char **text, const struct kind *kind, struct text *line)
{
    if (strspn(*text, "ntNT") != 2)
        return false;
    text_add(line, " trans=%.2s", *text);
    *text += 2;
    return take_number(text, "m", line) && take_number(text, "n", line) &&
           take_number(text, "k", line) &&
           (!kind->is_batched || (take(text, "_B") && take_number(text, "batch", line))) &&
           (!take(text, "_ld") ||
            (take_number(text, "lda", line) && take_number(text, "ldb", line) &&
             take_number(text, "ldc", line)));
}

static bool read_scaling(const char *text, struct text *line, struct error *error)
{
    if (take(&text, "_rw_1"))
        return fail(error, STATUS_UNSUPPORTED, "no problem has a scale for each row");
    take(&text, "_rw_0");
    if (take(&text, "_bias_") && !take(&text, "None"))
        text_add(line, " epilogue=bias");
    return true;
}

static bool write_line(const struct row *row, struct text *line, struct error *error)
{
    const char *operation = row->fields[0];
    const char *sizes = row->fields[1];
    const struct kind *kind = kinds;

    while (!take(&operation, kind->name))
        if (++kind == kinds + COUNT_OF(kinds))
            return fail(error, STATUS_UNSUPPORTED, "%s is not a known operation", row->fields[0]);
    text_add(line, "matmul%s", kind->words);
    if (!take_type(&operation, "dtype", line) ||
        (kind->is_scaled &&
         !(take_type(&operation, "b_dtype", line) && take_type(&operation, "out_dtype", line))))
        return fail(error, STATUS_UNSUPPORTED, "%s has a type that no matmul problem has",
                    row->fields[0]);
    if (!take_sizes(&sizes, kind, line) || (*sizes && !kind->is_scaled))
        return fail(error, STATUS_INVALID, "'%s' is not a signature such as tn_M_N_K%s_ld_A_B_C",
                    row->fields[1], kind->is_batched ? "_B_BATCH" : "");
    return read_scaling(sizes, line, error);
}

static void add_field(void *data, size_t bytes, void *context)
{
    struct row *row = context;

    if (row->count < COUNT_OF(row->fields) && bytes > 0)
        memcpy(row->fields[row->count], data, bytes < FIELD_BYTES ? bytes : FIELD_BYTES - 1);
    row->count++;
}

/* Returns the first two fields of a row. A spreadsheet may have saved it with semicolons or
 * tabs. */
static struct row split(const char *text)
{
    const char *delimiter = strpbrk(text, ",;\t");
    struct csv_parser parser;
    struct row row = {0};

    csv_init(&parser, 0);
    csv_set_delim(&parser, delimiter ? (unsigned char)*delimiter : ',');
    csv_parse(&parser, text, strlen(text), add_field, NULL, &row);
    csv_fini(&parser, add_field, NULL, &row);
    csv_free(&parser);
    return row;
}

static bool read_line(void *state, const char *line, struct findings *findings)
{
    const char *first = line + strspn(line, BLANKS "\"");
    const char *start = strcasestr(line, MARK);
    struct problem_text problem;
    struct error error;

    (void)state;
    if (!start)
        return take(&first, "Validator") && strspn(first, "\",;\t") > 0;
    while (start > line && isalpha((unsigned char)start[-1]))
        start--;
    struct row row = split(start - (start > line && start[-1] == '"'));
    /* The mark also occurs in variables such as PYTORCH_TUNABLEOP_ENABLED, and in sentences of the
     * verbose log. */
    if (take(&start, MARK) || strpbrk(row.fields[0], " (") || (row.count < 2 && start != first))
        return false;
    uint64_t key = recent_key(row.fields[1], recent_key(row.fields[0], 0));
    struct text text = text_on(problem.text, sizeof problem.text);
    if (!findings_is_new(findings, key))
        return true;
    if (write_line(&row, &text, &error))
        findings_add(findings, findings->line, problem.text);
    else
        findings_refuse(findings, findings->line, key, &error);
    return true;
}

const struct format tunableop_format = {
    .name = "tunableop",
    .hint = "PyTorch records its products with PYTORCH_TUNABLEOP_RECORD_UNTUNED=1",
    .read = read_line,
};
