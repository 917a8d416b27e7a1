"""The long-lived PyTorch processes that steps.py and shapes.py compare, each of which is a side."""

import json
import math
import os
import select
import signal
import subprocess
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

ANSWER_LIMIT_S = 240
# pretune's error against a more precise run may be this many times stock's.
MAX_ERROR_RATIO = 2
STARTED = time.perf_counter()


class Failure(Exception):
    """It ends one row, and the others go on."""


def say(text: str) -> None:
    print(f"[{time.perf_counter() - STARTED:6.1f} s] {text}\n", end="", flush=True)


class Side:
    """A process of step_process.py, which starts importing at once."""

    def __init__(self, stem: Path, command: list[str], jit_cache: str) -> None:
        self.stem = stem
        self.is_imported = False
        environment = {"CUDA_CACHE_PATH": jit_cache, "CUDA_CACHE_MAXSIZE": str(4 << 30)}
        with open(self.file("log"), "w") as log:
            self.child = subprocess.Popen(
                command,
                env={**environment, "PYTHONHASHSEED": "0", **os.environ},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )

    def file(self, suffix: str) -> Path:
        return self.stem.with_suffix(f".{suffix}")

    def receive(self) -> Any:
        assert self.child.stdout
        is_ready = select.select([self.child.stdout], [], [], ANSWER_LIMIT_S)[0]
        if is_ready and (line := self.child.stdout.readline()):
            return json.loads(line)
        with suppress(subprocess.TimeoutExpired):
            self.child.wait(2)
        self.kill()
        fate = f"ended with {self.child.returncode}" if is_ready else "did not answer"
        raise Failure(f"{self.stem.name} {fate}:\n{self.file('log').read_text()[-3000:]}")

    def await_imports(self) -> None:
        """The next call reports a failure to import."""
        if not self.is_imported:
            self.is_imported = True
            with suppress(Failure):
                self.receive()

    def send(self, *request: object) -> None:
        assert self.child.stdin
        self.await_imports()
        with suppress(BrokenPipeError):
            os.write(self.child.stdin.fileno(), f"{json.dumps(request)}\n".encode())

    def call(self, *request: object) -> Any:
        self.send(*request)
        return self.receive()

    def end(self) -> None:
        assert self.child.stdin
        self.child.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self.child.wait(30)

    def kill(self) -> None:
        if self.child.poll() is None:
            os.killpg(self.child.pid, signal.SIGKILL)
            self.child.wait()


def call_all(sides: Iterable[Side], *request: object) -> None:
    waiting = list(sides)
    for side in waiting:
        side.send(*request)
    for side in waiting:
        side.receive()


def ratio_of_errors(ours: float, stock: float) -> float:
    if math.isinf(ours) or math.isinf(stock):
        return math.inf
    return ours / stock if stock else math.inf if ours else 1
