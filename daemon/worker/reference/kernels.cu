/* These are the worker's own kernels. They generate test data, compute the reference, check a
 * candidate's buffers, and support timing. kernel_arguments.h describes their arguments, and
 * measure/gpu_session.c launches them by name. */
#include "daemon/worker/reference/kernel_arguments.h"

#define WARP 32
#define LEAST_GAP_NS 40000 /* longer than any GPU's timer takes to tick */
#define CLOCK_WINDOW_NS 8000

static __device__ int64_t first_index()
{
    return static_cast<int64_t>(blockIdx.x) * KERNEL_THREADS + threadIdx.x;
}

static __device__ int64_t index_step()
{
    return static_cast<int64_t>(gridDim.x) * KERNEL_THREADS;
}

/* Every thread of a warp must call it. */
template <typename Number> static __device__ void add_over_warp(Number *total, Number value)
{
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(~0U, value, distance);
    if (threadIdx.x % WARP == 0 && value != 0)
        atomicAdd(total, value);
}

static __device__ void add_count(uint64_t *total, uint64_t count)
{
    add_over_warp<unsigned long long>(reinterpret_cast<unsigned long long *>(total), count);
}

KERNEL fill_input(const __grid_constant__ fill a)
{
    for (int64_t i = first_index(); i < a.count; i += index_step())
        fill_element(&a, i);
}

KERNEL count(count_arguments a)
{
    uint64_t found = 0;

    for (int64_t i = first_index(); i < a.element_count; i += index_step())
        found += (view_bits(&a.view, view_offset(&a.view, i)) & a.mask) == a.pattern;
    add_count(a.total, found);
}

KERNEL checksum(checksum_arguments a)
{
    uint64_t sum = 0;

    for (int64_t i = first_index(); i < a.word_count; i += index_step())
        sum += number_hash(a.words[i] + static_cast<uint64_t>(i));
    add_count(a.total, sum);
}

/* Neighbouring warps take the same slice of different samples, so they share cache lines. */
KERNEL sum_reference(const __grid_constant__ reference_arguments a)
{
    int64_t terms = a.reference.term_count;
    int64_t slices = (terms + REFERENCE_SLICE_TERMS - 1) / REFERENCE_SLICE_TERMS;
    int64_t samples = a.sampling.sample_count;

    for (int64_t task = first_index() / WARP; task < slices * samples;
         task += index_step() / WARP) {
        int64_t sample = task % samples;
        int64_t start = task / samples * REFERENCE_SLICE_TERMS;
        int64_t end = start + REFERENCE_SLICE_TERMS < terms ? start + REFERENCE_SLICE_TERMS : terms;
        coordinates output =
            reference_coordinates(&a.reference, sampling_index(a.sampling, sample));
        double sum = 0;
        double squares = 0;
        for (int64_t term = start + threadIdx.x % WARP; term < end; term += WARP) {
            double product = reference_term(&a.reference, &output, term);
            sum += product;
            squares += product * product;
        }
        add_over_warp(&a.values[sample], sum);
        if (a.scales)
            add_over_warp(&a.scales[sample], squares);
    }
}

/* Doubles that are not negative are in the order of their bits. */
KERNEL scale_sums(const __grid_constant__ reference_arguments a)
{
    double largest = 0;
    unsigned long long bits;

    for (int64_t i = first_index(); i < a.sampling.sample_count; i += index_step())
        largest = fmax(largest, sqrt(a.scales[i]));
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        largest = fmax(largest, __shfl_xor_sync(~0U, largest, distance));
    memcpy(&bits, &largest, sizeof bits);
    if (threadIdx.x % WARP == 0 && bits != 0)
        atomicMax(reinterpret_cast<unsigned long long *>(a.scales + a.sampling.sample_count), bits);
}

