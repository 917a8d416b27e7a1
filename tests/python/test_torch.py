"""What pretune.torch does before it needs a GPU. tests/gpu/python_cases.py has the rest."""

import copy
import importlib.util
import itertools
import os
import pickle
import random
import tempfile
import threading
import types
import unittest
from unittest import mock

from support import SANITIZER

import pretune

HAS_TORCH = importlib.util.find_spec("torch") is not None and not SANITIZER
needs_torch = unittest.skipUnless(HAS_TORCH, "needs PyTorch, and a build with no sanitizer")
if HAS_TORCH:
    import torch
    from torch import nn

    import pretune.torch
    from pretune.torch._calls import Call, Layout, Settings
    from pretune.torch._permute import is_plain
    from pretune.torch._replay import problems_of
    from pretune.torch._trace import trace
    from pretune.torch._transposes import problem_of


def problem_for(view, alignment=256):
    return problem_of(view.shape, view.stride(), view.dtype, alignment)


@needs_torch
class Permute(unittest.TestCase):
    def test_the_problem_packs_the_view(self):
        memory, problems = torch.arange(30.0), []
        for first, second in itertools.product(itertools.permutations(range(4)), repeat=2):
            view = memory.view(2, 1, 3, 5).permute(first).contiguous().permute(second)
            problems.append(problem_for(view))
            words = dict(word.split("=") for word in problems[-1].split()[1:])
            x = view.as_strided((30,), (1,)).view(*map(int, words["x"].split("x")))
            self.assertTrue(torch.equal(x.permute(*map(int, words["perm"].split(","))), view))
        for dtype in (torch.bool, torch.uint16, torch.float8_e5m2, torch.int32, torch.complex128):
            problems.append(problem_for(torch.empty(2, 3, dtype=dtype).T, alignment=16))
        with tempfile.NamedTemporaryFile("w") as file:
            print(*problems, sep="\n", file=file, flush=True)
            self.assertEqual(len(pretune.read_problems(file.name)), len(set(problems)))

    def test_the_problem_is_the_one_that_a_list_would_have(self):
        view = torch.empty(8, 1, 6, 7, dtype=torch.float16).permute(0, 2, 3, 1)
        self.assertEqual(problem_for(view), "transpose x=8x1x6x7 perm=0,2,3,1 dtype=f16")

    def test_what_is_left_to_pytorch(self):
        x = torch.randn(4, 6, dtype=torch.complex64)
        for view in (x[:, ::2].T, x[:, :3].T, x[:1].expand(5, 6).T, torch.empty([2] * 9)):
            self.assertIsNone(problem_for(view))
        self.assertTrue(is_plain(x.T) and is_plain(nn.Parameter(x).T))
        self.assertFalse(is_plain(x.conj().T))
        seen = []
        torch.vmap(lambda row: seen.append(is_plain(row)) or row)(x)
        with torch.autograd.forward_ad.dual_level():
            seen.append(is_plain(x))
        self.assertEqual(seen, [False, False])

    def test_the_cpu_and_the_compiler_get_pytorchs(self):
        x = torch.randn(2, 3, 4, requires_grad=True)
        compiled = torch.compile(pretune.torch.permute, backend="eager", fullgraph=True)
        for found in (pretune.torch.permute(x, 2, 0, 1), compiled(x, (-1, 0, 1))):
            self.assertTrue(found.is_contiguous() and found.requires_grad)
            self.assertTrue(torch.equal(found, x.permute(2, 0, 1)))
        self.assertRaisesRegex(RuntimeError, "duplicate", pretune.torch.permute, x, 0, 0, 1)


def network():
    return nn.Sequential(
        nn.ReLU(inplace=True),
        nn.Conv2d(3, 8, 3),
        nn.BatchNorm2d(8),
        nn.Dropout(),
        nn.Conv2d(8, 4, 1),
        nn.Flatten(),
        nn.LazyLinear(5),
    )


def calls_of(module, *args, loss=None):
    return list(trace(module, args, {}, True, loss).calls.values())


