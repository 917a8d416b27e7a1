"""What calls return, read from libpretune's structs and the command's JSON."""

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from pretune import _abi
from pretune._errors import Error
from pretune._request import EFFORTS, Effort, Library, Note

_KNOWN_NOTES = sum(note.value for note in Note)


@dataclass(frozen=True)
class Candidate:
    """`time_us` and `spread` are None if it was not measured. `state` is cuBLASLt's algo."""

    algo: str
    family: str
    algo_id: int
    knobs: Mapping[str, int]
    library: Library
    notes: Note
    workspace_bytes: int
    time_us: float | None
    spread: float | None
    pinned: bool
    state: bytes | None = field(repr=False)
    kernel_cache: bytes | None = field(repr=False)


@dataclass(frozen=True)
class Environment:
    """What an answer is valid for."""

    gpu: str
    compute_capability: int
    sm_count: int
    profile: bool
    cudnn_version: str
    cudnn_id: str
    cublaslt_version: str
    cublaslt_id: str


@dataclass(frozen=True)
class Answer:
    """`candidates` are best first. A problem with an empty tensor has no `environment`."""

    type: str
    problem: str
    candidates: tuple[Candidate, ...]
    environment: Environment | None
    effort: Effort
    cached: bool
    measured: bool
    verified: bool
    exhaustive: bool
    noisy: bool
    plan: bytes | None = field(repr=False)

    @property
    def best(self) -> Candidate:
        return self.candidates[0]


@dataclass(frozen=True)
class Warmed:
    """Each distinct problem, as it was given, is in one of `answers`, `queued` and `failures`."""

    answers: Mapping[str, Answer]
    queued: tuple[str, ...]
    failures: Mapping[str, Error]

    @property
    def cached(self) -> int:
        return sum(answer.cached for answer in self.answers.values())

    @property
    def tuned(self) -> int:
        return len(self.answers) - self.cached

    def __repr__(self) -> str:
        return (
            f"<Warmed: {self.tuned} tuned, {self.cached} cached, {len(self.queued)} queued, "
            f"{len(self.failures)} failed>"
        )


@dataclass(frozen=True)
class Counts:
    entries: int
    hits: int
    misses: int
    hit_rate: float
    plan_hits: int


@dataclass(frozen=True)
class Tier:
    connected: bool
    fetched: int
    published: int
    unpublished: int
    jobs_waiting: int
    refused: int
    timeouts: int


@dataclass(frozen=True)
class Stats(Counts):
    """`json` is the whole object of `pretune stats --json`."""

    bans: int
    jobs_started: int
    jobs_pending: int
    jobs_held: int
    workers_started: int
    workers_running: int
    tier: Tier | None
    types: Mapping[str, Counts] = field(repr=False)
    json: Mapping[str, Any] = field(repr=False)


def _of_struct(kind: Any, struct: ctypes.Structure, **given: Any) -> dict[str, Any]:
    """The fields of the dataclass: those that are given, and the struct's of the same name."""
    for name in kind.__dataclass_fields__.keys() - given.keys():
        value = getattr(struct, name)
        given[name] = value.decode(errors="replace") if isinstance(value, bytes) else value
    return given


def _bytes_at(address: int | None, size: int) -> bytes | None:
    return ctypes.string_at(address, size) if address else None


def _read_candidate(c: _abi.Candidate) -> Candidate:
    values = _of_struct(
        Candidate,
        c,
        knobs={knob.name.decode(): knob.value for knob in c.knobs[: c.knob_count]},
        library=Library(c.library),
        notes=Note(c.notes & _KNOWN_NOTES),
        time_us=c.time_us or None,
        spread=c.spread if c.time_us else None,
        state=_bytes_at(c.state, c.state_bytes),
        kernel_cache=_bytes_at(c.kernel_cache, c.kernel_cache_bytes),
    )
    return Candidate(**values)


def read_answer(answer: _abi.Answer) -> Answer:
    environment = Environment(**_of_struct(Environment, answer.environment.contents))
    candidates = answer.candidates[: answer.candidate_count]
    values = _of_struct(
        Answer,
        answer,
        candidates=tuple(_read_candidate(candidate.contents) for candidate in candidates),
        environment=environment if environment.gpu else None,
        effort=EFFORTS[max(answer.effort, 1) - 1],
        plan=_bytes_at(answer.plan, answer.plan_bytes),
    )
    return Answer(**values)


def _of_json(kind: Any, json: Mapping[str, Any]) -> dict[str, Any]:
    return {item.name: json[item.name] for item in fields(kind)}


def read_stats(json: Mapping[str, Any]) -> Stats:
    typed = {
        "types": {name: Counts(**_of_json(Counts, row)) for name, row in json["types"].items()},
        "tier": json["tier"] and Tier(**_of_json(Tier, json["tier"])),
        "json": json,
    }
    return Stats(**_of_json(Stats, {**json, **typed}))