KERNEL pool_reference(const __grid_constant__ reference_arguments a)
{
    for (int64_t i = first_index(); i < a.sampling.sample_count; i += index_step())
        a.values[i] = reference_pool_largest(&a.reference, sampling_index(a.sampling, i),
                                             a.scales ? &a.scales[i] : nullptr);
}

/* A block takes one sample at a time, and its threads share the terms. */
KERNEL sum_attention(const __grid_constant__ attention_arguments a)
{
    __shared__ attention_sum sums[KERNEL_THREADS];

    for (int64_t i = blockIdx.x; i < a.sampling.sample_count; i += gridDim.x) {
        sums[threadIdx.x] = attention_sum_of(&a.reference, sampling_index(a.sampling, i),
                                             threadIdx.x, KERNEL_THREADS);
        for (unsigned half = KERNEL_THREADS / 2; half > 0; half /= 2) {
            __syncthreads();
            if (threadIdx.x < half)
                sums[threadIdx.x] = attention_add(sums[threadIdx.x], sums[threadIdx.x + half]);
        }
        if (threadIdx.x == 0)
            a.values[i] = attention_result(&a.reference, sums[0], &a.scales[i]);
        __syncthreads();
    }
}

KERNEL apply_formula(const __grid_constant__ formula_arguments a)
{
    for (int64_t i = first_index(); i < a.sampling.sample_count; i += index_step())
        a.values[i] = formula_at(&a.formula, i, sampling_index(a.sampling, i),
                                 a.scales ? &a.scales[i] : nullptr);
}

KERNEL gather(gather_arguments a)
{
    for (int64_t i = first_index(); i < a.sampling.sample_count; i += index_step()) {
        uint64_t bits = view_bits(&a.view, view_offset(&a.view, sampling_index(a.sampling, i)));
        a.values[i] = number_is_finite(&a.view.format, bits) ? number_decode(&a.view.format, bits)
                                                             : __builtin_nan("");
    }
}

KERNEL compare(compare_arguments a)
{
    uint64_t ordinary = 0;
    uint64_t special = 0;

    for (int64_t i = first_index(); i < a.packed.dims[0]; i += index_step()) {
        uint64_t expected = view_bits(
            &a.source, (view_offset(&a.source, i >> a.halves) << a.halves) + (i & a.halves));
        if (view_bits(&a.packed, i) != expected)
            (number_is_ordinary(&a.source.format, expected) ? ordinary : special)++;
    }
    add_count(a.ordinary, ordinary);
    add_count(a.special, special);
}

static __device__ uint64_t now_ns()
{
    uint64_t now;

    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

KERNEL measure_lost_time(lost_time_arguments a)
{
    if (threadIdx.x != 0)
        return;
    uint64_t lost = 0;
    for (uint64_t start = now_ns(), last = start; last - start < a.duration_ns;) {
        uint64_t now = now_ns();
        lost += now - last > LEAST_GAP_NS ? now - last : 0;
        last = now;
    }
    *a.lost_ns = lost;
}

/* The time of the timer's first tick that is over `wait_ns` after `since_ns`. */
static __device__ uint64_t await_tick(uint64_t since_ns, uint64_t wait_ns)
{
    uint64_t now = now_ns();

    while (now - since_ns <= wait_ns)
        now = now_ns();
    return now;
}

static __device__ uint32_t read_clock_mhz()
{
    uint64_t start = await_tick(now_ns(), 0);
    int64_t first_cycle = clock64();
    uint64_t end = await_tick(start, CLOCK_WINDOW_NS);
    int64_t cycles = clock64() - first_cycle;

    return now_ns() - start < LEAST_GAP_NS ? static_cast<uint32_t>(1000 * cycles / (end - start))
                                           : 0;
}

KERNEL gate(gate_arguments a)
{
    if (threadIdx.x != 0)
        return;
    a.state->clock_mhz = read_clock_mhz();
    for (uint64_t start = now_ns(); a.state->ticket != a.ticket && now_ns() - start < a.timeout_ns;)
        continue;
}
