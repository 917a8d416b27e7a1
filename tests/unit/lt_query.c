/* Reading a cuBLASLt call, with the real library, whose descriptors need no GPU. */
#include <criterion/criterion.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "client/preload/cublas/lt_fingerprint.h"

#define HOOK HOOK_cublaslt_13
#define ATTRIBUTES 64
#define MAX_VALUE_BYTES 64
#define OLDER_BYTES 64 /* of a layout and a preference in the header of cuBLASLt 13.1 */
#define BUCKETS 1024
#define LONG_CHAIN 10 /* the length at which uthash doubles a table */

static struct vendor vendor;

/* A descriptor has room for any header's. */
struct call {
    union {
        cublasLtMatmulDescOpaque_t operation;
        uint64_t operation_room[LT_MOST_WORDS];
    };
    union {
        cublasLtMatrixLayoutOpaque_t layout;
        uint64_t layout_room[LT_MOST_WORDS];
    };
    union {
        cublasLtMatmulPreferenceOpaque_t preference;
        uint64_t preference_room[LT_MOST_WORDS];
    };
};

static void load(void)
{
    struct library_set set;
    struct error error;

    cr_assert(libraries_choose(NULL, NULL, &set, &error) &&
                  vendor_bind_cublaslt(&vendor, set.cublaslt_path, &error),
              "%s", error.message);
}

TestSuite(lt_query, .init = load);

/* The descriptors lie on memory that is filled with `filler`. The library is told that a layout and
 * a preference have `bytes`. */
static void describe_in(struct call *call, size_t bytes, int filler, int size)
{
    memset(call, filler, sizeof *call);
    cr_assert(!vendor.cublasLtMatmulDescInit_internal(&call->operation, sizeof call->operation_room,
                                                      CUBLAS_COMPUTE_32F, CUDA_R_32F) &&
              !vendor.cublasLtMatrixLayoutInit_internal(&call->layout, bytes, CUDA_R_16F,
                                                        (uint64_t)size, (uint64_t)size, size) &&
              !vendor.cublasLtMatmulPreferenceInit_internal(&call->preference, bytes));
}

static void describe(struct call *call, int filler, int size)
{
    describe_in(call, sizeof call->layout_room, filler, size);
}

static struct lt_arguments arguments_of(struct call *call)
{
    return (struct lt_arguments){NULL,
                                 &call->operation,
                                 {&call->layout, &call->layout, &call->layout, &call->layout},
                                 &call->preference};
}

static uint64_t fingerprint_of(struct call *call, const void *bias)
{
    struct lt_arguments arguments = arguments_of(call);
    struct lt_fingerprint fingerprint;

    cr_assert(lt_fingerprint_of(HOOK, &vendor, &arguments, bias, &fingerprint));
    return fingerprint.low;
}

static bool set(struct call *call, enum lt_object kind, int name, const void *value, size_t bytes)
{
    return !(
        kind == LT_OPERATION
            ? vendor.cublasLtMatmulDescSetAttribute(&call->operation, name, value, bytes)
        : kind == LT_LAYOUT
            ? vendor.cublasLtMatrixLayoutSetAttribute(&call->layout, name, value, bytes)
            : vendor.cublasLtMatmulPreferenceSetAttribute(&call->preference, name, value, bytes));
}

/* Returns the attribute's size, or 0 if there is none of that name. */
static size_t get(struct call *call, enum lt_object kind, int name, void *value, size_t room)
{
    size_t bytes = 0;

    if (kind == LT_OPERATION)
        vendor.cublasLtMatmulDescGetAttribute(&call->operation, name, value, room, &bytes);
    else if (kind == LT_LAYOUT)
        vendor.cublasLtMatrixLayoutGetAttribute(&call->layout, name, value, room, &bytes);
    else
        vendor.cublasLtMatmulPreferenceGetAttribute(&call->preference, name, value, room, &bytes);
    return bytes;
}

/* Returns false if the library does not take the change. */
static bool flip_bit(struct call *call, enum lt_object kind, int name, size_t bit)
{
    uint8_t before[MAX_VALUE_BYTES] = {0};
    uint8_t after[MAX_VALUE_BYTES];
    size_t bytes = get(call, kind, name, NULL, 0);

    if (bytes > MAX_VALUE_BYTES || bit >= 8 * bytes)
        return false;
    get(call, kind, name, before, bytes);
    memcpy(after, before, sizeof after);
    after[bit / 8] ^= (uint8_t)(1U << bit % 8);
    return set(call, kind, name, after, bytes) && get(call, kind, name, after, bytes) &&
           memcmp(before, after, bytes) != 0;
}

static struct lt_query query_of(struct call *call)
{
    struct lt_arguments arguments = arguments_of(call);
    struct lt_query query;

    lt_query_read(HOOK, &vendor, &arguments, &query);
    return query;
}

/* These count only in the grouped batch mode, and that mode is a setting itself. */
static bool is_for_groups(enum lt_object kind, int name)
{
    return kind == LT_LAYOUT && name >= 9 && name <= 13;
}

