"""How fast models step under `pretune run` once the backlog is done, against stock's better mode.

It exits with 1 if a row fails or has too large an error. A missed target is only marked.
"""

import argparse
import json
import math
import operator
import signal
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from processes import BRIEF_IDLE, HERE, Pretune, ask, new_daemon
from sides import MAX_ERROR_RATIO, Failure, Side, call_all, ratio_of_errors, say


class Model(NamedTuple):
    name: str
    target: float
    room_gib: int  # the GPU memory that is set aside for one process
    has_convolutions: bool = False
    is_decoding: bool = False  # its two rows count as one in the mean


# Those that compile longest come first, so that they start first.
MODELS = [
    Model("efficientnet", 1.07, 8, has_convolutions=True),
    Model("convnext", 1.08, 7, has_convolutions=True),
    Model("regnety", 1.06, 7, has_convolutions=True),
    Model("resnet50_nhwc", 1.035, 8, has_convolutions=True),
    Model("resnet50_nchw", 1.08, 8, has_convolutions=True),
    Model("unet3d", 1.09, 11, has_convolutions=True),
    Model("gpt2", 1.22, 18),
    Model("bert", 1.10, 10),
    Model("llama", 1.00, 22),
    Model("decoding_1", 1.04, 12, is_decoding=True),
    Model("decoding_32", 1.04, 12, is_decoding=True),
]
MEAN_TARGET = 1.12
OVERHEAD_TARGET_NS = 500
GPU_ROOM_GIB = 70
ROUNDS = 7
STEPS_A_ROUND = 3
# A step that waits for the host varies much more, so its wall clock gets more rounds.
HOST_BOUND_SPREAD = 1.02
HOST_BOUND_ROUNDS = 42
# Two processes of one program can differ by 5% in the host's speed, for as long as they run. So
# decoding, which is all host time, has this many processes on each side.
DECODING_PROCESSES = 3
# The run that fills the backlog decodes this many tokens for each step that another model takes.
TOKENS_A_STEP = 16
KERNELS_KEPT = 40
STALL_LIMIT_S = 45
PROGRESS_INTERVAL_S = 10

Row = dict[str, Any]


def with_copies(model: Model, label: str) -> list[str]:
    count = DECODING_PROCESSES if model.is_decoding else 1
    return [label, *(f"{label}-copy{number}" for number in range(1, count))]


class Launcher:
    """Starts sides that share the daemon's JIT cache, and kills those that are left at the end."""

    def __init__(self, pretune: Pretune, cleanup: ExitStack) -> None:
        self.pretune = pretune
        self.cleanup = cleanup

    def stock(self, model: Model, label: str, mode: str, *prefix: str) -> Side:
        folder = self.pretune.folder
        command = [*prefix, sys.executable, str(HERE / "step_process.py"), model.name, mode]
        side = Side(folder / f"{model.name}-{label}", command, str(folder / "worker"))
        self.cleanup.callback(side.kill)
        return side

    def preloaded(self, model: Model, label: str, *options: str) -> Side:
        trace = str(self.pretune.folder / f"{model.name}-{label}.trace")
        run = [*self.pretune.cli, "run", "--trace", trace, *options, "--"]
        return self.stock(model, label, "off", *run)

    def stock_modes(self, model: Model) -> dict[str, Side]:
        modes = ["off", "on"] if model.has_convolutions else ["off"]
        labels = [label for mode in modes for label in with_copies(model, mode)]
        return {label: self.stock(model, label, label.split("-")[0]) for label in labels}


