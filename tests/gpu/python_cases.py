"""Programs for tests/gpu/python.c, which starts their daemon: python_cases.py CLASS."""

import atexit
import copy
import os
import sys
import time
import timeit
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "share/pretune/python"))

import pretune  # noqa: E402
import pretune.torch  # noqa: E402
from pretune._gpu import Copy  # noqa: E402
from pretune.torch import permute  # noqa: E402


def any_bits(*shape, dtype=torch.float16):
    """Has NaNs with payloads, negative zeros and subnormal numbers."""
    sizes = (*shape[:-1], shape[-1] * dtype.itemsize)
    most = 2 if dtype == torch.bool else 256
    return torch.randint(most, sizes, dtype=torch.uint8, device="cuda").view(dtype)


def bits_of(tensor):
    return tensor.detach().resolve_conj().flatten().view(torch.uint8)


class Permute(unittest.TestCase):
    def setUp(self):
        self.launches = self.enterContext(
            mock.patch.object(Copy, "run", autospec=True, side_effect=Copy.run)
        )

    def assert_same(self, found, x, dims):
        expected = x.permute(dims).contiguous()
        self.assertEqual(
            (found.shape, found.stride(), found.dtype), (expected.shape, expected.stride(), x.dtype)
        )
        self.assertTrue(torch.equal(bits_of(found), bits_of(expected)))

    def check(self, x, dims, launches=1):
        with self.subTest(shape=x.shape, strides=x.stride(), dtype=x.dtype, dims=dims):
            self.launches.reset_mock()
            self.assert_same(permute(x, dims), x, dims)
            self.assertEqual(self.launches.call_count, launches)

    def test_types_and_layouts(self):
        for dtype in (torch.bool, torch.bfloat16, torch.float32, torch.int64, torch.complex128):
            self.check(any_bits(5, 67, 33, dtype=dtype), (0, -1, 1))
        self.check(any_bits(4, 1, 24, 9, 10), (4, 1, 0, 3, 2))
        self.check(any_bits(8, 32, 14, 14).to(memory_format=torch.channels_last), (0, 1, 2, 3))
        self.check(any_bits(1 + 64 * 96)[1:].view(64, 96), (1, 0))

    def test_what_is_left_to_pytorch(self):
        x = any_bits(16, 40, dtype=torch.complex64)
        for other in (x[:, ::2], x[:1].expand(3, 40), x.conj(), x[:0], x.T, x.cpu()):
            self.check(other, (1, 0), launches=0)
        self.check(any_bits(*[2] * 9), tuple(reversed(range(9))), launches=0)
        with mock.patch.dict(os.environ, PRETUNE_SOCKET="/dev/null"):
            self.check(any_bits(17, 19), (1, 0), launches=0)
        with mock.patch.dict(os.environ, PRETUNE_WAIT="0"):
            self.check(any_bits(17, 23), (1, 0), launches=0)

    def test_gradients(self):
        x = torch.randn(3, 4, 5, dtype=torch.float64, device="cuda", requires_grad=True)
        weights = torch.randn(5, 3, 4, dtype=torch.float64, device="cuda")
        (gradient,) = torch.autograd.grad(permute(x, 2, 0, 1).mul_(2), x, weights)
        self.assertTrue(torch.equal(gradient, 2 * weights.permute(1, 2, 0)))
        self.assertEqual(self.launches.call_count, 1)
        self.assertTrue(
            torch.autograd.gradgradcheck(lambda x: permute(x, 2, 0, 1) ** 2, x, fast_mode=True)
        )

    def test_it_runs_on_the_current_stream_of_each_thread(self):
        def behind_slow_work(source):
            with torch.cuda.stream(torch.cuda.Stream()):
                x = torch.zeros_like(source)
                torch.cuda._sleep(50_000_000)
                return permute(x.copy_(source), 1, 0), x

        sources = [any_bits(512, 768) for _ in range(4)]
        self.check(sources[0], (1, 0))
        torch.cuda.synchronize()
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(behind_slow_work, sources))
        torch.cuda.synchronize()
        for (found, _), source in zip(results, sources, strict=True):
            self.assert_same(found, source, (1, 0))

    def test_capture_takes_a_known_shape_and_leaves_a_new_one_to_pytorch(self):
        known, new, graph = any_bits(512, 768), any_bits(96, 80), torch.cuda.CUDAGraph()
        self.check(known, (1, 0))
        with torch.cuda.graph(graph):
            results = permute(known, 1, 0), permute(new, 1, 0)
        self.assertEqual(self.launches.call_count, 2)
        for x in (known, new):
            x.copy_(any_bits(*x.shape))
        graph.replay()
        for found, x in zip(results, (known, new), strict=True):
            self.assert_same(found, x, (1, 0))
        self.check(new, (1, 0))

    def test_repeated_calls_ask_nothing(self):
        x = any_bits(512, 768)
        self.check(x, (1, 0))
        self.doCleanups()
        before = pretune.stats()
        for name, call in (
            ("pretune", lambda: permute(x, 1, 0)),
            ("PyTorch", lambda: x.permute(1, 0).contiguous()),
        ):
            print(
                f"{name}: {min(timeit.repeat(call, number=500)) / 500e-6:.1f} us a call on the host"
            )
        self.assertEqual(pretune.stats().hits, before.hits)


