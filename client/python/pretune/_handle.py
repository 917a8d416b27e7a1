"""An open pretune_client, and calls on it that Ctrl-C ends."""

import ctypes
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from pretune import _abi
from pretune._command import StrPath
from pretune._errors import Error

T = TypeVar("T")


def _interruptibly(call: Callable[[], None], cancel: ctypes.c_int) -> None:
    """Python handles signals only on its main thread, and only while that is not inside C."""
    if threading.current_thread() is not threading.main_thread():
        return call()
    helper = threading.Thread(target=call, name="pretune", daemon=True)
    try:
        try:
            helper.start()
        except RuntimeError:  # as the interpreter ends
            return call()
        helper.join()
    finally:
        cancel.value = 1


class Handle:
    """It closes with its last reference, so never under a call."""

    def __init__(self, timeout_ms: int = 0, **paths: StrPath | None) -> None:
        """The paths are named as in pretune_client_options."""
        library = _abi.library()
        given = {
            name: _abi.c_string(name, path) for name, path in paths.items() if path is not None
        }
        size = ctypes.sizeof(_abi.ClientOptions)
        options = _abi.ClientOptions(size=size, timeout_ms=timeout_ms, **given)
        self._client = ctypes.c_void_p()
        if status := library.pretune_client_open(options, self._client):
            raise _abi.last_error(status)
        weakref.finalize(self, library.pretune_client_close, self._client).atexit = False

    def ask(
        self, problems: Sequence[str], request: _abi.Request, read: Callable[[_abi.Answer], T]
    ) -> list[T | Error]:
        """`read` borrows each answer. Raises only what ends the whole call."""
        library = _abi.library()
        texts = [_abi.c_string("a problem", problem) for problem in problems]
        array = (ctypes.c_char_p * len(texts))(*texts)
        results: dict[int, T | Error] = {}
        raised: list[Exception] = []
        cancel = ctypes.c_int()
        request.cancel = ctypes.pointer(cancel)

        def on_result(_: None, index: int, status: int, answer: Any) -> None:
            try:
                results[index] = _abi.last_error(status) if status else read(answer.contents)
            except Exception as error:  # ctypes would only print it
                raised.append(error)
            finally:
                library.pretune_answer_free(answer)

        def call() -> None:
            callback = _abi.Callback(on_result)
            status = library.pretune_ask_batch(
                self._client, array, len(array), request, callback, None
            )
            if status:
                raised.append(_abi.last_error(status))

        _interruptibly(call, cancel)
        if raised:
            raise raised[0]
        return [results[index] for index in range(len(texts))]

    def ask_one(self, problem: str, request: _abi.Request, read: Callable[[_abi.Answer], T]) -> T:
        (result,) = self.ask([problem], request, read)
        if isinstance(result, Error):
            raise result
        return result