class FirstRuns:
    """Runs that are not timed, as many at once as the GPU's memory holds.

    Each model runs under pretune, which fills the backlog. One with convolutions also runs with
    cudnn.benchmark on, which fills the JIT cache for the search that has the GPU to itself.
    """

    def __init__(self, launcher: Launcher, models: list[Model], steps: int) -> None:
        self.free_gib = GPU_ROOM_GIB
        self.change = threading.Condition()
        self.steps = steps
        self.first = [(model, launcher.preloaded(model, "first")) for model in models]
        self.compiling = [
            (model, launcher.stock(model, "compiling", "on"))
            for model in models
            if model.has_convolutions
        ]

    def await_imports(self) -> None:
        for _, side in self.compiling + self.first:
            side.await_imports()

    def steps_of(self, model: Model) -> int:
        return self.steps * (TOKENS_A_STEP if model.is_decoding else 1)

    def run_one(self, model: Model, side: Side, *requests: tuple[object, ...]) -> str | None:
        with self.change:
            self.change.wait_for(lambda: self.free_gib >= model.room_gib)
            self.free_gib -= model.room_gib
        try:
            for request in requests:
                side.call(*request)
            side.end()
            say(f"{side.stem.name} has run")
            return None
        except Failure as failure:
            say(str(failure))
            return str(failure)
        finally:
            with self.change:
                self.free_gib += model.room_gib
                self.change.notify_all()

    def run(self) -> dict[str, Row]:
        """Returns the rows of the models that have failed."""
        with ThreadPoolExecutor(2 * len(MODELS)) as pool:
            for model, side in self.compiling:
                # A search takes as much workspace as it finds.
                limit = ("limit_memory", model.room_gib)
                pool.submit(self.run_one, model, side, limit, ("build",), ("run", 1))
            failures = {
                model.name: pool.submit(
                    self.run_one, model, side, ("build",), ("run", self.steps_of(model))
                )
                for model, side in self.first
            }
        return {name: {"failure": f.result()} for name, f in failures.items() if f.result()}


def await_backlog(pretune: Pretune, limit_s: float) -> Row:
    started = busy_at = said_at = time.perf_counter()
    while True:
        stats = ask(pretune, "stats")
        backlog, now = stats["backlog"], time.perf_counter()
        state = ", ".join(f"{count} {kind}" for kind, count in backlog.items())
        if stats["jobs_running"]:
            busy_at = now
        is_done = not (backlog["quick"] or backlog["exhaustive"] or stats["workers_running"])
        if is_done or now - busy_at > STALL_LIMIT_S or now - started > limit_s:
            say(f"the backlog is {'done' if is_done else 'NOT done'}: {state}")
            return {"tuning_s": now - started, "is_done": is_done, **backlog}
        if now - said_at > PROGRESS_INTERVAL_S:
            say(f"backlog: {state}; {stats['jobs_running']} running, {stats['jobs_held']} held")
            said_at = now
        time.sleep(0.25)


def warm_up(sides: dict[str, Side]) -> None:
    call_all(sides.values(), "build")
    call_all((side for label, side in sides.items() if label != "on"), "run", STEPS_A_ROUND)
    if "on" in sides:
        sides["on"].call("run", STEPS_A_ROUND)


def interleave(
    sides: dict[str, Side], method: str, rounds: int, steps: int
) -> dict[str, list[float]]:
    """One side runs at a time, and each round starts with another."""
    labels = list(sides)
    times_ms: dict[str, list[float]] = {label: [] for label in labels}
    for index in range(rounds):
        first = index % len(labels)
        for label in labels[first:] + labels[:first]:
            times_ms[label].append(sides[label].call(method, steps))
    return times_ms


def time_wall_clock(sides: dict[str, Side], copies: dict[str, Side]) -> dict[str, list[float]]:
    """A side's time in a round is the mean of its own and its copies', which then end."""
    every = sides | copies
    times_ms = interleave(every, "wall_ms", ROUNDS, 1)
    if max(times_ms["off"]) > HOST_BOUND_SPREAD * min(times_ms["off"]):
        times_ms = interleave(every, "wall_ms", HOST_BOUND_ROUNDS, 1)
    with ThreadPoolExecutor() as pool:
        list(pool.map(Side.end, copies.values()))
    groups = {label: [times_ms[n] for n in every if n.startswith(label)] for label in sides}
    return {
        label: list(map(statistics.mean, zip(*group, strict=True)))
        for label, group in groups.items()
    }


def time_sides(sides: dict[str, Side], copies: dict[str, Side]) -> dict[str, Row]:
    wall_ms = time_wall_clock(sides, copies)
    call_all(sides.values(), "load_profiler")
    gpu_ms = interleave(sides, "gpu_ms", ROUNDS, STEPS_A_ROUND)
    return {
        label: {
            "gpu_ms": statistics.median(gpu_ms[label]),
            "wall_ms": statistics.median(wall_ms[label]),
            "gpu_rounds_ms": gpu_ms[label],
            "wall_rounds_ms": wall_ms[label],
            "kernels": side.call("costliest_kernels", KERNELS_KEPT),
        }
        for label, side in sides.items()
    }


