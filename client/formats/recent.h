/* This is a hash table with 64-bit keys that forgets its oldest entries, so that reading a log of
 * any length takes bounded memory. It owns its values if it has a `release` function. It has no
 * lock, and aborts if memory runs out. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct recent {
    size_t capacity;
    void (*release)(void *value); /* frees a value; may be NULL */
    struct recent_entry *entries;
};

/* These hash a text into a key. To hash several texts, pass each key as the next call's seed. */
uint64_t recent_key(const char *text, uint64_t seed);
uint64_t recent_key_of(const char *text, size_t length, uint64_t seed);

/* Returns the key's value, or NULL. The value is valid until the next recent_put(). */
void *recent_get(const struct recent *table, uint64_t key);

/* Takes the value over, and releases any value that the key had. Returns true if the key is new. */
bool recent_put(struct recent *table, uint64_t key, void *value);

void recent_free(struct recent *table);
