"""What a step costs at an input size that no run has met, under `pretune run` and without it.

It exits with 1 if a row fails or has too large an error. A missed target is only marked.
"""

import argparse
import json
import random
import signal
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from processes import BRIEF_IDLE, HERE, Pretune, new_daemon
from sides import MAX_ERROR_RATIO, Side, call_all, ratio_of_errors, say


class Job(NamedTuple):
    name: str
    sizes: range
    # What a step under pretune is compared with: "known" is stock's step at a size that it has
    # seen, "new" stock's step at a new size, and "convolutions" their number.
    warm_target: tuple[float, str]
    cold_target: tuple[float, str]
    has_attention: bool = False


# These are so far apart that no two prompts' continuations have a key length in common.
LENGTHS = range(40, 511, 31)
WIDTHS = range(512, 1024, 32)
JOBS = [
    Job("bert", LENGTHS, (1.3, "known"), (1.5, "known"), has_attention=True),
    Job("llama", LENGTHS, (1.5, "known"), (2, "known"), has_attention=True),
    Job("generate", LENGTHS, (1.3, "known"), (1.5, "known"), has_attention=True),
    Job("convnext", WIDTHS, (5, "known"), (8, "known")),
    Job("resnet50", WIDTHS, (5, "known"), (1, "new")),
    Job("vocoder", range(200, 790, 37), (0.5, "new"), (1, "new")),
    Job("faster_rcnn", range(832, 1333, 32), (0.5, "new"), (1, "new")),
    Job("rebuilding", range(300, 341, 40), (0.5, "convolutions"), (0.5, "convolutions")),
]
REBUILT_CONVOLUTIONS = 14
REBUILDING_TURNS = 8
EARLIER_SIZES = 4
# How many of a side's first sizes are left out. Any first step also sets the libraries up.
SKIPPED_SIZES = {"stock": 1, "workaround": 1, "warm": 1, "cold": 3}
WORKAROUND = "TORCH_CUDNN_SDPA_DEPRIORITIZED=1"
FIXED_ROUNDS = 3

Row = dict[str, Any]


def split_sizes(job: Job) -> tuple[list[int], list[int]]:
    """Returns the earlier run's sizes, and the timed ones, of which the largest is first."""
    if job.name == "rebuilding":
        return [200, 240], list(job.sizes) * REBUILDING_TURNS
    others = list(job.sizes[:-1])
    random.Random(0).shuffle(others)
    return others[:EARLIER_SIZES], [job.sizes[-1], *others[EARLIER_SIZES:]]


