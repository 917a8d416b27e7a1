/* The getters of PyTorch's libtorch_cpu.so that the preload uses. Each setting is on while the
 * variable PRETEND_TORCH has its word: benchmark, deterministic, algorithms or training. */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED(type, name, symbol) \
    type name(void) __asm__(symbol); \
    type name(void)

static bool is_on(const char *word)
{
    const char *words = getenv("PRETEND_TORCH");

    return words && strstr(words, word);
}

EXPORTED(void *, global_context, "_ZN2at13globalContextEv")
{
    return NULL;
}

EXPORTED(bool, benchmark_cudnn, "_ZNK2at7Context14benchmarkCuDNNEv")
{
    return is_on("benchmark");
}

EXPORTED(bool, deterministic_cudnn, "_ZNK2at7Context18deterministicCuDNNEv")
{
    return is_on("deterministic");
}

EXPORTED(bool, deterministic_algorithms, "_ZNK2at7Context23deterministicAlgorithmsEv")
{
    return is_on("algorithms");
}

EXPORTED(uint64_t, sequence_number, "_ZN2at15sequence_number4peekEv")
{
    static _Thread_local uint64_t number;

    return number += is_on("training");
}

/* The same file stands for libtorch_cuda.so, from which PyTorch calls cuDNN. */
int (*pretend_real_finalize)(void *descriptor);

int pretend_finalize(void *descriptor);
int pretend_finalize(void *descriptor)
{
    volatile int status = pretend_real_finalize(descriptor); /* so that it is no tail call */

    return status;
}
