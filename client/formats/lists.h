/* The problems of lists and logs, in any format of client/formats/. */
#pragma once

#include <uthash.h>

struct listed_problem {
    const char *file; /* where it first stands */
    size_t line;
    UT_hash_handle hh;
    char text[]; /* canonical, unless it gives an exact graph that is not */
};

/* The distinct problems, in their order. All zeros is an empty list. */
struct problem_list {
    struct listed_problem **items;
    size_t count;
    size_t bad_count; /* lines and files */
    struct listed_problem *by_text;
    char **names; /* of the files, as messages show them */
    size_t name_count;
};

/* Each bad line or file is named on standard error, and the rest is still read. "-" is standard
 * input. `format` is NULL to have each file's recognised. */
void lists_read(struct problem_list *list, char *const *paths, int path_count, const char *format);

/* Adds the text unless the list has it. */
void lists_add(struct problem_list *list, const char *file, size_t line, const char *text);
void lists_free(struct problem_list *list);
