"""Programs for tests/gpu/new_sizes.c to run under the preload: size_cases.py CASE...

Each meets sizes that no run has met, and checks its results against f64.
"""

import atexit
import itertools
import random
import sys
import time

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as attention
from torch.utils.checkpoint import checkpoint
from torch_cases import TOLERANCE, pattern, results_of

lengths = itertools.count(70, 7)


def expect_close(found, expected, context):
    for ours, theirs in zip(found, expected, strict=True):
        error = (ours.double() - theirs).norm() / theirs.norm()
        assert error < TOLERANCE[ours.dtype], (context, ours.shape, error)


def heads(length, count=4, size=64, batch=2, is_transposed=True):
    shape = (batch, length, count, size) if is_transposed else (batch, count, length, size)
    tensor = torch.randn(shape, device="cuda", dtype=torch.bfloat16)
    return (tensor.transpose(1, 2) if is_transposed else tensor).requires_grad_()


def is_cudnns(output):
    return "Cudnn" in output.grad_fn.name()


def checked_attention(length, key_heads=4, is_transposed=True, mask=False):
    """Says whether cuDNN has run it."""
    settings = {}
    inputs = [heads(length, n, is_transposed=is_transposed) for n in (4, key_heads, key_heads)]
    wide = [each.detach().double().requires_grad_() for each in inputs]
    if mask:
        settings["attn_mask"] = torch.rand(2, 1, length, length, device="cuda") > 0.3
    output = attention(*inputs, enable_gqa=key_heads != 4, **settings)
    with sdpa_kernel(SDPBackend.MATH):
        expected = attention(*wide, enable_gqa=key_heads != 4, **settings)
    assert output.stride() == inputs[0].stride(), (settings.keys(), output.stride())
    expect_close(
        [output, *torch.autograd.grad(output, inputs, pattern(output))],
        [expected, *torch.autograd.grad(expected, wide, pattern(expected))],
        (length, key_heads, is_transposed, mask),
    )
    return is_cudnns(output)


def prefers_cudnn():
    print("cuDNN" if checked_attention(64) else "other")


def changing_lengths():
    moved = [{}, {"is_transposed": False}, {"key_heads": 2}, {"mask": True}]
    # PyTorch's own kernels would change the output's layout, or use memory for all the scores.
    kept = [{"mask": True, "is_transposed": False}, {"mask": True, "key_heads": 2}]
    for form in moved + kept:
        checked_attention(next(lengths), **form)
        assert checked_attention(next(lengths), **form) == (form in kept), form
    assert checked_attention(64), "the first length stays"


def picked_backend():
    for backends in ([SDPBackend.CUDNN_ATTENTION], [SDPBackend.CUDNN_ATTENTION, SDPBackend.MATH]):
        with sdpa_kernel(backends):
            assert is_cudnns(attention(*[heads(next(lengths))] * 3))
    tensor = heads(next(lengths))
    settings = torch.backends.cuda.SDPAParams(tensor, tensor, tensor, None, 0.0, False, False)
    assert torch.backends.cuda.can_use_cudnn_attention(settings)


def captured():
    """The warm-up runs on PyTorch's kernels, so cuDNN builds its plans during the capture."""
    inputs = [heads(next(lengths))] * 3
    assert not is_cudnns(expected := attention(*inputs))
    gradient = torch.autograd.grad(expected, inputs[0], pattern(expected))[0]
    inputs = [inputs[0].detach().requires_grad_()] * 3
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = attention(*inputs)
        found = torch.autograd.grad(output, inputs[0], pattern(output))[0]
    graph.replay()
    assert is_cudnns(output)
    expect_close([output, found], [expected.double(), gradient.double()], "captured")


def compiled():
    function = torch.compile(lambda x: attention(x, x, x), backend="aot_eager", dynamic=True)
    tensor = heads(next(lengths))
    expect_close([function(tensor)], [attention(*[tensor.double()] * 3)], "compiled")


def recomputed(is_reentrant):
    """With two layers and dropout, a shape returns to cuDNN only between two steps."""
    kinds = []

    def layer(query, value):
        output = attention(query, query, value, dropout_p=0.25)
        if output.grad_fn:
            kinds.append(is_cudnns(output))
        return output

    for length in [128, *[5600] * 12]:
        query, value = (heads(length, 16, 128, batch=4) for _ in range(2))
        query = query.detach() / 4
        output = value
        for _ in range(2):
            output = checkpoint(layer, query, output, use_reentrant=is_reentrant)
        # The output is linear in the values, but only the same dropout masks give its transpose.
        output.backward(output.detach())
        expected, found = output.double().square().sum(), (value.double() * value.grad).sum()
        assert abs(found / expected - 1) < 0.01, (length, found, expected)
    assert [kind for kind, _ in itertools.groupby(kinds)] == [True, False, True], kinds


def checkpointed():
    recomputed(is_reentrant=False)


def checkpointed_reentrant():
    recomputed(is_reentrant=True)


def check_layer(layer, shape, dtype):
    form = {"dtype": dtype, "memory_format": torch.channels_last}
    x = torch.randn(shape, device="cuda").to(**form)
    found = results_of(layer.cuda().to(**form), x, pattern)
    with torch.backends.cudnn.flags(enabled=False):
        expected = results_of(layer.double(), x.double(), pattern)
    expect_close(found[:3], expected[:3], (layer, shape))


def depthwise():
    """Each layer has ten sizes, and may be compiled for one of them if that is small."""
    choose = random.Random(0)
    for _ in range(16):
        channels = choose.choice([8, 16, 24, 96, 136, 520])
        taps = choose.choice([(3, 3), (5, 5), (7, 7), (1, 31), (1, 9)])
        padding = choose.choice([0, (taps[0] // 2, taps[1] // 2)])
        layer = nn.Conv2d(channels, channels, taps, choose.choice([1, 2]), padding, groups=channels)
        dtype = choose.choice(list(TOLERANCE))
        for _ in range(10):
            rows = 1 if taps[0] == 1 else choose.randint(7, 70)
            shape = (choose.choice([1, 2, 3, 17]), channels, rows, choose.randint(31, 200))
            check_layer(layer, shape, dtype)


def dilated(widths):
    """cuDNN compiles this layer's data gradient, and our own kernels do not take it."""
    for width in widths:
        layer = nn.Conv2d(96, 96, 3, padding=2, dilation=2, groups=96)
        check_layer(layer, (4, 96, 64, width), torch.bfloat16)


def dilated_first():
    dilated([72, 88])


def dilated_later():
    dilated([80, 64, 104, 248])


if __name__ == "__main__":
    torch.set_num_threads(2)
    atexit.register(time.sleep, 0.2)  # as in torch_cases.py
    for name in sys.argv[1:]:
        globals()[name]()
