"""Has the preload write down exactly what some calls ask of cuDNN and cuBLASLt.

A preload cannot join a running process, so another makes the calls. It runs with --strict and no
daemon, which turns a convolution down before anything is compiled for it.
"""

import os
import pickle
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import torch

from pretune import _command
from pretune._errors import Failed
from pretune.torch._calls import Call

EXIT_MISS = 3
PROGRAM = "import sys; from pretune.torch._replay import replay; replay(sys.argv[1])"


def replay(path: str) -> None:
    for call in pickle.loads(Path(path).read_bytes()):
        operator, args, kwargs = call.prepare()
        try:
            operator(*args, **kwargs)
        except torch.cuda.OutOfMemoryError:
            raise
        except RuntimeError:
            continue


def _environment() -> dict[str, str]:
    """Without the lock, trace and policy of a run that this process may be part of."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PRETUNE_")}
    return {
        **kept,
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        # These are recorded and left to run, since one call may have several.
        "PRETUNE_DISABLE": "matmul,graph,attention_forward,attention_backward",
    }


def problems_of(calls: Iterable[Call]) -> list[str]:
    with tempfile.TemporaryDirectory(prefix="pretune-") as folder:
        saved, record = Path(folder, "calls"), Path(folder, "record")
        saved.write_bytes(pickle.dumps(list(calls)))
        flags = _command.flags(socket="/dev/null", record=record)
        program = (sys.executable, "-c", PROGRAM, saved)
        done = _command.run("run", "--strict", "--no-daemon", *flags, *program, env=_environment())
        said = [line for line in done.stderr.splitlines() if "--strict: no answer" not in line]
        if done.returncode not in (0, EXIT_MISS) or "pretune: stepping aside" in done.stderr:
            raise Failed("\n".join(["cannot list the module's problems:", *said]))
        return record.read_text().splitlines()
