/* The getters of PyTorch's libtorch_cpu.so that the preload uses. Each setting is on while the
 * variable PRETEND_TORCH has its word: benchmark, deterministic, algorithms, training, picked or
 * tracing. */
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

#define IS(type, name, symbol, value) \
    EXPORTED(type, name, symbol)      \
    {                                 \
        return value;                 \
    }

/* A function of PyTorch's C interface that gives one value for a tensor. */
#define GIVES(name, Type, value)                    \
    int32_t name(int64_t **tensor, Type result[1]); \
    int32_t name(int64_t **tensor, Type result[1])  \
    {                                               \
        *result = value;                            \
        return !tensor;                             \
    }

struct order {
    int32_t backends[5];
};

/* A tensor is its four sizes and then its four strides. */
GIVES(aoti_torch_get_sizes, int64_t *, *tensor)
GIVES(aoti_torch_get_strides, int64_t *, *tensor + 4)
GIVES(aoti_torch_get_dtype, int32_t, 15)
GIVES(aoti_torch_get_device_index, int32_t, 0)
IS(int32_t, current_stream, "aoti_torch_get_current_cuda_stream", 1)
IS(int32_t, bool_dtype, "aoti_torch_dtype_bool", 11)
IS(bool, grad_mode, "aoti_torch_grad_mode_is_enabled", false)
IS(bool, requires_grad, "_ZNK3c1010TensorImpl13requires_gradEv", false)
IS(int, graph_task_id, "_ZN5torch8autograd25get_current_graph_task_idEv", -1)
IS(bool, has_mode, "_ZN3c104impl20TorchDispatchModeTLS13any_modes_setEb", is_on("tracing"))
IS(struct order, order, "_ZN2at7Context16sDPPriorityOrderEv", ((struct order){{3, 1, 2, 0, 4}}))
IS(bool, math_is_on, "_ZNK2at7Context18userEnabledMathSDPEv", !is_on("picked"))
IS(bool, flash_is_on, "_ZNK2at7Context19userEnabledFlashSDPEv", true)
IS(bool, efficient_is_on, "_ZNK2at7Context26userEnabledMemEfficientSDPEv", true)
IS(bool, overrideable_is_on, "_ZNK2at7Context26userEnabledOverrideableSDPEv", true)
IS(bool, can_use_flash, "_ZN3sdp23can_use_flash_attentionERKNS_10sdp_paramsEb", true)
IS(bool, can_use_efficient, "_ZN3sdp31can_use_mem_efficient_attentionERKNS_10sdp_paramsEb", true)

bool can_use_cudnn(int64_t *const *tensors,
                   bool explains) __asm__("_ZN3sdp23can_use_cudnn_attentionERKNS_10sdp_paramsEb");
bool can_use_cudnn(int64_t *const *tensors, bool explains)
{
    return tensors[0][2] > 1 && !explains;
}

/* Says whether cuDNN would run attention of that length. */
bool pretend_attention(int64_t length);
bool pretend_attention(int64_t length)
{
    int64_t tensor[] = {8, 12, length, 64, length * 768, 64, 768, 1};
    volatile bool can = can_use_cudnn((int64_t *[8]){tensor, tensor, tensor}, false);

    return can;
}

/* The same file stands for libtorch_cuda.so, from which PyTorch calls cuDNN. */
int (*pretend_real_finalize)(void *descriptor);

int pretend_finalize(void *descriptor);
int pretend_finalize(void *descriptor)
{
    volatile int status = pretend_real_finalize(descriptor); /* so that it is no tail call */

    return status;
}