def check_results(sides: dict[str, Side], mode: str) -> Row:
    """The error ratio is that of the worst tensor. All sides but stock's "off" end."""
    compared = [sides["pretune"], sides[mode]]
    paths = [str(side.file("results")) for side in compared]
    for side, path in zip(compared, paths, strict=True):
        side.send("save_results", path)
    for side in compared:
        side.receive()
    for label in sides.keys() - {"off"}:
        sides[label].end()
    ours, stock = sides["off"].call("errors", *paths)
    ratios = {name: ratio_of_errors(ours[name], stock[name]) for name in stock}
    worst = max(ratios, key=lambda name: ratios[name])
    errors = {name: {"pretune": ours[name], "stock": stock[name]} for name in ("output", worst)}
    return {"error_ratio": ratios[worst], "worst_tensor": worst, "errors": errors}


def replacements_of(side: Side) -> dict[str, Row]:
    """Returns each replaced problem's algo, and why any replacement did not run."""
    events = [json.loads(line) for line in side.file("trace").read_text().splitlines()]
    failed = (event for event in events if event.get("reason") == "not_replaced")
    return {
        "replaced": {e["problem"]: e["algo"] for e in events if e["event"] == "replaced"},
        "not_replaced": {event["problem"]: event["detail"] for event in failed},
    }


def measure(model: Model, every: dict[str, Side], row: Row) -> None:
    """Fills the row as it goes, so that a failure leaves what was measured before it."""
    copies = {label: side for label, side in every.items() if "copy" in label}
    sides = {label: side for label, side in every.items() if label not in copies}
    warm_up(every)
    say(f"{model.name} is warm")
    row["sides"] = figures = time_sides(sides, copies)
    modes = [label for label in sides if label != "pretune"]
    row["stock_mode"] = min(modes, key=lambda mode: figures[mode]["gpu_ms"])
    for clock in ("gpu", "wall"):
        stock = min((figures[mode] for mode in modes), key=lambda side: side[f"{clock}_ms"])
        rounds = (side[f"{clock}_rounds_ms"] for side in (stock, figures["pretune"]))
        row[f"stock_{clock}_ms"] = stock[f"{clock}_ms"]
        row[f"{clock}_ratio"] = statistics.median(map(operator.truediv, *rounds))
    row |= replacements_of(sides["pretune"])
    say(f"{model.name} is timed: {row['gpu_ratio']:.3f}x, {len(row['replaced'])} replaced")
    row |= check_results(sides, row["stock_mode"])
    row["run"] = sides["pretune"].file("log").read_text().splitlines()[-1:]
    say(f"{model.name} is checked: {row['error_ratio']:.2f} of stock's error")


def bench_model(model: Model, sides: dict[str, Side]) -> Row:
    row: Row = {"target": model.target}
    try:
        measure(model, sides, row)
    except Exception as failure:
        row["failure"] = f"{type(failure).__name__}: {failure}"
        say(row["failure"])
    for side in sides.values():
        side.end()
        side.kill()
    return row


def bench_overhead(pretune: Pretune) -> Row:
    """Its products are misses, and --frozen keeps them so."""
    done = pretune.call("run", "--frozen", "--", str(HERE / "bench-overhead"))
    if done.returncode != 0:
        return {"failure": f"bench-overhead ended with {done.returncode}:\n{done.stderr.decode()}"}
    return {"calls": [json.loads(line) for line in done.stdout.splitlines()]}


def describe_model(name: str, row: Row) -> str:
    if "gpu_ratio" not in row:
        return f"{name:14} FAILED"
    ours = row["sides"]["pretune"]
    error_ratio = row.get("error_ratio", math.nan)
    notes = {
        "below target": row["gpu_ratio"] < row["target"],
        f"INACCURATE in {row.get('worst_tensor')}": error_ratio > MAX_ERROR_RATIO,
        f"{len(row['not_replaced'])} not replaced": bool(row["not_replaced"]),
        "FAILED": "failure" in row,
    }
    return (
        f"{name:14} {row['stock_gpu_ms']:7.2f} {row['stock_mode']:4} {ours['gpu_ms']:7.2f}"
        f" {row['gpu_ratio']:6.3f} {row['target']:6.3f} {error_ratio:6.2f} {len(row['replaced']):8}"
        f" | {row['stock_wall_ms']:7.2f} {ours['wall_ms']:7.2f} {row['wall_ratio']:6.3f}  "
        + ", ".join(note for note, applies in notes.items() if applies)
    ).rstrip()


