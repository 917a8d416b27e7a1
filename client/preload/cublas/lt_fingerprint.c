#include "client/preload/cublas/lt_fingerprint.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "client/gpu/families/cublaslt/cublaslt.h"

#define MAX_DESCRIPTORS 6

/* A program that was compiled with the header of cuBLASLt 13.1 has room for this much. */
static const size_t least_bytes[LT_OBJECT_COUNT] = {
    [LT_OPERATION] = 256, [LT_LAYOUT] = 64, [LT_PREFERENCE] = 64};

/* The bits of one kind of descriptor that count. */
struct mask {
    size_t count; /* of words, or 0 if the mask is not known */
    uint64_t words[LT_MOST_WORDS];
};

static bool initialize(const struct vendor *vendor, enum lt_object kind, void *memory, size_t bytes)
{
    return (kind == LT_OPERATION ? vendor->cublasLtMatmulDescInit_internal(
                                       memory, bytes, CUBLAS_COMPUTE_32F, CUDA_R_32F)
            : kind == LT_LAYOUT
                ? vendor->cublasLtMatrixLayoutInit_internal(memory, bytes, CUDA_R_32F, 1, 1, 1)
                : vendor->cublasLtMatmulPreferenceInit_internal(memory, bytes)) ==
           CUBLAS_STATUS_SUCCESS;
}

static void find_mask(const struct vendor *vendor, enum lt_object kind, struct mask *mask)
{
    uint64_t over_zeros[LT_MOST_WORDS] = {0};
    uint64_t over_ones[LT_MOST_WORDS];

    memset(over_ones, UINT8_MAX, sizeof over_ones);
    if (!initialize(vendor, kind, over_zeros, least_bytes[kind]) ||
        !initialize(vendor, kind, over_ones, least_bytes[kind]))
        return;
    for (size_t i = 0; i < least_bytes[kind] / sizeof *mask->words; i++) {
        mask->words[i] = ~(over_zeros[i] ^ over_ones[i]);
        mask->count = mask->words[i] ? i + 1 : mask->count;
    }
}

void lt_fingerprint_make_probe(const struct vendor *vendor, enum lt_object kind,
                               uint64_t probe[LT_MOST_WORDS])
{
    struct mask mask = {0};

    find_mask(vendor, kind, &mask);
    memset(probe, 0, LT_MOST_WORDS * sizeof *probe);
    initialize(vendor, kind, probe, LT_MOST_WORDS * sizeof *probe);
    for (size_t i = 0; i < LT_MOST_WORDS; i++)
        probe[i] ^= ~mask.words[i];
}

/* Returns a mask for each kind of descriptor, or NULL if out of memory. */
static const struct mask *masks_of(enum hook hook, const struct vendor *vendor)
{
    static _Atomic(struct mask *) known[HOOK_COUNT];
    struct mask *found = known[hook] ? NULL : calloc(LT_OBJECT_COUNT, sizeof *found);
    struct mask *none = NULL;

    for (enum lt_object kind = 0; found && kind < LT_OBJECT_COUNT; kind++)
        find_mask(vendor, kind, &found[kind]);
    if (found && !atomic_compare_exchange_strong(&known[hook], &none, found))
        free(found);
    return known[hook];
}

/* Returns the end of what it has written. */
static uint64_t *copy_masked(uint64_t *to, const char *object, const struct mask *mask)
{
    for (size_t i = 0; i < mask->count; i++, to++) {
        memcpy(to, object + i * sizeof *to, sizeof *to);
        *to &= mask->words[i];
    }
    return to;
}

/* XXH3 has a much faster way for up to 240 bytes, so the operation and the rest are hashed apart.
 */
bool lt_fingerprint_of(enum hook hook, const struct vendor *vendor,
                       const struct lt_arguments *arguments, const void *bias,
                       struct lt_fingerprint *fingerprint)
{
    const struct mask *masks = masks_of(hook, vendor);
    uint64_t words[MAX_DESCRIPTORS * LT_MOST_WORDS];
    uint64_t capped = (uintptr_t)bias | CUBLASLT_ALIGNMENT_CAP;

    if (!masks || !masks[LT_OPERATION].count || !masks[LT_LAYOUT].count ||
        !masks[LT_PREFERENCE].count)
        return false;
    uint64_t *end = copy_masked(words, (void *)arguments->operation, &masks[LT_OPERATION]);
    for (uint64_t *word = words; bias && word < end; word++)
        *word = *word == (uintptr_t)bias ? capped & -capped : *word;
    XXH128_hash_t first = XXH3_128bits_withSeed(words, (size_t)(end - words) * sizeof *words, 0);
    end = words;
    for (size_t i = 0; i < COUNT_OF(arguments->layouts); i++)
        end = copy_masked(end, (void *)arguments->layouts[i], &masks[LT_LAYOUT]);
    if (arguments->preference)
        end = copy_masked(end, (void *)arguments->preference, &masks[LT_PREFERENCE]);
    XXH128_hash_t rest = XXH3_128bits_withSeed(words, (size_t)(end - words) * sizeof *words, 1);
    *fingerprint = (struct lt_fingerprint){first.low64 ^ rest.low64, first.high64 ^ rest.high64};
    return true;
}
