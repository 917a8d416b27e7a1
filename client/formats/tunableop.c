/* This is the format of PyTorch's TunableOp files, untuned or with results, which yield matmul
 * problems. They are CSV. This file finds the rows, and tunableop_row.h reads each one. */
#include <csv.h>
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "client/formats/format.h"
#include "client/formats/tunableop_row.h"

#define FIELD_BYTES 256

struct row {
    char fields[2][FIELD_BYTES];
    size_t count;
};

static bool starts_with(const char *text, const char *part)
{
    return strncasecmp(text, part, strlen(part)) == 0;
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
    const char *start = strcasestr(line, TUNABLEOP_MARK);
    struct problem_text problem;
    struct error error;

    (void)state;
    if (!start)
        return starts_with(first, "Validator") && strspn(first + strlen("Validator"), "\",;\t") > 0;
    while (start > line && isalpha((unsigned char)start[-1]))
        start--;
    struct row row = split(start - (start > line && start[-1] == '"'));
    /* The mark also occurs in variables such as PYTORCH_TUNABLEOP_ENABLED, and in sentences of the
     * verbose log. */
    if (starts_with(start, TUNABLEOP_MARK) || strpbrk(row.fields[0], " (") ||
        (row.count < 2 && start != first))
        return false;
    const char *blas = strstr(start, "BLAS_PARAMS:");
    struct tunableop_row parts = {row.fields[0], row.fields[1], blas ? blas : ""};
    uint64_t key = recent_key(parts.blas_parameters,
                              recent_key(parts.signature, recent_key(parts.operation, 0)));
    if (!findings_is_new(findings, key))
        return true;
    if (tunableop_row_line(&parts, &problem, &error))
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
