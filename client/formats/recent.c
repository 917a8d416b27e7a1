#include "client/formats/recent.h"

#define XXH_INLINE_ALL
#include <uthash.h>
#include <xxhash.h>

#include "proto/base/memory.h"

struct recent_entry {
    uint64_t key;
    void *value;
    UT_hash_handle hh;
};

uint64_t recent_key_of(const char *text, size_t length, uint64_t seed)
{
    return XXH3_64bits_withSeed(text, length, seed);
}

uint64_t recent_key(const char *text, uint64_t seed)
{
    return recent_key_of(text, strlen(text), seed);
}

static struct recent_entry *find(const struct recent *table, uint64_t key)
{
    struct recent_entry *entry;

    HASH_FIND_BYHASHVALUE(hh, table->entries, &key, sizeof key, (unsigned)key, entry);
    return entry;
}

static void release(const struct recent *table, struct recent_entry *entry)
{
    if (table->release)
        table->release(entry->value);
    free(entry);
}

void *recent_get(const struct recent *table, uint64_t key)
{
    const struct recent_entry *entry = find(table, key);

    return entry ? entry->value : NULL;
}

bool recent_put(struct recent *table, uint64_t key, void *value)
{
    struct recent_entry *old = find(table, key);
    struct recent_entry *entry = NEW(struct recent_entry);
    bool is_new = !old;

    *entry = (struct recent_entry){.key = key, .value = value};
    HASH_ADD_BYHASHVALUE(hh, table->entries, key, sizeof key, (unsigned)key, entry);
    if (!old && HASH_COUNT(table->entries) > table->capacity)
        old = table->entries;
    if (old) {
        HASH_DEL(table->entries, old);
        release(table, old);
    }
    return is_new;
}

void recent_free(struct recent *table)
{
    struct recent_entry *entry = table->entries;

    HASH_CLEAR(hh, table->entries);
    while (entry) {
        struct recent_entry *next = entry->hh.next;
        release(table, entry);
        entry = next;
    }
}