class Model(nn.Module):
    """With a fully connected part in f32, as autocast's users have."""

    def __init__(self):
        super().__init__()
        self.convolutions = nn.Sequential(
            nn.Conv2d(8, 64, 3, padding=1),
            nn.BatchNorm2d(64),
            nn.Dropout(),
            nn.Conv2d(64, 64, 5, padding=2, groups=64),
        )
        self.qkv = nn.Linear(64, 384)
        self.mix = nn.Conv1d(64, 32, 3)
        self.head = nn.Linear(32, 16)

    def forward(self, images):
        tokens = self.convolutions(images).flatten(2).transpose(1, 2)
        q, k, v = self.qkv(tokens).unflatten(2, (3, 2, 64)).permute(2, 0, 3, 1, 4)
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            tokens = nn.functional.scaled_dot_product_attention(q, k, v)[:, 0]
        with torch.autocast("cuda", enabled=False):
            return self.head(self.mix(permute(tokens.float(), 0, 2, 1)).mean(2))


def set_up_training():
    torch.backends.cudnn.benchmark = torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = True
    images = torch.randn(8, 8, 16, 16).to("cuda", memory_format=torch.channels_last)
    return Model().to("cuda", memory_format=torch.channels_last), images


class Warm(unittest.TestCase):
    def test_it_tunes_and_changes_nothing(self):
        model, images = set_up_training()
        state, generator = copy.deepcopy(model.state_dict()), torch.cuda.get_rng_state()
        with torch.autocast("cuda", torch.bfloat16), warnings.catch_warnings(record=True) as warned:
            warmed = pretune.torch.warm(model, images)
        self.assertEqual([w for w in warned if "CUDA context" in str(w.message)], [])
        print(*(problem[:200] for problem in warmed.answers), sep="\n")
        self.assertEqual(warmed.failures, {})
        self.assertEqual(warmed.tuned, len(warmed.answers))
        torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
        self.assertTrue(torch.equal(torch.cuda.get_rng_state(), generator))
        self.assertTrue(all(parameter.grad is None for parameter in model.parameters()))


class Step(unittest.TestCase):
    def test_a_training_step(self):
        model, images = set_up_training()
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(images).square().mean()
        loss.backward()
        self.assertTrue(all(parameter.grad.isfinite().all() for parameter in model.parameters()))


if __name__ == "__main__":
    atexit.register(time.sleep, 0.2)  # as in torch_cases.py
    unittest.main()