Test(lt_query, every_bit_of_every_attribute_is_in_the_fingerprint_or_is_asked_for)
{
    struct call call;
    int changes = 0;

    describe(&call, 0, 64);
    uint64_t plain = fingerprint_of(&call, NULL);
    for (enum lt_object kind = 0; kind < LT_OBJECT_COUNT; kind++)
        for (int name = 0; name < ATTRIBUTES; name++)
            for (size_t bit = 0; bit < 64 && !is_for_groups(kind, name); bit++) {
                describe(&call, 0, 64);
                cr_assert_not(query_of(&call).has_other_settings);
                if (!flip_bit(&call, kind, name, bit))
                    continue;
                changes++;
                cr_expect(fingerprint_of(&call, NULL) != plain ||
                              query_of(&call).has_other_settings,
                          "%d, %d, %zu", kind, name, bit);
            }
    cr_expect_gt(changes, 1000);
}

Test(lt_query, every_batch_mode_but_the_strided_one_is_a_setting)
{
    const int name = 8; /* CUBLASLT_MATRIX_LAYOUT_BATCH_MODE, from cuBLASLt 12.9 */
    struct call call;

    for (uint32_t mode = 0; mode < 3; mode++) {
        describe(&call, 0, 64);
        bool is_set = set(&call, LT_LAYOUT, name, &mode, sizeof mode);
        cr_expect_eq(query_of(&call).has_other_settings, is_set && mode > 0, "%u", mode);
    }
}

Test(lt_query, descriptors_of_an_older_header_are_plain_and_are_not_read_past_their_end)
{
    size_t page_bytes = (size_t)getpagesize();
    char *pages = mmap(NULL, 4 * page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct lt_query query;
    struct call call;

    cr_assert(pages != MAP_FAILED && mprotect(pages, page_bytes, PROT_READ | PROT_WRITE) == 0 &&
              mprotect(pages + 2 * page_bytes, page_bytes, PROT_READ | PROT_WRITE) == 0);
    describe_in(&call, OLDER_BYTES, 0x5a, 48);
    void *layout = memcpy(pages + page_bytes - OLDER_BYTES, &call.layout, OLDER_BYTES);
    void *preference = memcpy(pages + 3 * page_bytes - OLDER_BYTES, &call.preference, OLDER_BYTES);
    lt_query_read(
        HOOK, &vendor,
        &(struct lt_arguments){NULL, &call.operation, {layout, layout, layout, layout}, preference},
        &query);
    cr_expect(query.layouts[3].rows == 48 && !query.has_other_settings);
    munmap(pages, 4 * page_bytes);
}

Test(lt_query, what_the_memory_held_before_is_not)
{
    struct call clean;
    struct call used;

    describe(&clean, 0, 64);
    describe(&used, 0x5a, 64);
    cr_expect_eq(fingerprint_of(&clean, NULL), fingerprint_of(&used, NULL));
}

static struct lt_query query_with_bias(const void *bias)
{
    uint32_t epilogue = CUBLASLT_EPILOGUE_BIAS;
    struct lt_query query;
    struct call call;

    describe(&call, 0, 64);
    cr_assert(set(&call, LT_OPERATION, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue) &&
              set(&call, LT_OPERATION, CUBLASLT_MATMUL_DESC_BIAS_POINTER, (const void *)&bias,
                  sizeof bias));
    struct lt_arguments arguments = arguments_of(&call);
    cr_expect_eq(lt_query_read(HOOK, &vendor, &arguments, &query), bias);
    return query;
}

Test(lt_query, a_remembered_query_has_the_new_calls_bias)
{
    static _Alignas(256) const char biases[1024];

    cr_expect_eq(query_with_bias(biases).bias_alignment, 256);
    cr_expect_eq(query_with_bias(biases + 256).bias_alignment, 256);
    cr_expect_eq(query_with_bias(biases + 16).bias_alignment, 16);
}

Test(lt_query, more_queries_than_are_remembered_are_each_read_right)
{
    struct lt_query query;
    struct call call;

    for (int i = 0; i < 6000; i++) {
        int size = 1 + i % 3000;
        describe(&call, i, size);
        struct lt_arguments arguments = arguments_of(&call);
        lt_query_read(HOOK, &vendor, &arguments, &query);
        cr_assert(query.layouts[3].rows == size && !query.has_other_settings, "%d", i);
    }
}

/* Returns the length of the longest chain if BUCKETS queries go into as many buckets. They differ
 * only in `varied`, which points into the query or at the seed. Sizes are often multiples of 64. */
static int longest_chain(const struct lt_query *query, const int64_t *seed, int64_t *varied)
{
    int chains[BUCKETS] = {0};
    int longest = 0;

    for (int64_t i = 0; i < BUCKETS; i++) {
        *varied = 64 * i;
        int length = ++chains[lt_query_hash(query, (uint64_t)*seed) % BUCKETS];
        longest = MAX(longest, length);
    }
    return longest;
}

Test(lt_query, the_hash_spreads_queries_that_differ_in_one_size_or_the_gpu_or_the_seed)
{
    struct lt_query query = {0};
    struct lt_layout *a = &query.layouts[0];
    struct lt_layout *b = &query.layouts[1];
    int64_t seed = 0;
    int64_t *const fields[] = {&a->rows,    &a->columns, &a->leading, &a->batch,      &b->rows,
                               &b->columns, &b->leading, &b->batch,   &query.ordinal, &seed};

    for (size_t i = 0; i < COUNT_OF(fields); i++)
        cr_expect_lt(longest_chain(&query, &seed, fields[i]), LONG_CHAIN, "field %zu", i);
}
