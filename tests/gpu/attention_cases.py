"""Programs for tests/gpu/attention.c to run under the preload: attention_cases.py CASE.

Each runs cuDNN's attention and its gradient. Those without dropout fail unless the results agree
with the definition in f64.
"""

import atexit
import hashlib
import sys
import time

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

TOLERANCE = 2e-2


def heads(count, length, size=64):
    """Returns a tensor in the layout that a linear layer's output has."""
    return torch.randn(2, length, count, size, device="cuda", dtype=torch.bfloat16).transpose(1, 2)


def results_of(backend, inputs, **options):
    q, k, v, do = (x.detach().requires_grad_() for x in inputs)
    with sdpa_kernel(backend):
        o = scaled_dot_product_attention(q, k, v, enable_gqa=q.shape[1] != k.shape[1], **options)
    return [o.detach(), *torch.autograd.grad(o, [q, k, v], do)]


def compare(found, inputs, **options):
    expected = results_of(SDPBackend.MATH, [x.double() for x in inputs], **options)
    for ours, theirs in zip(found, expected, strict=True):
        error = (ours.double() - theirs).norm() / theirs.norm()
        assert error < TOLERANCE, (inputs[0].shape, options.keys(), error)


def checked():
    """PyTorch times no plan of attention, whatever this setting says."""
    torch.backends.cudnn.benchmark = True
    mask = torch.rand(2, 1, 301, 301, device="cuda") > 0.2
    for inputs, options in [
        ([heads(4, 130), heads(4, 77), heads(4, 77), heads(4, 130)], {}),
        ([heads(8, 520), heads(2, 520), heads(2, 520), heads(8, 520)], {"is_causal": True}),
        ([heads(4, 301) for _ in range(4)], {"attn_mask": mask}),
    ]:
        compare(results_of(SDPBackend.CUDNN_ATTENTION, inputs, **options), inputs, **options)


def dropout():
    """Prints a digest of o, dk and dv. The additions into dq have no fixed order."""
    inputs = [heads(4, 200) for _ in range(4)]
    o, _, dk, dv = results_of(SDPBackend.CUDNN_ATTENTION, inputs, dropout_p=0.1, is_causal=True)
    print(hashlib.sha256(torch.cat([o, dk, dv]).float().cpu().numpy().tobytes()).hexdigest())


def jax():
    import jax

    inputs = [heads(4, 136) for _ in range(4)]
    q, k, v, do = (
        jax.numpy.asarray(x.transpose(1, 2).float().cpu().numpy(), "bfloat16") for x in inputs
    )
    o, gradient = jax.vjp(
        lambda *qkv: jax.nn.dot_product_attention(*qkv, is_causal=True, implementation="cudnn"),
        q,
        k,
        v,
    )
    found = [torch.tensor(x.astype("float32").tolist()) for x in (o, *gradient(do))]
    compare([x.cuda().transpose(1, 2) for x in found], inputs, is_causal=True)


if __name__ == "__main__":
    atexit.register(time.sleep, 0.2)  # as in torch_cases.py
    torch.manual_seed(0)
    globals()[sys.argv[1]]()
