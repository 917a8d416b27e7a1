"""A GPU of this process, with the cuDNN and cuBLASLt that it has loaded."""

import ctypes
import os
import weakref
from functools import cache

from pretune import _abi
from pretune._command import StrPath
from pretune._handle import Handle

_Buffers = ctypes.c_void_p * 2


class Copy:
    """One of the built-in transposes. Such an op holds nothing that queued work would need."""

    def __init__(self, gpu: ctypes.c_void_p, answer: _abi.Answer) -> None:
        library = _abi.gpu_library()
        self._op = ctypes.c_void_p()
        self._run = library.pretune_op_run
        if status := library.pretune_op_create(gpu, answer, 0, self._op):
            raise _abi.last_gpu_error(status)
        weakref.finalize(self, library.pretune_op_destroy, self._op).atexit = False

    def run(self, source: int, target: int, stream: int) -> None:
        if status := self._run(self._op, _Buffers(source, target), None, stream):
            raise _abi.last_gpu_error(status)


class Gpu:
    def __init__(self, ordinal: int) -> None:
        library = _abi.gpu_library()
        options = _abi.GpuOptions(size=ctypes.sizeof(_abi.GpuOptions), device=ordinal)
        self._gpu = ctypes.c_void_p()
        if status := library.pretune_gpu_open(options, self._gpu):
            raise _abi.last_gpu_error(status)
        self._info = library.pretune_gpu_get_info(self._gpu).contents
        self.uuid: str = self._info.uuid.decode()

    def connect(self, socket: StrPath | None = None) -> Handle:
        """A client whose answers are for this process's libraries."""
        return Handle(
            socket_path=socket,
            cudnn_path=os.fsdecode(self._info.cudnn_path),
            cublaslt_path=os.fsdecode(self._info.cublaslt_path),
        )

    def build_copy(self, answer: _abi.Answer) -> Copy:
        return Copy(self._gpu, answer)


@cache
def gpu_at(ordinal: int) -> Gpu:
    """It stays open until the process ends."""
    return Gpu(ordinal)
