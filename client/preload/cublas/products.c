#include "client/preload/cublas/products.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, bytes, hash) ((hash) = hash_of(key))
#include <uthash.h>
#include <utlist.h>

#include "client/gpu/families/cublaslt/cublaslt.h"
#include "client/preload/core/call_counts.h"
#include "client/preload/core/host_gpu.h"
#include "client/preload/core/mutexes.h"
#include "client/preload/core/trace.h"
#include "client/preload/replace/scratch.h"

#define MAX_UNCHANGED 8192
#define MAX_REPLACEMENTS 4096
#define ASKED_CANDIDATES 8

struct table_item {
    struct product_key key;
    struct call_counts *call_counts;
    struct replacement *replacement; /* NULL if the call stays */
    UT_hash_handle hh;
    struct table_item *prev, *next; /* among those without a replacement */
};

_Thread_local bool products_is_inside;

/* These are under MUTEX_PRODUCTS. */
static struct table_item *table;
static struct table_item *unchanged; /* oldest first */
static size_t unchanged_count;

static atomic_int replacement_count;
static atomic_bool forbids_splits;
static atomic_bool has_offered;

void products_forbid_splits(void)
{
    forbids_splits = true;
}

void products_note_offer(void)
{
    has_offered = true;
}

/* ---- The table ---- */

/* A program that times algos launches one product with each of them. */
static unsigned hash_of(const struct product_key *key)
{
    uint64_t seed = key->context_id;

    for (size_t i = 0; i < COUNT_OF(key->algo); i++)
        seed += key->algo[i] * (2 * i + 3);
    return lt_query_hash(&key->query, seed);
}

static void free_item(struct table_item *item)
{
    if (!item)
        return;
    call_counts_free(item->call_counts);
    replacement_free(item->replacement);
    free(item);
}

/* Counts the call and sets its replacement, which may be NULL. Returns false if it is not known. */
static bool table_find(const struct product_key *key, struct replacement **replacement)
{
    const struct table_item *found;

    mutexes_lock(MUTEX_PRODUCTS);
    HASH_FIND(hh, table, key, sizeof *key, found);
    struct call_counts *to_send = found ? call_counts_add(found->call_counts) : NULL;
    *replacement = found ? found->replacement : NULL;
    mutexes_unlock(MUTEX_PRODUCTS);
    if (to_send)
        call_counts_send(to_send);
    return found;
}

/* Returns the item that no longer has a place, or NULL. */
static struct table_item *insert(struct table_item *item)
{
    struct table_item *oldest = unchanged;
    const struct table_item *earlier;

    HASH_FIND(hh, table, &item->key, sizeof item->key, earlier);
    if (!earlier)
        HASH_ADD(hh, table, key, sizeof item->key, item);
    if (earlier || !item->hh.tbl)
        return item;
    if (item->replacement)
        return NULL;
    DL_APPEND(unchanged, item);
    if (!oldest || ++unchanged_count < MAX_UNCHANGED)
        return NULL;
    unchanged_count--;
    DL_DELETE(unchanged, oldest);
    HASH_DEL(table, oldest);
    return oldest;
}

/* Takes the item. If another thread has decided about the same call meanwhile, that holds. */
static void table_add(struct table_item *item)
{
    mutexes_lock(MUTEX_PRODUCTS);
    struct table_item *dropped = insert(item);
    mutexes_unlock(MUTEX_PRODUCTS);
    free_item(dropped);
}

/* ---- Deciding about a new call ---- */

static bool has_algo(const struct product_key *key)
{
    return memcmp(key->algo, (uint64_t[COUNT_OF(key->algo)]){0}, sizeof key->algo) != 0;
}

/* A program that has not used cuDNN itself is not made to load it. Its engines take no alpha and
 * beta, and have no note for a split sum. */
