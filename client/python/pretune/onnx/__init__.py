"""The problems of an ONNX model, as a list for `pretune warm`. It needs onnx, and no GPU."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from pretune.onnx._listing import DTYPES, LAYOUTS, Listing, ModelError, Unusable

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["Listing", "ModelError", "Unusable", "problems"]


def problems(
    model: str | os.PathLike[str] | ModelProto,
    *,
    batch: int | None = None,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    dtype: str | None = None,
    layout: str = "nchw",
    training: bool = False,
) -> Listing:
    """Lists the model's Conv, ConvTranspose, Gemm, MatMul and Transpose nodes.

    The lines are those that ONNX Runtime's CUDA provider asks for, or with `training` PyTorch.
    Any other node that may hold a product or a convolution is among the result's `unusable`.

    `batch` is the first size of the inputs, `dims` gives symbolic sizes by their names, and
    `shapes` gives whole tensors by theirs. Both also take sizes inside the graph that depend on the
    data. `dtype` replaces the floating-point types, `layout` is the convolutions', and `training`
    adds the gradients. A model that is passed in is not changed.

    Raises ModelError if the model cannot be read, an input's sizes stay unknown, or the model
    contradicts a size that is given.
    """
    # Imported late, so that the command can say in one line that onnx is missing.
    from pretune.onnx._model import sized_model
    from pretune.onnx._walk import list_model

    if dtype is not None and dtype not in DTYPES:
        raise ModelError(f"dtype {dtype!r} is not one of {', '.join(DTYPES)}")
    if layout not in LAYOUTS:
        raise ModelError(f"layout {layout!r} is not one of {', '.join(LAYOUTS)}")
    return list_model(sized_model(model, batch, dims or {}, shapes or {}), dtype, layout, training)
