"""An operator's call without its data, so that another process can make it again."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

ALIGNMENT_BYTES = 256


@dataclass(frozen=True)
class Layout:
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int  # in elements, from an aligned address
    dtype: torch.dtype
    device: torch.device

    @staticmethod
    def of(tensor: torch.Tensor) -> "Layout":
        offset = tensor.data_ptr() % ALIGNMENT_BYTES // tensor.element_size()
        return Layout(tuple(tensor.shape), tensor.stride(), offset, tensor.dtype, tensor.device)

    def zeros(self) -> torch.Tensor:
        steps = zip(self.sizes, self.strides, strict=True)
        span = 1 + sum(max(size - 1, 0) * stride for size, stride in steps)
        memory = torch.zeros(self.offset + span, dtype=self.dtype, device=self.device)
        return memory.as_strided(self.sizes, self.strides, self.offset)


@dataclass(frozen=True)
class Settings:
    """Those that decide what the libraries are asked. Others only choose among the answers."""

    cudnn: bool
    cudnn_deterministic: bool
    deterministic: bool
    warn_only: bool
    matmul_tf32: bool
    f16_accumulation: bool
    blas: str

    @staticmethod
    def current() -> "Settings":
        matmul = torch.backends.cuda.matmul
        # Reading allow_tf32 fails once the newer setting has been used.
        precision = getattr(matmul, "fp32_precision", None)
        return Settings(
            cudnn=torch.backends.cudnn.enabled,
            cudnn_deterministic=torch.backends.cudnn.deterministic,
            deterministic=torch.are_deterministic_algorithms_enabled(),
            warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
            matmul_tf32=precision == "tf32" if precision else matmul.allow_tf32,
            f16_accumulation=getattr(matmul, "allow_fp16_accumulation", False),
            blas=torch.backends.cuda.preferred_blas_library().name.lower(),
        )

    def apply(self) -> None:
        now = Settings.current()
        torch.backends.cudnn.enabled = self.cudnn
        torch.backends.cudnn.deterministic = self.cudnn_deterministic
        torch.backends.cuda.matmul.allow_tf32 = self.matmul_tf32
        # The public function would spend seconds on importing the compiler.
        torch._C._set_deterministic_algorithms(self.deterministic, warn_only=self.warn_only)
        if self.f16_accumulation != now.f16_accumulation:
            torch.backends.cuda.matmul.allow_fp16_accumulation = self.f16_accumulation
        if self.blas != now.blas:
            torch.backends.cuda.preferred_blas_library(self.blas)


@dataclass(frozen=True)
class Call:
    operator: str  # such as "addmm.default"
    arguments: Any  # the positional and the named ones, with a Layout for each tensor
    settings: Settings

    @staticmethod
    def of(operator: Any, args: Any, kwargs: Any) -> "Call":
        arguments = tree_map_only(torch.Tensor, Layout.of, (args, kwargs))
        return Call(operator.__name__, arguments, Settings.current())

    def prepare(self) -> tuple[Any, Any, Any]:
        """Applies the settings, and returns the operator and its arguments."""
        self.settings.apply()
        name, overload = self.operator.split(".")
        args, kwargs = tree_map_only(Layout, Layout.zeros, self.arguments)
        return getattr(getattr(torch.ops.aten, name), overload), args, kwargs
