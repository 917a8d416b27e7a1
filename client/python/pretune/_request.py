"""A call's keyword arguments, and the pretune_request that they make."""

import ctypes
import enum
import math
import operator
from collections.abc import Mapping
from typing import Literal, SupportsIndex, TypedDict

from pretune import _abi
from pretune._errors import Invalid

Effort = Literal["heuristic", "quick", "exhaustive"]
EFFORTS: tuple[Effort, ...] = ("heuristic", "quick", "exhaustive")


class Note(enum.Flag):
    """What a candidate does to the numbers, and how it works."""

    NONDETERMINISTIC = 1
    TF32 = 2
    DOWN_CONVERT = 4
    REDUCED_PRECISION = 8
    SPLIT_K = 16
    TENSOR_CORE = 32
    FFT = 64
    WINOGRAD = 128
    RUNTIME_COMPILED = 256


class Library(enum.Flag):
    """What runs a candidate."""

    CUDNN = 1
    CUBLASLT = 2
    BUILTIN = 4


class Options(TypedDict, total=False):
    """The keyword arguments of tune, get and warm. docs/clients.md gives their defaults."""

    effort: Effort
    workspace_limit_bytes: int | None
    deterministic: bool
    allow_tf32: bool
    allow_down_convert: bool
    excluded_notes: Note
    libraries: Library
    candidates: int
    want_plan: bool
    any_size: bool
    device: int | str | None
    engine: int | str | None
    knobs: Mapping[str, int]
    deadline_s: float | None


def _whole(name: str, value: SupportsIndex, least: int, most: int) -> int:
    if not isinstance(value, SupportsIndex):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= operator.index(value) <= most:
        raise Invalid(f"{name} takes {least} to {most}, not {value}")
    return operator.index(value)


def milliseconds(name: str, seconds: float) -> int:
    if not isinstance(seconds, int | float):
        raise TypeError(f"{name} must be a number of seconds, not {seconds!r}")
    if not 0 < seconds * 1000 <= _abi.NO_DEADLINE - 1:
        raise Invalid(f"{name} must be over 0 and under 49 days, not {seconds}")
    return math.ceil(seconds * 1000)


def _bits(name: str, value: enum.Flag, kind: type[enum.Flag]) -> int:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be of pretune.{kind.__name__}, not {value!r}")
    return value.value


def _name_or_number(name: str, value: int | str | None) -> bytes | None:
    if value is None:
        return None
    return _abi.c_string(name, str(value) if isinstance(value, int) else value)


def _constrain(request: _abi.Request, options: Options) -> None:
    request.excluded_notes = _bits("excluded_notes", options.get("excluded_notes", Note(0)), Note)
    if options.get("deterministic"):
        request.excluded_notes |= Note.NONDETERMINISTIC.value
    if not options.get("allow_tf32", True):
        request.excluded_notes |= Note.TF32.value
    request.libraries = _bits("libraries", options.get("libraries", Library(0)), Library)
    request.allow_down_convert = options.get("allow_down_convert", False)
    if (limit := options.get("workspace_limit_bytes")) is not None:
        request.has_workspace_limit = True
        request.workspace_limit_bytes = _whole("workspace_limit_bytes", limit, 0, 2**64 - 1)


def _choose(request: _abi.Request, options: Options) -> None:
    request.engine = _name_or_number("engine", options.get("engine"))
    if knobs := options.get("knobs"):
        request.knob_count = len(knobs)
        request.knobs = array = (_abi.Knob * len(knobs))()
        for knob, (name, value) in zip(array, knobs.items(), strict=True):
            knob.name = _abi.c_string("a knob's name", name)
            knob.value = _whole(name, value, -(2**63), 2**63 - 1)


def check_effort(effort: Effort) -> None:
    if effort not in EFFORTS:
        raise Invalid(f"effort is one of {', '.join(EFFORTS)}, not {effort!r}")


def request_for(mode: int, options: Options) -> _abi.Request:
    if unknown := options.keys() - Options.__optional_keys__:
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"{min(unknown)} is not an option; those are {known}")
    effort, deadline_s = options.get("effort", "quick"), options.get("deadline_s")
    check_effort(effort)
    request = _abi.Request(
        size=ctypes.sizeof(_abi.Request),
        mode=mode,
        effort=EFFORTS.index(effort) + 1,
        deadline_ms=_abi.NO_DEADLINE
        if deadline_s is None
        else milliseconds("deadline_s", deadline_s),
        max_candidates=_whole("candidates", options.get("candidates", 1), 1, 2**32 - 1),
        want_plan=options.get("want_plan", False),
        any_size=options.get("any_size", False),
        device=_name_or_number("device", options.get("device")),
    )
    _constrain(request, options)
    _choose(request, options)
    return request
