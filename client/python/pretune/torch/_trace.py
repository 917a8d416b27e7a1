"""One step of a copy of a module, and the calls in it that may reach cuDNN or cuBLASLt."""

import copy
import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from pretune._errors import Invalid
from pretune.torch._calls import Call

Loss = Callable[[Any], torch.Tensor]

CONVOLUTIONS = {
    "_convolution",
    "convolution",
    "convolution_backward",
    "cudnn_convolution",
    "cudnn_convolution_add_relu",
    "cudnn_convolution_relu",
    "cudnn_convolution_transpose",
}
OPERATORS = CONVOLUTIONS | {
    "_addmm_activation",
    "_int_mm",
    "_native_multi_head_attention",
    "_scaled_dot_product_cudnn_attention",
    "_scaled_dot_product_cudnn_attention_backward",
    "_transformer_encoder_layer_fwd",
    "addmm",
    "addmm_",
    "baddbmm",
    "bmm",
    "mm",
}


def _tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def _each_gradient(args: Sequence[Any]) -> list[Sequence[Any]]:
    """A replayed call ends at its first problem, so the two gradients are made two calls."""
    *others, (data, weight, _) = args
    masks = [[True, False, False]] * data + [[False, True, False]] * weight
    return [(*others, mask) for mask in masks]


class Trace(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, aside: Executor) -> None:
        super().__init__()
        self._aside = aside
        self.calls: dict[str, Call] = {}
        self.transposes: list[str] = []
        self.gpus: list[torch.device] = []

    def note_transpose(self, problem: str | None, device: torch.device) -> None:
        if problem and problem not in self.transposes:
            self.transposes.append(problem)
            self._note_device(device)

    def _note_device(self, device: torch.device) -> None:
        if device.type == "cuda" and device not in self.gpus:
            self.gpus.append(device)

    def _note_call(self, operator: Any, args: Any, kwargs: Any) -> None:
        is_backward = operator is torch.ops.aten.convolution_backward.default
        for arguments in _each_gradient(args) if is_backward else [args]:
            call = Call.of(operator, arguments, kwargs)
            self.calls.setdefault(repr(call), call)
        self._note_device(args[0].device)

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = operator.overloadpacket.__name__ if operator.namespace == "aten" else None
        if name not in OPERATORS or types:
            return operator(*args, **kwargs)
        if all(t.layout == torch.strided and not t.is_nested for t in _tensors_in((args, kwargs))):
            self._note_call(operator, args, kwargs)
        return (
            self._run_aside(operator, args, kwargs)
            if name in CONVOLUTIONS
            else operator(*args, **kwargs)
        )

    def _run_aside(self, operator: Any, args: Any, kwargs: Any) -> Any:
        """Each thread keeps its first plan for a shape, and the caller's may want to benchmark."""
        stream = torch.cuda.current_stream(args[0].device) if args[0].is_cuda else None

        def run() -> Any:
            with torch.no_grad(), torch.cuda.stream(stream):
                return operator(*args, **kwargs)

        return self._aside.submit(run).result()


def _twin_of(module: torch.nn.Module) -> torch.nn.Module:
    # deepcopy refuses a tensor with a history, such as the weight that weight_norm keeps.
    kept = (value for part in module.modules() for value in _tensors_in(vars(part)))
    stand_ins = {id(tensor): tensor.detach().clone() for tensor in kept if not tensor.is_leaf}
    try:
        return copy.deepcopy(module, stand_ins)
    except (TypeError, RuntimeError) as error:
        if isinstance(error, torch.cuda.OutOfMemoryError):
            raise
        raise Invalid(f"the module is run as a copy, and copy.deepcopy fails: {error}") from error


def _copy_input(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone().requires_grad_(tensor.requires_grad).clone()


@contextmanager
def _nothing_changed() -> Iterator[None]:
    """Restores the random generators, and spares the step cuDNN's benchmarking."""
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    with ExitStack() as undo:
        undo.enter_context(torch.random.fork_rng(gpus))
        undo.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy"):
            undo.callback(numpy.random.set_state, numpy.random.get_state())
        undo.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        torch.backends.cudnn.benchmark = False
        yield


def _run_backward(twin: torch.nn.Module, output: Any, loss: Loss | None) -> None:
    ends = [end for end in _tensors_in(loss(output) if loss else output) if end.requires_grad]
    if not ends and any(parameter.requires_grad for parameter in twin.parameters()):
        raise Invalid(
            f"the module's output, a {type(output).__name__}, has no tensor with a gradient; "
            "give loss=, or backward=False"
        )
    # As a loss does, the product has autograd's thread take a CUDA context before cuBLAS needs one.
    ends = [end * 1 for end in ends]
    with torch.autocast("cuda", enabled=False), torch.autocast("cpu", enabled=False):
        torch.autograd.backward(ends, [torch.ones_like(end) for end in ends])


def trace(
    module: torch.nn.Module,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    backward: bool,
    loss: Loss | None,
) -> Trace:
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"module must be a torch.nn.Module, not {type(module).__name__}")
    has_gradients = torch.is_grad_enabled()
    # In inference mode, conv2d and linear would arrive whole.
    with torch.inference_mode(False), torch.set_grad_enabled(has_gradients), _nothing_changed():
        twin = _twin_of(module)
        args, kwargs = tree_map_only(torch.Tensor, _copy_input, (args, dict(kwargs)))
        with ThreadPoolExecutor(1) as aside:
            found = Trace(aside)
            with found:
                output = twin(*args, **kwargs)
                if backward and has_gradients:
                    _run_backward(twin, output, loss)
    return found
