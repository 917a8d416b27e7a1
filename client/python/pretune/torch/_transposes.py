"""From a permuted view to its transpose problem, and from that to the tuned kernel."""

import logging
import math
import os
import time
from collections.abc import Sequence
from functools import lru_cache

import torch

from pretune import _abi
from pretune._errors import Error
from pretune._gpu import Copy, gpu_at
from pretune._request import Library, request_for

FULL_ALIGNMENT = 256
MAX_RANK = 8
MAX_KERNELS = 4096
DEFAULT_WAIT_S = 120.0
LONGEST_WAIT_S = 86400.0

# A type that problems do not name travels as another of its size.
_NAMES = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.float8_e4m3fn: "e4m3",
    torch.float8_e5m2: "e5m2",
    torch.int8: "i8",
    torch.complex64: "c64",
}
_CARRIERS = {1: "u8", 2: "i16", 4: "i32", 8: "i64", 16: "c128"}

_log = logging.getLogger("pretune")
_waited_s = 0.0


def problem_of(
    sizes: Sequence[int], strides: Sequence[int], dtype: torch.dtype, alignment: int
) -> str | None:
    """The transpose that packs a view. None if its memory has gaps or overlaps."""
    order = sorted(range(len(sizes)), key=lambda d: (-strides[d], sizes[d] == 1))
    packed = [sizes[d] for d in order]
    is_dense = all(
        sizes[d] == 1 or strides[d] == math.prod(packed[i + 1 :]) for i, d in enumerate(order)
    )
    if not is_dense or len(sizes) > MAX_RANK or alignment < dtype.itemsize:
        return None
    perm = ",".join(str(order.index(d)) for d in range(len(sizes)))
    name = _NAMES.get(dtype) or _CARRIERS[dtype.itemsize]
    align = f" align={alignment},{FULL_ALIGNMENT}" if alignment < FULL_ALIGNMENT else ""
    return f"transpose x={'x'.join(map(str, packed))} perm={perm} dtype={name}{align}"


def alignment_of(view: torch.Tensor) -> int:
    address: int = view.data_ptr() | FULL_ALIGNMENT
    return address & -address


def _wait_left_s() -> float:
    """The preload's variable, which `pretune run --wait` and --frozen set."""
    try:
        budget_s = float(os.environ.get("PRETUNE_WAIT", DEFAULT_WAIT_S))
    except ValueError:
        budget_s = DEFAULT_WAIT_S
    return min(budget_s, LONGEST_WAIT_S) - _waited_s


def _ask(problem: str, ordinal: int) -> Copy:
    global _waited_s
    gpu, left_s, started = gpu_at(ordinal), _wait_left_s(), time.monotonic()
    # The libraries' transforms multiply by 1, which need not keep a NaN's bits or a zero's sign.
    request = request_for(
        _abi.WAIT if left_s > 0 else _abi.LOOKUP,
        {
            "libraries": Library.BUILTIN,
            "device": gpu.uuid,
            "deadline_s": left_s if left_s > 0 else None,
        },
    )
    try:
        return gpu.connect().ask_one(problem, request, gpu.build_copy)
    finally:
        _waited_s += time.monotonic() - started


class _Capturing(Exception):
    """Loading a kernel would spoil a CUDA graph's capture. Unlike a result, this is not cached."""


@lru_cache(maxsize=MAX_KERNELS)
def _kernel(
    sizes: Sequence[int], strides: Sequence[int], dtype: torch.dtype, alignment: int, ordinal: int
) -> Copy | None:
    problem = problem_of(sizes, strides, dtype, alignment)
    disabled = os.environ.get("PRETUNE_DISABLE", "").replace(",", " ").split()
    if problem is None or {"transpose", "all"}.intersection(disabled):
        return None
    if torch.cuda.is_current_stream_capturing():
        raise _Capturing
    try:
        return _ask(problem, ordinal)
    except Error as error:
        _log.info("%s is left to PyTorch: %s", problem, error)
        return None


def kernel_for(view: torch.Tensor, ordinal: int) -> Copy | None:
    """None if the copying is PyTorch's to do."""
    try:
        return _kernel(view.shape, view.stride(), view.dtype, alignment_of(view), ordinal)
    except _Capturing:
        return None
