/* A table that forgets its oldest entries, so that a file of any length takes bounded memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct recent {
    size_t capacity;
    void (*release)(void *value); /* optional */
    struct recent_entry *entries;
};

/* A key for the text. Keys are chained by giving one as the next one's seed. */
uint64_t recent_key(const char *text, uint64_t seed);
uint64_t recent_key_of(const char *text, size_t length, uint64_t seed);

/* NULL if there is none. The value lives until the next recent_put(). */
void *recent_get(const struct recent *table, uint64_t key);

/* Takes the value over, in place of any that the key has. True if the key is new. */
bool recent_put(struct recent *table, uint64_t key, void *value);

void recent_free(struct recent *table);
