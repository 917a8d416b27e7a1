/* This is the hook of the function by which PyTorch asks itself whether cuDNN can run an attention
 * call. Where the process's history (shape_history.h) moves the call's shape, the hook says no, and
 * PyTorch goes on to its own kernels. It runs on the program's threads, and owns that history. */
#include <dlfcn.h>
#include <errno.h>

#include "client/preload/attention/torch_attention.h"
#include "client/preload/core/mutexes.h"
#include "client/preload/core/settings.h"
#include "client/preload/core/trace.h"

#define CAN_USE_CUDNN "_ZN3sdp23can_use_cudnn_attentionERKNS_10sdp_paramsEb"

can_use_function hook_can_use_cudnn_attention __asm__(CAN_USE_CUDNN);

static struct shape_history history;

/* PyTorch's library is outside the global scope, and its name depends on the build. So the function
 * is looked for in the caller's library and those that it needs. Returns NULL if it is not found.
 */
static can_use_function *find_real(const void *caller)
{
    static _Atomic(can_use_function *) known;
    can_use_function *found = atomic_load(&known);
    Dl_info object;

    if (found)
        return found;
    void *library =
        dladdr(caller, &object) ? dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    found = library ? (can_use_function *)dlsym(library, CAN_USE_CUDNN) : NULL;
    if (!found || found == hook_can_use_cudnn_attention)
        found = (can_use_function *)dlsym(RTLD_NEXT, CAN_USE_CUDNN);
    dlerror();
    atomic_store(&known, found);
    return found;
}

/* A lock file stands for the same kernels in every run, whatever order the lengths come in. A
 * recording is to have every shape that a later run may build a plan for. */
static bool may_choose(void)
{
    const struct settings *settings = settings_get();

    return !settings->has_lock_file && !settings->record_path &&
           !settings_disable_type(settings->attention_type);
}

static void trace_choice(const struct attention_call *call, enum attention_choice choice)
{
    const struct attention_shape *shape = &call->shape;
    double passes = call->needs_gradient ? 2 : 1;
    double plan_us = choice == ATTENTION_MOVES     ? ATTENTION_PLAN_US
                     : choice == ATTENTION_RETURNS ? -ATTENTION_PLAN_US
                                                   : 0;

    if (choice != ATTENTION_IS_MOVED)
        trace_attention(
            choice == ATTENTION_MOVES,
            (int64_t[]){shape->batch, shape->layer.heads, shape->length, shape->layer.head_size},
            shape->key_length);
    trace_gain_of_type(settings_get()->attention_type,
                       passes * (plan_us - shape_history_loss_us(shape)));
}

static bool is_moved(const struct sdp_params *params)
{
    struct attention_call call;

    if (!may_choose() || !torch_attention_read(params, &call))
        return false;
    mutexes_lock(MUTEX_ATTENTION);
    enum attention_choice choice = shape_history_add(&history, &call);
    mutexes_unlock(MUTEX_ATTENTION);
    if (choice == ATTENTION_STAYS || framework_is_deterministic() ||
        !torch_attention_has_kernel(params))
        return false;
    trace_choice(&call, choice);
    return choice != ATTENTION_RETURNS;
}

/* A program that asks through torch.backends.cuda gets PyTorch's own answer. */
bool hook_can_use_cudnn_attention(const struct sdp_params *params, bool explains)
{
    const void *caller = __builtin_return_address(0);
    can_use_function *real = find_real(caller);

    if (!real || !real(params, explains))
        return false;
    int programs_errno = errno;
    bool moves = !explains && framework_is_torch_code(caller) && is_moved(params);
    errno = programs_errno;
    return !moves;
}