@needs_torch
class Tracing(unittest.TestCase):
    def test_the_calls_follow_autocast_and_the_memory_format(self):
        x = torch.randn(2, 3, 6, 6).to(memory_format=torch.channels_last)
        with torch.autocast("cpu", torch.bfloat16):
            calls = calls_of(network(), x)
        cpu = torch.device("cpu")
        first = calls[0].arguments[0][0]
        self.assertEqual(first, Layout(x.shape, x.stride(), first.offset, torch.bfloat16, cpu))
        masks = [c.arguments[0][-1] for c in calls if c.operator == "convolution_backward.default"]
        self.assertEqual([mask.index(True) for mask in masks], [0, 1, 1])

    def test_without_gradients_there_is_no_backward_pass(self):
        for mode in (torch.no_grad, torch.inference_mode):
            module = network()
            with mode():
                names = [call.operator for call in calls_of(module, torch.randn(2, 3, 6, 6))]
            self.assertEqual(names, ["convolution.default"] * 2 + ["addmm.default"])

    def test_nothing_changes(self):
        module, x = network(), torch.randn(2, 3, 6, 6)
        module(x.clone()).sum().backward()
        module.register_forward_hook(lambda it, *_: setattr(it, "drawn", random.random()))

        def state():
            gradients = [parameter.grad for parameter in module.parameters()]
            generators = torch.get_rng_state(), random.getstate()[1]
            return copy.deepcopy((module.state_dict(), gradients, x, generators))

        before = state()
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            self.assertTrue(calls_of(module, x))
            self.assertTrue(torch.backends.cudnn.benchmark)
        torch.testing.assert_close(state(), before, rtol=0, atol=0)
        self.assertFalse(hasattr(module, "drawn"))

    def test_a_module_that_keeps_a_tensor_with_a_history(self):
        module = nn.Conv1d(2, 2, 3)
        module.kept = module.weight * 2
        self.assertEqual(len(calls_of(module, torch.randn(1, 2, 8))), 2)

    def test_refusals_name_the_cause(self):
        module, x = nn.Linear(4, 4), torch.randn(2, 4)
        self.assertRaisesRegex(pretune.Invalid, "on no GPU", pretune.torch.warm, module, x)
        self.assertRaisesRegex(pretune.Invalid, "effort", pretune.torch.warm, module, effort="x")
        self.assertRaisesRegex(TypeError, "nn.Module", pretune.torch.problems, torch.relu, x)
        module.register_forward_hook(lambda _, __, y: types.SimpleNamespace(y=y))
        self.assertRaisesRegex(pretune.Invalid, "SimpleNamespace.*loss=", calls_of, module, x)
        self.assertEqual(len(calls_of(module, x, loss=lambda output: output.y.sum())), 2)
        module.lock = threading.Lock()
        self.assertRaisesRegex(pretune.Invalid, "deepcopy.*lock", calls_of, module, x)


@needs_torch
class Replaying(unittest.TestCase):
    def test_a_call_is_made_again_with_its_layouts_and_settings(self):
        self.addCleanup(Settings.current().apply)
        torch.set_float32_matmul_precision("high")
        torch.backends.cudnn.deterministic = True
        a, b = torch.randn(5, 9)[1:, 1:7], torch.randn(3, 6).T
        call = pickle.loads(pickle.dumps(Call.of(torch.ops.aten.mm.default, (a, b), {})))
        torch.set_float32_matmul_precision("highest")
        torch.backends.cudnn.deterministic = False

        operator, args, kwargs = call.prepare()
        self.assertEqual(operator(*args, **kwargs).shape, (4, 3))
        self.assertEqual((args[0].stride(), args[1].stride()), ((9, 1), (1, 6)))
        self.assertEqual(args[0].data_ptr() % 64, a.data_ptr() % 64)
        self.assertTrue(
            torch.backends.cuda.matmul.allow_tf32 and torch.backends.cudnn.deterministic
        )

    def test_another_process_replays_outside_this_ones_run(self):
        calls = calls_of(network(), torch.randn(2, 3, 6, 6))
        with mock.patch.dict(os.environ, PRETUNE_DISABLE="nonsense"):
            self.assertEqual(problems_of(calls), [])
        unknown = Call("absent.default", ((), {}), Settings.current())
        self.assertRaisesRegex(pretune.Failed, "no attribute 'absent'", problems_of, [unknown])
