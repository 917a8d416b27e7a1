/* This module compares the canonical texts of two problems word by word, to say how they differ and
 * how far apart they are. It allocates nothing and keeps no state. */
#pragma once

#include <stddef.h>

#define MAX_DIFFERENCES 32

/* A value is empty where the text leaves the word at its default. */
struct difference {
    char name[16];
    char ours[128];
    char theirs[128];
};

struct differences {
    size_t count;
    struct difference items[MAX_DIFFERENCES];
};

/* Lists the words that differ, up to MAX_DIFFERENCES. The type counts as a word named "type". */
void similar_compare(const char *ours, const char *theirs, struct differences *differences);

/* Returns 0 for equal problems. Doubling one size adds about 1, and changing a type or a layout
 * adds more. */
double similar_distance(const char *ours, const char *theirs);