static bool may_use_cudnn(const struct host_library *library, const struct product_key *key)
{
    const struct host_library *cudnn =
        !key->is_scaled && !key->forbids_splits ? host_library_cudnn_if_used() : NULL;

    return cudnn && strcmp(cudnn->set.cudnn_id, library->set.cudnn_id) == 0;
}

static struct lookup lookup_of(const struct host_library *library, const struct product_key *key)
{
    const struct family *family = key->is_plain_cublas ? &cublas_family : &cublaslt_family;
    struct lookup lookup = {.library = library,
                            .family = family->name,
                            .constraints = PRETUNE__CONSTRAINTS__INIT,
                            .replacing = PRETUNE__CONSTRAINTS__INIT,
                            .max_candidates = ASKED_CANDIDATES,
                            .framework = {.deterministic = key->query.deterministic},
                            .is_launch = true,
                            .is_repeat = has_algo(key),
                            .is_own_algo = has_algo(key) && !has_offered};
    struct device_facts device = {0};

    host_gpu_facts(host_gpu_ordinal(), &device, &(struct error){0});
    lookup.constraints.libraries = family->library;
    lookup.constraints.has_workspace_limit = lookup.replacing.has_workspace_limit = true;
    lookup.constraints.workspace_limit_bytes = (uint64_t)key->query.workspace_bytes;
    lookup.replacing.workspace_limit_bytes =
        MAX(lookup.constraints.workspace_limit_bytes, scratch_limit_bytes(device.memory_bytes));
    lookup.replacing.libraries = PRETUNE__LIBRARY__CUBLASLT | PRETUNE__LIBRARY__BUILTIN |
                                 (may_use_cudnn(library, key) ? PRETUNE__LIBRARY__CUDNN : 0);
    lookup.replacing.excluded_notes =
        NOTE_NONDETERMINISTIC | NOTE_REDUCED_PRECISION | (key->forbids_splits ? NOTE_SPLIT_K : 0);
    return lookup;
}

/* Returns the timed candidate that the program's call runs. An algo that is not among them is the
 * program's own choice, and stays. */
static const struct listed_candidate *find_original(const struct candidate_list *candidates,
                                                    const struct product_key *key)
{
    for (size_t i = 0; i < candidates->count; i++)
        if (!has_algo(key) ||
            memcmp(candidates->items[i].choice.state, key->algo, sizeof key->algo) == 0)
            return &candidates->items[i];
    return NULL;
}

static void decide(const struct host_library *library, struct table_item *item, CUstream stream)
{
    struct lookup lookup = lookup_of(library, &item->key);
    struct problem_text line;
    struct decision decision;
    struct error error;

    if (!lt_query_line(&item->key.query, &line, &error)) {
        if (!lookup.is_repeat)
            trace_step_aside(NULL, REASON_NOT_CAPTURED, error.message);
        return;
    }
    decision_make(&lookup, line.text, NULL, NULL, &decision);
    const struct listed_candidate *original =
        decision.action == DECISION_SERVE ? find_original(&decision.candidates, &item->key) : NULL;
    if (original && original->replacement && replacement_count++ < MAX_REPLACEMENTS)
        item->replacement = replacement_new(&lookup, original, stream);
    else if (original && original->replacement)
        trace_step_aside(line.text, REASON_NOT_REPLACED, "the process holds its limit of them");
    item->call_counts = call_counts_new(&lookup, &decision, original);
    replacement_count_in(item->replacement, call_counts_in_run(item->call_counts));
    decision_free(&decision);
    key_free(&lookup.key);
}

/* Reads what is not worth its time for a call that stays as it is. Says whether the key changes. */
static bool correct_key(const struct host_library *library, struct product *product)
{
    struct lt_query *query = &product->key.query;
    bool is_other = product->read_rest && !product->read_rest(&library->vendor, product);
    bool is_deterministic = framework_is_deterministic();
    bool changes = is_other || is_deterministic != query->deterministic;

    query->has_other_settings |= is_other;
    query->deterministic = is_deterministic;
    return changes;
}

