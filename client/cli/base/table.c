#include "client/cli/base/table.h"

#include "proto/base/memory.h"

struct libscols_table *table_new(const char *const *headings)
{
    struct libscols_table *table = must(scols_new_table());

    /* Problems are there to be copied, so no line is cut to the terminal's width. */
    scols_table_set_termforce(table, SCOLS_TERMFORCE_NEVER);
    scols_table_set_column_separator(table, "  ");
    for (; *headings; headings++) {
        bool right = **headings == '>';
        must(scols_table_new_column(table, *headings + right, 0, right ? SCOLS_FL_RIGHT : 0));
    }
    return table;
}

void table_add(struct libscols_table *table, const char *format, ...)
{
    struct libscols_line *line = must(scols_table_new_line(table, NULL));
    va_list arguments;
    char *row;

    va_start(arguments, format);
    if (vasprintf(&row, format, arguments) < 0)
        row = must(NULL);
    va_end(arguments);

    char *rest = row;
    for (size_t column = 0; rest; column++)
        scols_line_set_data(line, column, strsep(&rest, "\t"));
    free(row);
}

void table_print(struct libscols_table *table, FILE *stream)
{
    scols_table_set_stream(table, stream);
    scols_print_table(table);
    scols_unref_table(table);
}
