"""What the `pretune` command does for the package."""

import json
import os
import subprocess
from typing import Any

from pretune._errors import Failed, Invalid, NoDaemon, error_for
from pretune._files import installed

StrPath = str | os.PathLike[str]
_EXIT_USAGE = 2


def run(*arguments: StrPath, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    command = [installed("bin", "pretune"), *arguments]
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", env=env
        )
    except OSError as error:
        raise Failed(f"cannot run pretune ({error}); install its wheel") from None


def flags(**values: StrPath | None) -> list[str]:
    return [
        f"--{name.replace('_', '-')}={os.fspath(value)}"
        for name, value in values.items()
        if value is not None
    ]


def json_of(done: subprocess.CompletedProcess[str]) -> Any:
    try:
        printed = json.loads(done.stdout)
    except ValueError:
        raise Failed(done.stderr.strip() or f"pretune ended with {done.returncode}") from None
    if done.returncode:
        raise error_for(printed["status"], printed["error"])
    return printed


def read_problems(*files: StrPath, format: str | None = None) -> list[str]:
    """The distinct problems of lists or logs, in any format that `pretune problems` reads.

    Raises Invalid, which names each bad line.
    """
    paths = ["./-" if os.fspath(file) == "-" else file for file in files]
    done = run("problems", *flags(format=format), "--", *paths)
    if done.returncode:
        raise (Invalid if done.returncode == _EXIT_USAGE else Failed)(done.stderr.strip())
    return done.stdout.splitlines()


def start_daemon(
    socket: StrPath | None = None,
    *,
    db: StrPath | None = None,
    device_profile: StrPath | None = None,
) -> str | None:
    """Starts a daemon unless one answers, as `pretune run` does; it ends after ten idle minutes.

    Returns what to give Client as its socket.
    """
    done = run("--json", "env", *flags(socket=socket, db=db, device_profile=device_profile))
    variables: dict[str, str] = json_of(done)
    found = variables.get("PRETUNE_SOCKET")
    if "without a daemon: " in done.stderr:
        raise NoDaemon(done.stderr.partition("without a daemon: ")[2].strip())
    return found
