"""permute, and when it is left to PyTorch."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils._python_dispatch import _get_current_dispatch_mode

from pretune.torch._trace import Trace
from pretune.torch._transposes import alignment_of, kernel_for, problem_of


def permute(x: torch.Tensor, *dims: int | Sequence[int]) -> torch.Tensor:
    """`x.permute(*dims).contiguous()`, by the tuned transpose on the current stream.

    The first call for a shape may wait for the daemon. PyTorch does what pretune cannot.
    """
    view = x.permute(*dims)
    if not (is_plain(view) and view.is_cuda) or view.is_contiguous():
        return view.contiguous()
    return Pack.apply(view) if view.requires_grad and torch.is_grad_enabled() else pack(view)


def is_plain(view: torch.Tensor) -> bool:
    """Whether its values are just its memory, and nothing traces or transforms the call."""
    return (
        not torch.compiler.is_compiling()
        and type(view) is torch.Tensor
        and torch._C._has_storage(view)
        and not (view.is_conj() or view.is_neg() or view.is_quantized or view.is_nested)
        and not torch._C._are_functorch_transforms_active()
        and forward_ad._current_level < 0
        and not torch._C._is_tracing()
    )


def pack(view: torch.Tensor) -> torch.Tensor:
    if torch._C._len_torch_dispatch_stack():
        return _pack_in_sight(view)
    ordinal = view.get_device()
    kernel = kernel_for(view, ordinal)
    if kernel is None:
        return view.contiguous()
    packed = view.new_empty(view.shape)
    kernel.run(view.data_ptr(), packed.data_ptr(), torch._C._cuda_getCurrentRawStream(ordinal))
    return packed


def _pack_in_sight(view: torch.Tensor) -> torch.Tensor:
    """A dispatch mode would not see our kernel. Ours is told what it stands for."""
    if isinstance(mode := _get_current_dispatch_mode(), Trace):
        problem = problem_of(view.shape, view.stride(), view.dtype, alignment_of(view))
        mode.note_transpose(problem, view.device)
    return view.contiguous()


class Pack(torch.autograd.Function):  # type: ignore[misc]
    """As with contiguous(), the gradient passes through, and permute's own is then a view."""

    @staticmethod
    def forward(context: Any, view: torch.Tensor) -> torch.Tensor:
        return pack(view)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> torch.Tensor:
        return gradient
