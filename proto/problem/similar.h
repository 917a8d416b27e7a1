/* How two problems differ, from their canonical texts. */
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

/* The type is a word too, named "type". */
void similar_compare(const char *ours, const char *theirs, struct differences *differences);

/* 0 for equal problems. Doubling one size adds about 1, and changing a type or a layout more. */
double similar_distance(const char *ours, const char *theirs);
