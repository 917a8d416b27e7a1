/* A problem as the cache sees it: the texts that key its entry and its plans. */
#pragma once

#include "proto/problem/problem.h"

struct problem_key {
    const struct problem_type *type;
    char *canonical;
    char *exact; /* empty if the caller's graph is the canonical one */
    bool has_empty_tensor;
    bool has_empty_output;
    bool is_opaque; /* a captured graph that the reference cannot compute, so it is never run */
    bool dynamic;
    bool multiplies_f32;
    double cost; /* grows with the time that one call takes; 0 if the graph is opaque */
};

/* On failure there is nothing to free. */
bool key_read(const char *line, struct problem_key *key, struct error *error);
void key_free(struct problem_key *key);

/* False, with nothing to free, if out of memory. */
bool key_copy(const struct problem_key *key, struct problem_key *copy);

/* The line that reads back to both texts. */
const char *key_line(const struct problem_key *key);

/* As a Digest holds it. The comparison is for qsort() and bsearch(). */
uint32_t key_hash(const char *canonical);
int key_compare_hashes(const void *a, const void *b);
