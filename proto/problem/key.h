/* A problem key is what the cache needs of a problem: two texts, and a few facts that would
 * otherwise take parsing again. The canonical text keys the entry, and is the same for all problems
 * that are tuned as one. The exact text keys stored plans, which also depend on details such as the
 * tensors' uids.
 *
 * A key owns both texts. The module keeps no state, and any thread may call it. */
#pragma once

#include "proto/problem/problem.h"

struct problem_key {
    const struct problem_type *type;
    char *canonical;
    char *exact; /* empty if the caller's graph is the canonical one */
    bool has_empty_tensor;
    bool has_empty_output;
    /* The reference cannot compute it, so no worker runs it. That holds for attention with dropout,
     * and for a captured graph with an operation that is not known. */
    bool is_opaque;
    bool is_attention;
    bool is_nondeterministic; /* with any engine, whatever cuDNN's notes say */
    bool dynamic;
    bool multiplies_f32;
    double cost; /* grows with the time that one call takes; 0 if the graph is opaque */
};

/* Parses a problem line. A captured graph that a named type can express gets that type. The caller
 * frees the key with key_free(). After a failure there is nothing to free. */
bool key_read(const char *line, struct problem_key *key, struct error *error);
void key_free(struct problem_key *key);

/* Returns false, and leaves nothing to free, if out of memory. */
bool key_copy(const struct problem_key *key, struct problem_key *copy);

/* Returns the line from which key_read() would make this key again. The key owns it. */
const char *key_line(const struct problem_key *key);

/* Returns the hash of a canonical text that a Digest message holds. */
uint32_t key_hash(const char *canonical);

/* Compares two such hashes, for qsort() and bsearch(). */
int key_compare_hashes(const void *a, const void *b);
