/* What a search can tell of the time that a program without pretune spends on its problem. Such a
 * program asks the library, and builds either its first suggestion or, to time them, all of them.
 */
#include <math.h>
#include <stdlib.h>

#include "daemon/worker/search/search_state.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/problem/key.h"

/* A search does not compile the suggestions that are unlikely to win. These are about the mean
 * times of such a compile in the first step of the models in docs/performance.md, with an empty JIT
 * cache. A model's forward convolutions share more of their kernels than its gradients do. */
#define USUAL_FORWARD_COMPILE_MS 90
#define USUAL_COMPILE_MS 240
#define USUAL_3D_COMPILE_MS 320

/* What sorting_us() gives on the processor that those times are from. */
#define USUAL_SORTING_US 300
#define SORTED_NUMBERS 4096
#define SORTINGS 3

/* Compiling is bound by one core's speed on branches and indirect calls, as sorting is. */
static double sorting_us(void)
{
    uint32_t numbers[SORTED_NUMBERS];
    uint32_t next = 1;
    double least_us = INFINITY;

    for (int round = 0; round < SORTINGS; round++) {
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            numbers[i] = next = next * 1664525 + 1013904223;
        double started_us = clock_us();
        qsort(numbers, COUNT_OF(numbers), sizeof *numbers, key_compare_hashes);
        least_us = fmin(least_us, clock_us() - started_us);
    }
    return least_us;
}

static double usual_compile_ms(const struct search *search)
{
    const struct graph *graph = &search->problem.graph;
    double usual_ms = graph_has_operation(graph, OP_CONV_FORWARD)    ? USUAL_FORWARD_COMPILE_MS
                      : graph_output(graph)->rank == 2 + MAX_SPATIAL ? USUAL_3D_COMPILE_MS
                                                                     : USUAL_COMPILE_MS;

    return usual_ms * sorting_us() / USUAL_SORTING_US;
}

/* `usual_ms` is 0 until it is first needed. */
static double building_ms(const struct search *search, const struct trial *trial, double *usual_ms)
{
    if (trial->building_us > 0 || !trial_is_compiled(trial))
        return trial->building_us / 1e3;
    if (*usual_ms == 0)
        *usual_ms = usual_compile_ms(search);
    return *usual_ms;
}

Pretune__StockCost *stock_cost_of(const struct search *search)
{
    Pretune__StockCost *cost = NEW(Pretune__StockCost);
    double usual_ms = 0;

    pretune__stock_cost__init(cost);
    for (size_t i = 0; i < search->listing_count; i++)
        cost->heuristics_ms += search->listings[i].heuristics_us / 1e3;
    for (size_t i = 0; i < search->trials.count; i++) {
        const struct trial *trial = search->trials.items[i];
        if (trial->is_usual && trial->library_rank == 1)
            cost->building_ms = building_ms(search, trial, &usual_ms);
        if (trial->is_usual && search->measuring)
            cost->search_ms += building_ms(search, trial, &usual_ms) + trial->time_us / 1e3;
    }
    if (cost->search_ms > 0)
        cost->search_ms += cost->heuristics_ms;
    return cost;
}
