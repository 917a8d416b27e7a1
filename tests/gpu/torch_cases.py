"""Programs for tests/gpu/frameworks.c to run under the preload: torch_cases.py CASE.

Each checks its results against PyTorch on the CPU in f64, and fails if they differ.
"""

import atexit
import copy
import hashlib
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

TOLERANCE = {torch.float16: 4e-3, torch.bfloat16: 3e-2, torch.float32: 3e-3}


class Attention(nn.Module):
    def forward(self, x):
        with sdpa_kernel(
            SDPBackend.MATH if x.dtype == torch.float64 else SDPBackend.CUDNN_ATTENTION
        ):
            return nn.functional.scaled_dot_product_attention(x[0], x[1], x[2], is_causal=True)


def results_of(layer, x, weights):
    x = x.detach().requires_grad_()
    y = layer(x)
    return [y.detach(), *torch.autograd.grad(y, [x, *layer.parameters()], weights(y))]


def prepare(layer, shape, dtype=torch.float16, layout=torch.contiguous_format):
    return layer.to("cuda", dtype).to(memory_format=layout), torch.randn(shape).to(
        "cuda", dtype, memory_format=layout
    )


def pattern(y):
    values = torch.arange(y.numel(), device=y.device).reshape(y.shape) * 7919 % 17 - 8
    return torch.empty_like(y).copy_(values / 8)


def compare(found, layer, x, tolerance=None):
    expected = results_of(copy.deepcopy(layer).cpu().double(), x.cpu().double(), pattern)
    for ours, theirs in zip(found, expected, strict=True):
        error = (ours.cpu().double() - theirs).norm() / theirs.norm()
        assert error < (tolerance or TOLERANCE[x.dtype]), (layer, x.shape, x.dtype, error)


def check(layer, x, tolerance=None):
    found = results_of(layer, x, pattern)
    compare(found, layer, x, tolerance)
    return found


def dense(channels=64):
    return prepare(
        nn.Conv2d(channels, 64, 3, padding=1), (8, channels, 28, 28), layout=torch.channels_last
    )


def convolutions():
    return [
        dense(),
        prepare(
            nn.Conv2d(96, 96, 5, padding=2, groups=96),
            (8, 96, 28, 28),
            torch.bfloat16,
            torch.channels_last,
        ),
        prepare(
            nn.ConvTranspose2d(16, 8, 3, stride=2, output_padding=1), (4, 16, 9, 9), torch.float32
        ),
        prepare(nn.Conv1d(32, 64, 4, stride=2), (2, 32, 200)),
        prepare(
            nn.Conv3d(8, 16, 3, padding=1),
            (2, 8, 5, 12, 12),
            torch.bfloat16,
            torch.channels_last_3d,
        ),
    ]


def layers():
    """Prints a digest of every result."""
    torch.backends.cudnn.deterministic = True
    digest = hashlib.sha256()
    for layer, x in [*convolutions(), prepare(nn.Linear(256, 384), (64, 256), torch.bfloat16)]:
        for tensor in check(layer, x):
            digest.update(tensor.double().cpu().numpy().tobytes())
    print(digest.hexdigest())


def layers_searched():
    torch.backends.cudnn.benchmark = True
    layers()


def plain():
    for layer, x in [*convolutions(), prepare(nn.Linear(256, 384), (64, 256), torch.bfloat16)]:
        check(layer, x)
    check(*prepare(Attention(), (3, 2, 4, 128, 64), torch.bfloat16))


def repeated():
    layer, x = prepare(nn.Conv2d(64, 64, 3), (64, 64, 56, 56), layout=torch.channels_last)
    with torch.no_grad():
        for _ in range(1100):
            layer(x)
    check(*dense())


def benchmark():
    torch.backends.cudnn.benchmark = True
    for layer, x in convolutions()[:3]:
        check(layer, x)
    torch.backends.cudnn.allow_tf32 = False
    check(
        *prepare(nn.Conv2d(64, 64, 3), (8, 64, 28, 28), torch.float32, torch.channels_last),
        tolerance=2e-5,
    )


def legacy():
    check(*dense())
    torch.backends.cudnn.benchmark = True
    check(*convolutions()[2])


