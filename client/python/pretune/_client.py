"""The client, and functions that use a default one."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

from pretune import _abi, _command
from pretune._command import StrPath
from pretune._errors import Error, Invalid, Pending
from pretune._files import own_wheels
from pretune._handle import Handle
from pretune._request import Options, milliseconds, request_for
from pretune._results import Answer, Stats, Warmed, read_answer, read_stats

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


def warm_with(handle: Handle, problems: Iterable[str], request: _abi.Request) -> Warmed:
    distinct = list(dict.fromkeys(problems))
    results = list(zip(distinct, handle.ask(distinct, request, read_answer), strict=True))
    errors = {problem: result for problem, result in results if isinstance(result, Error)}
    return Warmed(
        answers={problem: result for problem, result in results if isinstance(result, Answer)},
        queued=tuple(problem for problem, error in errors.items() if isinstance(error, Pending)),
        failures={name: error for name, error in errors.items() if not isinstance(error, Pending)},
    )


def _mode(background: bool) -> int:
    return _abi.BACKGROUND if background else _abi.WAIT


class Client:
    """Threads may share a client, and a forked child may go on using it.

    It connects when first used, and again after the daemon restarts. Answers are for the libraries
    in the folder `libs` or of the interpreter `python`; by default for this interpreter's NVIDIA
    wheels, or else the daemon's own. `timeout_s` limits whatever needs no tuning.
    """

    def __init__(
        self,
        socket: StrPath | None = None,
        *,
        libs: StrPath | None = None,
        python: StrPath | None = None,
        timeout_s: float = 15,
    ) -> None:
        if libs is None and python is None:
            libs = own_wheels()
        self._socket = (os.environ.get("PRETUNE_SOCKET") or None) if socket is None else socket
        self._handle: Handle | None = Handle(
            milliseconds("timeout_s", timeout_s), socket_path=self._socket, libs=libs, python=python
        )

    def tune(self, problem: str, *, background: bool = False, **options: Unpack[Options]) -> Answer:
        """Answers from the cache, or tunes and waits. In the `background` a miss raises Pending."""
        return self._open().ask_one(problem, request_for(_mode(background), options), read_answer)

    def get(self, problem: str, **options: Unpack[Options]) -> Answer:
        """Answers from the cache, or raises Miss."""
        return self._open().ask_one(problem, request_for(_abi.LOOKUP, options), read_answer)

    def warm(
        self,
        problems: Iterable[str] | StrPath,
        *,
        background: bool = False,
        **options: Unpack[Options],
    ) -> Warmed:
        """Tunes the problems, or those in the file of that path. One that fails stops no other."""
        request = request_for(_mode(background), options)
        if isinstance(problems, str | os.PathLike):
            problems = _command.read_problems(problems)
        return warm_with(self._open(), problems, request)

    def stats(
        self, *, since: str | None = None, gpu: str | None = None, build: str | None = None
    ) -> Stats:
        """Takes the filters of `pretune stats`, as in since="2h", gpu="H100", build="9.19"."""
        self._open()
        flags = _command.flags(socket=self._socket, since=since, gpu=gpu, build=build)
        return read_stats(_command.json_of(_command.run("--json", "stats", *flags)))

    def close(self) -> None:
        """Calls that are under way finish first."""
        self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self) -> Handle:
        if (handle := self._handle) is None:
            raise Invalid("the client is closed")
        return handle


@lru_cache(maxsize=1)
def _client_for(socket: str | None) -> Client:
    return Client(socket)


def _default() -> Client:
    return _client_for(os.environ.get("PRETUNE_SOCKET") or None)


def tune(problem: str, *, background: bool = False, **options: Unpack[Options]) -> Answer:
    """Client.tune, with the default daemon and libraries."""
    return _default().tune(problem, background=background, **options)


def get(problem: str, **options: Unpack[Options]) -> Answer:
    """Client.get, with the default daemon and libraries."""
    return _default().get(problem, **options)


def warm(
    problems: Iterable[str] | StrPath, *, background: bool = False, **options: Unpack[Options]
) -> Warmed:
    """Client.warm, with the default daemon and libraries."""
    return _default().warm(problems, background=background, **options)


def stats(*, since: str | None = None, gpu: str | None = None, build: str | None = None) -> Stats:
    """Client.stats, with the default daemon."""
    return _default().stats(since=since, gpu=gpu, build=build)