static struct replacement *find_or_decide(const struct host_library *library,
                                          struct product *product)
{
    struct replacement *replacement;
    bool is_known = table_find(&product->key, &replacement);

    if (is_known && !replacement)
        return NULL;
    if (correct_key(library, product))
        is_known = table_find(&product->key, &replacement);
    if (is_known)
        return replacement;
    struct table_item *item = calloc(1, sizeof *item);
    if (!item)
        return NULL;
    item->key = product->key;
    decide(library, item, product->stream);
    table_add(item);
    table_find(&product->key, &replacement);
    return replacement;
}

/* ---- Each call ---- */

static int64_t alignment_of(const void *address)
{
    int64_t bits = (int64_t)((uintptr_t)address | CUBLASLT_ALIGNMENT_CAP);

    return bits & -bits;
}

/* Returns false for a type that no problem's factors have. */
static bool read_scale_dtype(int64_t type, enum dtype *dtype)
{
    *dtype = type == CUDA_R_32F   ? DTYPE_F32
             : type == CUDA_R_64F ? DTYPE_F64
             : type == CUDA_R_16F ? DTYPE_F16
                                  : DTYPE_I32;
    return *dtype != DTYPE_I32 || type == CUDA_R_32I;
}

/* Returns false if the call is left alone whatever its sizes. With an alpha of 0, BLAS reads
 * neither A nor B, and with a beta of 0 not C. */
static bool complete_key(struct product *product, bool *reads_c)
{
    struct product_key *key = &product->key;
    enum dtype dtype;

    key->context_id = host_gpu_context_id();
    key->forbids_splits = forbids_splits;
    key->query.deterministic = framework_is_known_deterministic();
    key->query.has_other_settings |= !read_scale_dtype(key->query.scale_type, &dtype);
    if (key->query.has_other_settings)
        return true;
    if (key->context_id == 0 || !product->alpha || !product->beta ||
        op_scale_is_zero(dtype, product->alpha))
        return false;
    *reads_c = !op_scale_is_zero(dtype, product->beta);
    key->is_scaled =
        (int16_t)(*reads_c || key->query.has_scales || !op_scale_is_one(dtype, product->alpha));
    product->c = *reads_c ? product->c : product->d;
    const void *addresses[] = {product->a, product->b, product->c, product->d};
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        if (!addresses[i])
            return false;
        key->query.alignments[i] = alignment_of(addresses[i]);
    }
    return product->bias || key->query.bias_alignment == 0;
}

bool products_replace(const struct host_library *library, struct product *product,
                      cublasStatus_t *status)
{
    bool reads_c = false;
    struct replacement *replacement =
        complete_key(product, &reads_c) ? find_or_decide(library, product) : NULL;

    if (!replacement ||
        (product->key.is_scaled && !replacement_op(replacement)->backend->takes_scaling))
        return false;
    bool swaps = product->key.query.row_major >> MATMUL_C & 1; /* as lt_product_line() does */
    void *buffers[] = {[MATMUL_A] = (void *)(swaps ? product->b : product->a),
                       [MATMUL_B] = (void *)(swaps ? product->a : product->b),
                       [MATMUL_C] = product->d,
                       [MATMUL_BIAS] = (void *)product->bias};
    struct operands operands = {buffers, product->workspace, .stream = product->stream};
    if (product->key.is_scaled)
        operands.scaling = (struct scaling){product->alpha, product->beta, product->c,
                                            product->scales[swaps], product->scales[!swaps]};
    enum replacement_outcome outcome =
        replacement_run(replacement, operands, (uint64_t)product->key.query.workspace_bytes);
    *status = outcome == REPLACEMENT_RAN ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
    /* A replacement that has failed may have updated a part of C, which cannot be done again. */
    return outcome == REPLACEMENT_RAN ||
           (outcome == REPLACEMENT_FAILED && reads_c && product->c == product->d);
}
