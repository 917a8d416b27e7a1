/* A problem list holds distinct problem lines in the order in which they were added, each with the
 * file and line that it came from. It owns its items and the names of the files that lists_read()
 * has read. It has no lock, and aborts if memory runs out. */
#pragma once

#include <uthash.h>

struct listed_problem {
    const char *file; /* the file in which it first appears */
    size_t line;
    UT_hash_handle hh;
    char text[]; /* as key_line() gives it */
};

/* All zeros is an empty list. */
struct problem_list {
    struct listed_problem **items;
    size_t count;
    size_t bad_count; /* how many bad lines and files were reported */
    struct listed_problem *by_text;
    char **names; /* of the files, as messages show them */
    size_t name_count;
};

/* Adds a copy of the text unless the list has it already. `file` is borrowed, and must live as long
 * as the list. */
void problem_list_add(struct problem_list *list, const char *file, size_t line, const char *text);
void problem_list_free(struct problem_list *list);
