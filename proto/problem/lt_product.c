#include "proto/problem/lt_product.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

static void write_line(const struct lt_product *p, struct text *text)
{
    const struct blas_matrix *a = &p->matrices[MATMUL_A];
    const struct blas_matrix *c = &p->matrices[MATMUL_C];
    const int64_t alignments[] = {p->alignments[MATMUL_A], p->alignments[MATMUL_B],
                                  MIN(p->alignments[MATMUL_C], p->alignments[LT_D]),
                                  p->bias_alignment};

    text_add(text, "matmul m=%" PRId64 " n=%" PRId64 " k=%" PRId64 " batch=%" PRId64, c->rows,
             c->columns, p->trans[MATMUL_A] == 'n' ? a->columns : a->rows, c->batch);
    text_add(text, " trans=%.2s dtype=%s b_dtype=%s out_dtype=%s compute=%s epilogue=%s", p->trans,
             p->dtypes[MATMUL_A], p->dtypes[MATMUL_B], p->dtypes[MATMUL_C], p->compute,
             p->epilogue);
    for (int i = MATMUL_A; i <= MATMUL_C; i++)
        text_add(text, " ld%c=%" PRId64 " stride_%c=%" PRId64, 'a' + i, p->matrices[i].leading,
                 'a' + i, p->matrices[i].batch_stride);
    words_write_each(text, "align", alignments, p->bias_alignment ? 4 : 3, ',');
}

/* Checks what the line leaves out, because it normally follows from the rest. */
static bool agrees_with(const struct lt_product *p, const struct graph *graph, struct error *error)
{
    for (int i = MATMUL_A; i <= MATMUL_C; i++) {
        struct blas_matrix matrix = matmul_matrix(graph, i);
        const struct blas_matrix *given = &p->matrices[i];
        if (matrix.rows != given->rows || matrix.columns != given->columns ||
            matrix.batch != given->batch)
            return fail(error, STATUS_UNSUPPORTED, "the sizes of the product's %c do not suit C's",
                        'A' + i);
    }
    if (memcmp(&p->matrices[MATMUL_C], &p->matrices[LT_D], sizeof p->matrices[0]) != 0 ||
        strcmp(p->dtypes[MATMUL_C], p->dtypes[LT_D]) != 0 ||
        p->is_row_major[MATMUL_C] != p->is_row_major[LT_D])
        return fail(error, STATUS_UNSUPPORTED, "the product's D is not laid out as its C is");
    if (p->has_scales && !matmul_takes_scales(graph))
        return fail(error, STATUS_UNSUPPORTED, "the product has scales, which only one of fp8 may");
    if (p->bias_alignment && p->bias_dtype &&
        strcmp(p->bias_dtype, dtypes[graph->tensors[MATMUL_BIAS].dtype].name) != 0)
        return fail(error, STATUS_UNSUPPORTED, "the product's bias is %s, and a problem's is %s",
                    p->bias_dtype, dtypes[graph->tensors[MATMUL_BIAS].dtype].name);
    return true;
}

static char flipped(char trans)
{
    return (char)(trans == 'n' ? 't' : trans == 't' ? 'n' : trans);
}

static struct lt_product column_major_of(const struct lt_product *given)
{
    bool swaps = given->is_row_major[MATMUL_C];
    struct lt_product p = *given;

    for (int i = 0; i < LT_MATRICES; i++) {
        int from = swaps && i <= MATMUL_B ? MATMUL_B - i : i;
        p.matrices[i] = given->matrices[from];
        p.dtypes[i] = given->dtypes[from];
        p.alignments[i] = given->alignments[from];
        if (given->is_row_major[from]) {
            p.matrices[i].rows = given->matrices[from].columns;
            p.matrices[i].columns = given->matrices[from].rows;
        }
        if (i <= MATMUL_B)
            p.trans[i] = (char)(given->is_row_major[from] != swaps ? flipped(given->trans[from])
                                                                   : given->trans[from]);
    }
    return p;
}

bool lt_product_line(const struct lt_product *product, struct problem_text *line,
                     struct problem *problem, struct error *error)
{
    struct text text = text_on(line->text, sizeof line->text);
    struct lt_product column_major = column_major_of(product);

    if (product->is_row_major[MATMUL_C] && product->bias_alignment)
        return fail(error, STATUS_UNSUPPORTED, "no matmul problem has a bias for a row-major C");
    write_line(&column_major, &text);
    return problem_parse(line->text, problem, error) &&
           agrees_with(&column_major, &problem->graph, error);
}