def graphs():
    check(*prepare(Attention(), (3, 2, 4, 128, 64), torch.bfloat16))
    layer, x = dense()
    plain = copy.deepcopy(layer).cpu().double()(x.cpu().double())
    steps = ((1, 1), (1, 1), (1, 1), 1)
    torch.full_like(x, torch.nan)  # its memory becomes the next output
    fused = torch.cudnn_convolution_relu(x, layer.weight, layer.bias, *steps)
    torch.testing.assert_close(fused.cpu().double(), plain.relu(), atol=1e-2, rtol=1e-2)
    fused = torch.cudnn_convolution_add_relu(x, layer.weight, x, 0.5, layer.bias, *steps)
    expected = (plain + 0.5 * x.cpu()).relu()
    torch.testing.assert_close(fused.cpu().double(), expected, atol=1e-2, rtol=1e-2)


def concurrency():
    """Threads, and DataLoader's forked workers."""
    layer, x = dense()
    check(layer, x)
    loader = torch.utils.data.DataLoader(
        torch.randn(32, 64, 20, 20), 8, num_workers=2, multiprocessing_context="fork"
    )
    batches = [batch.to(x, memory_format=torch.channels_last) for batch in loader]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda batch: results_of(layer, batch, pattern), batches))
    for found, batch in zip(results, batches, strict=True):
        compare(found, layer, batch)


def capture():
    """The second layer is first met, and tuned, while the stream is being captured."""
    check(*dense())
    layer, x = dense(32)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = results_of(layer, x, pattern)
    graph.replay()
    compare(found, layer, x)


def ahead():
    """The gradients' plans are loaded on the preload's thread, in the middle of a capture."""
    check(*dense())
    layer, x = convolutions()[1]
    layer.register_forward_hook(lambda *_: time.sleep(0.3))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = results_of(layer, x, pattern)
    graph.replay()
    compare(found, layer, x)


def compiled():
    layer, x = dense()
    compare(results_of(torch.compile(layer), x, pattern), layer, x)


def full_memory():
    free, total = torch.cuda.mem_get_info()
    layer, x = dense()
    ballast = torch.empty(free - total // 20, dtype=torch.uint8, device="cuda")
    check(layer, x)
    del ballast


def no_room_for_workspace():
    """Under a cap on PyTorch's memory, which neither cuDNN nor the daemon can see.

    The fast engines for this layout copy their tensors into a workspace, which the cap refuses.
    """
    total = torch.cuda.mem_get_info()[1]
    for benchmark, batch in ((False, 64), (True, 65)):
        torch.backends.cudnn.benchmark = benchmark
        layer, x = prepare(nn.Conv2d(64, 64, 3, padding=1, bias=False), (batch, 64, 56, 56))
        torch.cuda.empty_cache()
        failures = torch.cuda.memory_stats()["num_ooms"]
        room = torch.cuda.memory_reserved() + x.nbytes + (8 << 20)
        torch.cuda.set_per_process_memory_fraction(room / total)
        with torch.no_grad():
            y = layer(x)
            torch.cuda.set_per_process_memory_fraction(1.0)
            assert torch.cuda.memory_stats()["num_ooms"] > failures, "no allocation has failed"
            expected = layer.cpu().double()(x[:2].cpu().double())
            torch.testing.assert_close(y[:2].cpu().double(), expected, atol=1e-2, rtol=1e-2)


def without_tf32():
    """cuDNN's first suggestions use TF32, so PyTorch has to go further down the list."""
    torch.backends.cudnn.allow_tf32 = False
    digest = hashlib.sha256()
    with torch.no_grad():
        for channels in (32, 64):
            layer, x = prepare(nn.Conv2d(channels, 64, 3), (8, channels, 28, 28), torch.float32)
            digest.update(layer(x).cpu().numpy().tobytes())
    print(digest.hexdigest())


def ranks():
    torch.distributed.init_process_group("gloo")
    torch.backends.cudnn.deterministic = True
    ours = [tensor.float().cpu().contiguous() for tensor in check(*dense())]
    for tensor in ours:
        first = tensor.clone()
        torch.distributed.broadcast(first, 0)
        assert torch.equal(first, tensor)
    torch.distributed.destroy_process_group()


def jax():
    import jax
    import numpy as np

    x, w = torch.randn(4, 16, 20, 20), torch.randn(32, 16, 3, 3)
    y = jax.lax.conv(x.numpy(), w.numpy(), (1, 1), "VALID")
    assert y.device.platform == "gpu"
    np.testing.assert_allclose(y, nn.functional.conv2d(x, w).numpy(), atol=0.1)


if __name__ == "__main__":
    # PyTorch aborts if its autograd thread still wants the GIL when the interpreter ends.
    atexit.register(time.sleep, 0.2)
    torch.manual_seed(0)
    globals()[sys.argv[1]]()
