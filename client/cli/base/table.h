/* This module prints text in aligned columns, through libsmartcols. A table holds all of its rows
 * in memory until it is printed. */
#pragma once

#include <libsmartcols/libsmartcols.h>

/* The last of `headings` is NULL. A heading that starts with '>' makes its column flush right. */
struct libscols_table *table_new(const char *const *headings);

/* Adds a row, whose cells are separated by tabs in the formatted text. */
void table_add(struct libscols_table *table, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Prints the table, and frees it. */
void table_print(struct libscols_table *table, FILE *stream);
