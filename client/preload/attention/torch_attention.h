/* This module reads one of PyTorch's attention calls, and the settings that bear on it, through
 * functions that libtorch exports. It binds them at first use, for the life of the process. Any
 * thread may call it. */
#pragma once

#include "client/preload/attention/shape_history.h"

/* The start of PyTorch's sdp::sdp_params. An at::Tensor is one pointer. */
struct sdp_params {
    void *query, *key, *value;
    void *mask;
    bool has_mask;
    double dropout;
    bool is_causal;
};

typedef bool can_use_function(const struct sdp_params *params, bool explains);

/* Fills in the call. It returns false if the call is only being traced, as
 * by torch.compile, or if this PyTorch lacks a function that is needed. */
bool torch_attention_read(const struct sdp_params *params, struct attention_call *call);

/* Says of a call that has been read whether PyTorch has a fused kernel of its own for it, whose
 * output has the same layout as cuDNN's. */
bool torch_attention_has_kernel(const struct sdp_params *params);