class Launcher:
    """Starts sides, each with an empty JIT cache, and kills those that are left at the end."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        self.cold = cleanup.enter_context(new_daemon(*BRIEF_IDLE))
        self.warm = cleanup.enter_context(new_daemon(*BRIEF_IDLE))

    def start(self, job: Job, label: str, *prefix: str) -> Side:
        stem = self.cold.folder / f"{job.name}-{label}"
        command = [*prefix, sys.executable, str(HERE / "shape_process.py"), job.name]
        side = Side(stem, command, str(stem))
        self.cleanup.callback(side.kill)
        return side

    def preloaded(self, job: Job, label: str, pretune: Pretune) -> Side:
        return self.start(job, label, *pretune.cli, "run", "--")

    def compared(self, job: Job) -> dict[str, Side]:
        sides = {
            "stock": self.start(job, "stock"),
            "cold": self.preloaded(job, "cold", self.cold),
            "warm": self.preloaded(job, "warm", self.warm),
        }
        if job.has_attention:
            sides["workaround"] = self.start(job, "workaround", "env", WORKAROUND)
        return sides


def run_earlier(job: Job, side: Side) -> None:
    side.call("build")
    for size in split_sizes(job)[0]:
        side.call("new_and_known_ms", size)
    side.end()


def time_sizes(job: Job, sides: dict[str, Side]) -> dict[str, Row]:
    """One side runs at a time, and each size starts with another."""
    labels = list(sides)
    times_ms: dict[str, list[list[float]]] = {label: [] for label in labels}
    for index, size in enumerate(split_sizes(job)[1]):
        first = index % len(labels)
        for label in labels[first:] + labels[:first]:
            times_ms[label].append(sides[label].call("new_and_known_ms", size))
    return {label: {"sizes_ms": each} for label, each in times_ms.items()}


def summarize(figures: dict[str, Row]) -> None:
    """A ratio is the median over the sizes of a step's time over stock's at the same size."""
    for label, side in figures.items():
        pairs = list(zip(side["sizes_ms"], figures["stock"]["sizes_ms"], strict=True))
        pairs = pairs[SKIPPED_SIZES[label] :]
        side["new_ms"] = statistics.median(ours[0] for ours, _ in pairs)
        side["mean_new_ms"] = statistics.mean(ours[0] for ours, _ in pairs)
        side["known_ms"] = statistics.median(ours[1] for ours, _ in pairs)
        side["new"] = statistics.median(ours[0] / stock[0] for ours, stock in pairs)
        side["known"] = statistics.median(ours[0] / stock[1] for ours, stock in pairs)
        side["convolutions"] = side["new_ms"] / REBUILT_CONVOLUTIONS


def time_fixed_size(job: Job, sides: dict[str, Side]) -> Row:
    """The GPU time of a step at the first size, which is all that a job with one size has."""
    call_all(sides.values(), "resize", job.sizes[-1])
    call_all(sides.values(), "load_profiler")
    rounds = [[side.call("gpu_ms", 2) for side in sides.values()] for _ in range(FIXED_ROUNDS)]
    return dict(zip(sides, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def check_results(job: Job, sides: dict[str, Side]) -> Row:
    """Checks the last size. The ratio is that of the worst tensor, cold or warm."""
    compared = [sides[label] for label in ("stock", "cold", "warm")]
    paths = [str(side.file("results")) for side in compared]
    sizes = split_sizes(job)[1]
    # Without its dropout, attention is another kind of layer, whose first size stays with cuDNN.
    for size in (sizes[0], sizes[-1]):
        call_all(compared, "resize", size)
        for side, path in zip(compared, paths, strict=True):
            side.send("save_results", path)
        for side in compared:
            side.receive()
    stock, *ours = sides["stock"].call("errors", *paths)
    ratios = {
        name: max(ratio_of_errors(each[name], stock[name]) for each in ours) for name in stock
    }
    worst = max(ratios, key=lambda name: ratios[name])
    return {"error_ratio": ratios[worst], "worst_tensor": worst, "stock_error": stock[worst]}


def print_row(job: Job, row: Row) -> None:
    targets = {"warm": job.warm_target, "cold": job.cold_target}
    for label, side in row.get("sides", {}).items():
        line = (
            f"  {label:10} a new size {side['new_ms']:7.1f} ms (mean {side['mean_new_ms']:7.1f}),"
            f" again {side['known_ms']:6.1f}; {side['known']:6.2f} of stock's known,"
            f" {side['new']:5.2f} of its new"
        )
        if label in targets:
            most, unit = targets[label]
            verdict = "within" if side[unit] <= most else "PAST"
            line += f"; {side[unit]:.2f} is {verdict} the target of {most} ({unit})"
        print(line)
    if fixed := row.get("fixed_gpu_ms"):
        print("  GPU time at one size:", ", ".join(f"{k} {v:.2f} ms" for k, v in fixed.items()))
    if "error_ratio" in row:
        print(f"  error: {row['error_ratio']:.2f} of stock's, in {row['worst_tensor']}")


def bench_job(job: Job, sides: dict[str, Side]) -> Row:
    row: Row = {}
    try:
        call_all(sides.values(), "build")
        row["sides"] = time_sizes(job, sides)
        summarize(row["sides"])
        if job.name in ("bert", "llama", "convnext"):
            row["fixed_gpu_ms"] = time_fixed_size(job, sides)
        row |= check_results(job, sides)
    except Exception as failure:
        row["failure"] = f"{type(failure).__name__}: {failure}"
    with ThreadPoolExecutor() as pool:
        list(pool.map(Side.end, sides.values()))
    row["runs"] = {
        label: sides[label].file("log").read_text().splitlines()[-1:] for label in ("cold", "warm")
    }
    say(row.get("failure", f"{job.name} is done"))
    print_row(job, row)
    return row


def parse_arguments() -> argparse.Namespace:
    names = [job.name for job in JOBS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(names)}")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every step's time")
    arguments = parser.parse_args()
    for row in arguments.rows:
        if row not in names:
            parser.error(f"{row} is none of {', '.join(names)}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    jobs = [job for job in JOBS if job.name in arguments.rows or not arguments.rows]
    rows: dict[str, Row] = {}
    with ExitStack() as cleanup:
        launcher = Launcher(cleanup)
        earlier = [launcher.preloaded(job, "earlier", launcher.warm) for job in jobs]
        sides = [launcher.compared(job) for job in jobs]
        with ThreadPoolExecutor(len(jobs)) as pool:
            runs = [pool.submit(run_earlier, *each) for each in zip(jobs, earlier, strict=True)]
        for side in (side for group in sides for side in group.values()):
            side.await_imports()
        say("the earlier runs are done")
        for job, run, group in zip(jobs, runs, sides, strict=True):
            failure = run.exception()
            rows[job.name] = {"failure": str(failure)} if failure else bench_job(job, group)
            if failure:
                say(str(failure))
            if arguments.json:
                arguments.json.write_text(json.dumps(rows, indent=1))
    sys.exit(any("failure" in row or row["error_ratio"] > MAX_ERROR_RATIO for row in rows.values()))


if __name__ == "__main__":
    main()
