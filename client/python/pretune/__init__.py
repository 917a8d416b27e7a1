"""pretune from Python: a client of the daemon.

`pretune.torch` warms a PyTorch module and has a tuned permute. `pretune.onnx` lists the problems
of an ONNX model.
"""

from pretune._client import Client, get, stats, tune, warm
from pretune._command import read_problems, start_daemon
from pretune._errors import (
    BadVersion,
    Denied,
    Error,
    Failed,
    Invalid,
    Miss,
    NoDaemon,
    Pending,
    Shortage,
    Timeout,
    Unsupported,
)
from pretune._request import Effort, Library, Note, Options
from pretune._results import Answer, Candidate, Counts, Environment, Stats, Tier, Warmed

__all__ = [
    "Answer",
    "BadVersion",
    "Candidate",
    "Client",
    "Counts",
    "Denied",
    "Effort",
    "Environment",
    "Error",
    "Failed",
    "Invalid",
    "Library",
    "Miss",
    "NoDaemon",
    "Note",
    "Options",
    "Pending",
    "Shortage",
    "Stats",
    "Tier",
    "Timeout",
    "Unsupported",
    "Warmed",
    "get",
    "read_problems",
    "start_daemon",
    "stats",
    "tune",
    "warm",
]
