"""pretune.h and pretune-gpu.h in ctypes. Structs are in the headers' order."""

import ctypes
import os
from ctypes import (
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from functools import cache
from typing import Any

from pretune._errors import Error, Failed, Invalid, error_for
from pretune._files import installed

WAIT, LOOKUP, BACKGROUND = range(3)
NO_DEADLINE = 2**32 - 1


def _all(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class ClientOptions(Structure):
    _fields_ = [
        ("size", c_size_t),
        ("socket_path", c_char_p),
        ("timeout_ms", c_uint64),
        *_all(c_char_p, "libs python cudnn_path cublaslt_path"),
    ]


class Knob(Structure):
    _fields_ = [("name", c_char_p), ("value", c_int64)]


class Candidate(Structure):
    _fields_ = [
        *_all(c_char_p, "family algo"),
        ("algo_id", c_int64),
        ("knob_count", c_size_t),
        ("knobs", POINTER(Knob)),
        ("state", c_void_p),
        ("state_bytes", c_size_t),
        ("workspace_bytes", c_uint64),
        *_all(c_uint32, "library notes"),
        *_all(c_double, "time_us spread"),
        ("pinned", c_bool),
        ("kernel_cache", c_void_p),
        ("kernel_cache_bytes", c_size_t),
        ("family_version", c_uint32),
    ]


class Environment(Structure):
    _fields_ = [
        ("gpu", c_char_p),
        *_all(c_uint32, "compute_capability sm_count"),
        ("profile", c_bool),
        *_all(c_char_p, "cudnn_id cublaslt_id cudnn_version cublaslt_version"),
    ]


class Answer(Structure):
    _fields_ = [
        *_all(c_char_p, "type problem"),
        ("environment", POINTER(Environment)),
        ("candidate_count", c_size_t),
        ("candidates", POINTER(POINTER(Candidate))),
        ("plan", c_void_p),
        ("plan_bytes", c_size_t),
        ("effort", c_int),
        *_all(c_bool, "cached measured verified exhaustive noisy"),
    ]


class Request(Structure):
    _fields_ = [
        ("size", c_size_t),
        *_all(c_int, "mode effort"),
        *_all(c_uint32, "deadline_ms max_candidates excluded_notes libraries"),
        *_all(c_bool, "allow_down_convert want_plan has_workspace_limit"),
        ("workspace_limit_bytes", c_uint64),
        *_all(c_char_p, "device engine"),
        ("knob_count", c_size_t),
        ("knobs", POINTER(Knob)),
        ("any_size", c_bool),
        ("cancel", POINTER(c_int)),
    ]


class GpuOptions(Structure):
    _fields_ = [("size", c_size_t), *_all(c_char_p, "libs python"), ("device", c_int64)]


class GpuInfo(Structure):
    _fields_ = [
        *_all(c_char_p, "uuid cudnn_path cublaslt_path"),
        ("environment", POINTER(Environment)),
    ]


Callback = ctypes.CFUNCTYPE(None, c_void_p, c_size_t, c_int, POINTER(Answer))

# Each function's result, and then its arguments.
_CLIENT_FUNCTIONS: dict[str, list[Any]] = {
    "error": [c_char_p],
    "client_open": [c_int, POINTER(ClientOptions), POINTER(c_void_p)],
    "client_close": [None, c_void_p],
    "ask_batch": [
        c_int,
        c_void_p,
        POINTER(c_char_p),
        c_size_t,
        POINTER(Request),
        Callback,
        c_void_p,
    ],
    "answer_free": [None, POINTER(Answer)],
}
_GPU_FUNCTIONS: dict[str, list[Any]] = {
    "gpu_error": [c_char_p],
    "gpu_open": [c_int, POINTER(GpuOptions), POINTER(c_void_p)],
    "gpu_get_info": [POINTER(GpuInfo), c_void_p],
    "op_create": [c_int, c_void_p, POINTER(Answer), c_size_t, POINTER(c_void_p)],
    "op_destroy": [None, c_void_p],
    "op_run": [c_int, c_void_p, c_void_p, c_void_p, c_void_p],
}


def _load(soname: str, functions: dict[str, list[Any]]) -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(installed("lib", soname))
    except OSError as error:
        raise Failed(f"cannot load {soname} ({error}); install pretune's wheel") from None
    for name, (result, *arguments) in functions.items():
        function = getattr(loaded, f"pretune_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


@cache
def library() -> ctypes.CDLL:
    return _load("libpretune.so.1", _CLIENT_FUNCTIONS)


@cache
def gpu_library() -> ctypes.CDLL:
    return _load("libpretune-gpu.so.1", _GPU_FUNCTIONS)


def last_error(status: int) -> Error:
    return error_for(status, library().pretune_error().decode(errors="replace"))


def last_gpu_error(status: int) -> Error:
    return error_for(status, gpu_library().pretune_gpu_error().decode(errors="replace"))


def c_string(name: str, value: str | os.PathLike[str]) -> bytes:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be a string, not {type(value).__name__}")
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise Invalid(f"{name} has a NUL character")
    return encoded