def geometric_mean(rows: dict[str, Row]) -> float | None:
    timed = [model for model in MODELS if "gpu_ratio" in rows.get(model.name, {})]
    weights = [0.5 if model.is_decoding else 1 for model in timed]
    logs = [math.log(rows[model.name]["gpu_ratio"]) for model in timed]
    total = sum(weight * log for weight, log in zip(weights, logs, strict=True))
    return math.exp(total / sum(weights)) if timed else None


def print_models(rows: dict[str, Row]) -> None:
    print(f"\n{'':14} {'GPU time of a step, ms':50} | wall clock, ms")
    print(f"{'':14}   stock mode pretune  ratio target  error replaced |   stock pretune  ratio")
    for name, row in rows.items():
        print(describe_model(name, row))
    if mean := geometric_mean(rows):
        print(f"{'geometric mean':35} {mean:6.3f} {MEAN_TARGET:6.3f}")


def print_overhead(row: Row) -> None:
    print(f"\nhost time of a call that is left unchanged; at most {OVERHEAD_TARGET_NS} ns more")
    if "failure" in row:
        print(row["failure"])
    for call in row.get("calls", []):
        print(
            f"  {call['function']}: stock {call['stock_ns']} ns, pretune {call['pretune_ns']} ns,"
            f" {call['added_ns']:+} ns{'' if call['is_hooked'] else '; it is NOT hooked'}"
        )


def save(report: Row, path: Path | None) -> None:
    if path:
        report["geometric_mean"] = geometric_mean(report["models"])
        path.write_text(json.dumps(report, indent=1))


def bench_models(
    launcher: Launcher, models: list[Model], arguments: argparse.Namespace, report: Row
) -> None:
    rows = report["models"]
    first_runs = FirstRuns(launcher, models, arguments.steps)
    first_runs.await_imports()
    say("the first runs have imported")
    sides = {model: launcher.stock_modes(model) for model in models}
    rows |= first_runs.run()
    report["backlog"] = await_backlog(launcher.pretune, arguments.tuning_limit)
    # These start only now, since a run keeps the daemon off the GPU. They are frozen, so that their
    # many steps ask for no more tuning in a database that is kept.
    remaining = [model for model in models if model.name not in rows]
    for model in remaining:
        for label in with_copies(model, "pretune"):
            sides[model][label] = launcher.preloaded(model, label, "--frozen")
    for side in (side for group in sides.values() for side in group.values()):
        side.await_imports()
    for model in remaining:
        rows[model.name] = bench_model(model, sides[model])
        save(report, arguments.json)
    print_models(rows)


def parse_arguments() -> argparse.Namespace:
    names = [*(model.name for model in MODELS), "overhead"]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", default=names, metavar="ROW", help=f"the start of {', '.join(names)}")
    add("--steps", type=int, default=20, metavar="N", help="in the run that fills the backlog (20)")
    add("--database", type=Path, metavar="FILE", help="keep the daemon's database, and reuse it")
    add("--json", type=Path, metavar="FILE", help="write the figures, kernels and replacements")
    add("--tuning-limit", type=float, default=math.inf, metavar="SECONDS", help="then measure")
    arguments = parser.parse_args()
    for row in arguments.rows:
        if not any(name.startswith(row) for name in names):
            parser.error(f"{row} is not the start of any of {', '.join(names)}")
    arguments.rows = [name for name in names if name.startswith(tuple(arguments.rows))]
    return arguments


def main() -> None:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    models = [model for model in MODELS if model.name in arguments.rows]
    database = ("--db", str(arguments.database.resolve())) if arguments.database else ()
    report: Row = {"steps": arguments.steps, "models": {}, "overhead": {}}
    with new_daemon(*BRIEF_IDLE, *database) as pretune, ExitStack() as cleanup:
        if models:
            bench_models(Launcher(pretune, cleanup), models, arguments, report)
        if "overhead" in arguments.rows:
            report["overhead"] = bench_overhead(pretune)
            print_overhead(report["overhead"])
        save(report, arguments.json)
    say("done")
    rows = [*report["models"].values(), report["overhead"]]
    sys.exit(any("failure" in row or row.get("error_ratio", 0) > MAX_ERROR_RATIO for row in rows))


if __name__ == "__main__":
    main()
