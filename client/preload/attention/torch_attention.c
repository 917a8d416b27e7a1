#include "client/preload/attention/torch_attention.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "client/preload/core/framework.h"
#include "client/preload/core/host_gpu.h"
#include "proto/base/error.h"

/* The values of at::SDPBackend. */
enum {
    SDP_MATH,
    SDP_FLASH,
    SDP_EFFICIENT,
    SDP_CUDNN
};

enum {
    BATCH,
    HEADS,
    LENGTH,
    HEAD_SIZE
};

/* PyTorch returns five, into memory of the caller's. The rest is room for later versions. */
struct priority_order {
    int32_t backends[16];
};

static const char *const switch_names[] = {
    "_ZNK2at7Context18userEnabledMathSDPEv",
    "_ZNK2at7Context19userEnabledFlashSDPEv",
    "_ZNK2at7Context26userEnabledMemEfficientSDPEv",
    "_ZNK2at7Context26userEnabledOverrideableSDPEv",
};

/* The functions of PyTorch's C interface take the address of an at::Tensor, and return 0. */
struct torch {
    int32_t (*sizes)(void *const *tensor, int64_t **sizes);
    int32_t (*strides)(void *const *tensor, int64_t **strides);
    int32_t (*dtype)(void *const *tensor, int32_t *dtype);
    int32_t (*device)(void *const *tensor, int32_t *device);
    int32_t (*stream)(int32_t device, void **stream);
    int32_t (*bool_dtype)(void);
    bool (*records_gradients)(void);
    bool (*requires_gradient)(const void *tensor);
    bool (*has_dispatch_mode)(bool skips_tracing_modes);
    void *(*global_context)(void);
    struct priority_order (*priority_order)(void *context);
    bool (*switches[COUNT_OF(switch_names)])(const void *context);
    can_use_function *can_use_flash, *can_use_efficient;
    bool is_usable;
};

#define BIND(field, name) (torch->field = (__typeof__(torch->field))dlsym(library, name))

static bool bind_all(struct torch *torch, void *library)
{
    for (size_t i = 0; i < COUNT_OF(switch_names); i++)
        if (!BIND(switches[i], switch_names[i]))
            return false;
    return BIND(sizes, "aoti_torch_get_sizes") && BIND(strides, "aoti_torch_get_strides") &&
           BIND(dtype, "aoti_torch_get_dtype") && BIND(device, "aoti_torch_get_device_index") &&
           BIND(stream, "aoti_torch_get_current_cuda_stream") &&
           BIND(bool_dtype, "aoti_torch_dtype_bool") &&
           BIND(records_gradients, "aoti_torch_grad_mode_is_enabled") &&
           BIND(requires_gradient, "_ZNK3c1010TensorImpl13requires_gradEv") &&
           BIND(has_dispatch_mode, "_ZN3c104impl20TorchDispatchModeTLS13any_modes_setEb") &&
           BIND(global_context, "_ZN2at13globalContextEv") &&
           BIND(priority_order, "_ZN2at7Context16sDPPriorityOrderEv") &&
           BIND(can_use_flash, "_ZN3sdp23can_use_flash_attentionERKNS_10sdp_paramsEb") &&
           BIND(can_use_efficient, "_ZN3sdp31can_use_mem_efficient_attentionERKNS_10sdp_paramsEb");
}

/* With either variable, the user has chosen how cuDNN is to treat changing lengths. */
static bool has_own_setting(void)
{
    return getenv("TORCH_CUDNN_SDPA_AVOID_RECOMPILE") ||
           getenv("TORCH_CUDNN_SDPA_NESTED_TENSOR_ENABLED");
}

