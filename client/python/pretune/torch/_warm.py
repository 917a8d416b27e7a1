"""A module's problems, and tuning them."""

from collections.abc import Mapping
from typing import Any

import torch

from pretune import _abi
from pretune._client import warm_with
from pretune._command import StrPath, start_daemon
from pretune._errors import Invalid
from pretune._gpu import gpu_at
from pretune._request import Effort, check_effort, request_for
from pretune._results import Warmed
from pretune.torch._replay import problems_of
from pretune.torch._trace import Loss, Trace, trace


def _listed(found: Trace) -> list[str]:
    if found.calls and not found.gpus:
        raise Invalid("the module ran on no GPU; move it and its inputs to one")
    if not found.calls:
        return found.transposes
    torch.cuda.synchronize(found.gpus[0])
    torch.cuda.empty_cache()  # the replay and the tuning need room
    return problems_of(found.calls.values()) + found.transposes


def problems(
    module: torch.nn.Module,
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    backward: bool = True,
    loss: Loss | None = None,
) -> list[str]:
    """The problems that `warm` would tune, as lines for `pretune warm`. It needs no daemon."""
    return _listed(trace(module, args, kwargs or {}, backward, loss))


def warm(
    module: torch.nn.Module,
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    backward: bool = True,
    loss: Loss | None = None,
    effort: Effort = "quick",
    socket: StrPath | None = None,
) -> Warmed:
    """Tunes what `module(*args, **kwargs)` needs under the present autocast and settings.

    The backward pass is included unless gradients are off. It starts from `loss(output)`, or from
    every tensor of the output. The module, the inputs and the random generators stay as they are.
    A daemon is started if none answers.
    """
    check_effort(effort)
    found = trace(module, args, kwargs or {}, backward, loss)
    if not (lines := _listed(found)):
        return Warmed({}, (), {})
    gpu = gpu_at(found.gpus[0].index)
    # With no constraints, as the preload asks: PyTorch applies its own to the answer.
    request = request_for(_abi.WAIT, {"effort": effort, "device": gpu.uuid})
    return warm_with(gpu.connect(start_daemon(socket)), lines, request)
