#include "client/run/run_calls.h"

#include <string.h>
#include <sys/param.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "proto/base/error.h"

#define MAX_PROBES 64
#define ROW_MASK UINT64_C(0xffff)
#define TEXT_COUNT (1 + KERNEL_ROLE_COUNT)
#define MAX_TIME_US 1e12

struct call_set *run_calls_join(struct run_calls *table)
{
    return &table->sets[table->processes++ % RUN_CALLS_SETS];
}

/* ---- Adding ---- */

static const char *text_of(const struct call_kind *kind, int index)
{
    return index == 0 ? kind->problem : kind->kernels[index - 1].algo;
}

/* Returns the kind's row, but for where its text starts. */
static struct call_row row_of(const struct call_kind *kind)
{
    struct call_row row = {.cache = kind->cache, .is_offered = kind->is_offered};

    for (int i = 0; i < TEXT_COUNT; i++)
        row.text_bytes += (uint32_t)strlen(text_of(kind, i)) + 1;
    for (int role = 0; role < KERNEL_ROLE_COUNT; role++)
        row.times_us[role] = kind->kernels[role].time_us;
    return row;
}

static uint64_t hash_of(const struct call_kind *kind, const struct call_row *row)
{
    uint64_t hash = XXH3_64bits(row, sizeof *row);

    for (int i = 0; i < TEXT_COUNT; i++)
        hash = XXH3_64bits_withSeed(text_of(kind, i), strlen(text_of(kind, i)), hash);
    return hash;
}

/* Takes `amount` of something unless that would pass the limit, and sets where it starts. */
static bool reserve(_Atomic uint32_t *used, uint32_t amount, size_t limit, uint32_t *start)
{
    *start = *used;
    while ((size_t)*start + amount <= limit)
        if (atomic_compare_exchange_weak(used, start, *start + amount))
            return true;
    return false;
}

/* Returns the new row's number from 1, or 0 if there is no room. */
static uint32_t add_row(struct run_calls *table, const struct call_kind *kind, struct call_row row)
{
    bool is_timed = row.times_us[KERNEL_CALLED] > 0 || row.times_us[KERNEL_REPLACEMENT] > 0;
    uint32_t number;

    if (!(is_timed || reserve(&table->untimed_rows, 1, RUN_CALLS_UNTIMED_ROWS, &number)) ||
        !reserve(&table->used_text_bytes, row.text_bytes,
                 is_timed ? RUN_CALLS_TEXT_BYTES : RUN_CALLS_TEXT_BYTES / 2, &row.text_start) ||
        !reserve(&table->used_rows, 1, RUN_CALLS_ROWS, &number))
        return 0;
    char *end = table->text + row.text_start;
    for (int i = 0; i < TEXT_COUNT; i++)
        end = stpcpy(end, text_of(kind, i)) + 1;
    table->rows[number] = row;
    return number + 1;
}

/* A row is complete before the index names it. Returns its number from 1, or 0. */
static uint64_t find_or_add_row(struct run_calls *table, const struct call_kind *kind)
{
    struct call_row row = row_of(kind);
    uint64_t hash = hash_of(kind, &row);
    uint32_t added = 0;

    for (size_t i = 0; i < MAX_PROBES; i++) {
        _Atomic uint64_t *slot = &table->index[(hash + i) % COUNT_OF(table->index)];
        uint64_t found = *slot;
        if (!found && !added && !(added = add_row(table, kind, row)))
            break;
        if (!found && atomic_compare_exchange_strong(slot, &found, (hash & ~ROW_MASK) | added))
            break;
        if (!((found ^ hash) & ~ROW_MASK))
            return found & ROW_MASK;
    }
    return added;
}

struct call_count *run_calls_count_of(struct run_calls *table, struct call_set *set,
                                      const struct call_kind *kind)
{
    uint64_t number = find_or_add_row(table, kind);

    return number > 0 && number <= RUN_CALLS_ROWS ? &set->of_rows[number - 1] : &set->unlisted;
}

/* ---- Reading ---- */

size_t run_calls_rows(const struct run_calls *table)
{
    uint32_t used = table->used_rows;

    return MIN(used, RUN_CALLS_ROWS);
}

static bool read_kind(const struct run_calls *table, struct call_row row, struct call_kind *kind)
{
    const char *texts[TEXT_COUNT];

    if ((size_t)row.text_start + row.text_bytes > sizeof table->text ||
        row.cache >= CACHE_STATE_COUNT)
        return false;
    const char *at = table->text + row.text_start;
    const char *end = at + row.text_bytes;
    for (int i = 0; i < TEXT_COUNT; i++) {
        texts[i] = at;
        if (!(at = memchr(at, '\0', (size_t)(end - at))))
            return false;
        at++;
    }
    *kind = (struct call_kind){texts[0], (enum cache_state)row.cache, .is_offered = row.is_offered};
    for (int role = 0; role < KERNEL_ROLE_COUNT; role++) {
        if (!(row.times_us[role] >= 0 && row.times_us[role] < MAX_TIME_US))
            return false;
        kind->kernels[role] = (struct timed_kernel){texts[1 + role], row.times_us[role]};
    }
    return true;
}

/* A process that is killed may have counted a replacement's launch and not yet its call. */
bool run_calls_read(const struct run_calls *table, size_t row, struct counted_calls *counted)
{
    *counted = (struct counted_calls){0};
    for (int set = 0; set < RUN_CALLS_SETS; set++) {
        counted->calls += table->sets[set].of_rows[row].calls;
        counted->replaced += table->sets[set].of_rows[row].replaced;
    }
    counted->calls = MAX(counted->calls, counted->replaced);
    return read_kind(table, table->rows[row], &counted->kind);
}

uint64_t run_calls_unlisted(const struct run_calls *table)
{
    uint64_t calls = 0;

    for (int set = 0; set < RUN_CALLS_SETS; set++)
        calls += table->sets[set].unlisted.calls;
    return calls;
}