/* Returns NULL if PyTorch's calls cannot be read. If threads race, the first one's stays. */
static const struct torch *find_torch(void)
{
    static _Atomic(struct torch *) known;
    struct torch *found = known ? NULL : calloc(1, sizeof *found);
    struct torch *none = NULL;

    if (found) {
        void *library = dlopen(TORCH_CUDA_SONAME, RTLD_LAZY | RTLD_NOLOAD);
        found->is_usable =
            library && bind_all(found, library) && framework_sees_backward() && !has_own_setting();
        dlerror();
        if (!atomic_compare_exchange_strong(&known, &none, found))
            free(found);
    }
    return known && known->is_usable ? known : NULL;
}

static bool has_picked_backend(const struct torch *torch)
{
    static const int32_t usual[] = {SDP_CUDNN, SDP_FLASH, SDP_EFFICIENT, SDP_MATH};
    void *context = torch->global_context();
    struct priority_order order = torch->priority_order(context);

    for (size_t i = 0; i < COUNT_OF(torch->switches); i++)
        if (!torch->switches[i](context))
            return true;
    return memcmp(order.backends, usual, sizeof usual) != 0;
}

static bool is_captured(const struct torch *torch, const struct sdp_params *params)
{
    int32_t device;
    void *stream;

    return !torch->device(&params->query, &device) && !torch->stream(device, &stream) &&
           host_gpu_is_capturing(stream);
}

/* Under a dispatch mode the tensors may have no sizes yet. cuDNN takes only those of rank 4. */
bool torch_attention_read(const struct sdp_params *params, struct attention_call *call)
{
    const struct torch *torch = find_torch();
    int64_t *query, *key, *value;
    int32_t dtype;

    if (!torch || torch->has_dispatch_mode(false) || torch->sizes(&params->query, &query) ||
        torch->sizes(&params->key, &key) || torch->sizes(&params->value, &value) ||
        torch->dtype(&params->query, &dtype))
        return false;
    *call = (struct attention_call){
        .shape = {{query[HEADS], key[HEADS], query[HEAD_SIZE], value[HEAD_SIZE], dtype,
                   params->is_causal, params->has_mask, params->dropout > 0},
                  query[BATCH],
                  query[LENGTH],
                  key[LENGTH]},
        .needs_gradient = torch->records_gradients() && (torch->requires_gradient(params->query) ||
                                                         torch->requires_gradient(params->key) ||
                                                         torch->requires_gradient(params->value)),
        .is_in_backward = framework_is_in_backward(),
        .is_captured = is_captured(torch, params),
        .has_picked = has_picked_backend(torch),
        .backward_graphs = framework_backward_graphs(),
    };
    return true;
}

/* Says whether the query lies in memory in the order of batch, length and heads. */
static bool has_heads_inside(const struct torch *torch, const struct sdp_params *params)
{
    static const int outwards[] = {HEADS, LENGTH, BATCH};
    int64_t *sizes, *strides;
    int64_t inner_stride = 0;

    if (torch->sizes(&params->query, &sizes) || torch->strides(&params->query, &strides))
        return false;
    for (size_t i = 0; i < COUNT_OF(outwards); i++) {
        if (sizes[outwards[i]] == 1)
            continue;
        if (strides[outwards[i]] <= inner_stride)
            return false;
        inner_stride = strides[outwards[i]];
    }
    return true;
}

/* The memory-efficient kernel raises an error for any other. */
static bool has_usual_mask(const struct torch *torch, const struct sdp_params *params)
{
    int32_t of_query, of_mask;

    return !params->has_mask ||
           (!torch->dtype(&params->query, &of_query) && !torch->dtype(&params->mask, &of_mask) &&
            (of_mask == of_query || of_mask == torch->bool_dtype()));
}

/* cuDNN and the flash kernel lay the output out like the query, and a program may view() it as
 * such. The memory-efficient kernel has one layout only. */
bool torch_attention_has_kernel(const struct sdp_params *params)
{
    const struct torch *torch = find_torch();

    return torch->can_use_flash(params, false) ||
           (torch->can_use_efficient(params, false) && has_heads_inside(torch, params) &&
            has_usual_mask(torch, params));
}
