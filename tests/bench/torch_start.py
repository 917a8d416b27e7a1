"""How fast PyTorch starts, stock and under pretune: fresh processes in turn, medians and ratios."""

import argparse
import json
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from processes import (
    HERE,
    SHARE,
    STEP,
    Figures,
    Pretune,
    ask,
    new_daemon,
    run_in_turn,
    run_interleaved,
)

ROWS = [
    "resnet50:on,off", "efficientnet_b0:on,off", "convnext_tiny:on,off", "r3d_18:on",
    "vit_b_16:on,off", "mobilenetv4_conv_medium:off",
    "backlog", "arrival", "lists", "unseen", "unseen_whole", "query", "memory",
]  # fmt: skip
# In the order in which they run. The first two are stock, with an empty and a filled JIT cache.
KINDS = ["empty", "filled", "cold", "second", "warm"]
BACKLOG_MODELS = ["resnet50", "efficientnet_b0", "faster_rcnn"]


def median_of(runs: list[Figures], name: str) -> float:
    return statistics.median(figures[name] for figures in runs)


def spread_of(runs: list[Figures], name: str) -> str:
    values = [figures[name] for figures in runs]
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def run_model(model: str, mode: str, kinds: list[str]) -> dict[str, Figures]:
    """One process of each kind. The second run follows the cold one at once, with nothing tuned."""
    command = [*STEP, model, mode]
    figures = {}
    with new_daemon() as pretune:
        processes = [
            pretune.start_stock(command) if kind in ("empty", "filled") else pretune.start(command)
            for kind in kinds
        ]
        results = run_in_turn(*processes)
        for kind in kinds:
            if kind == "warm":
                pretune.call("warm", "--missed")
            figures[kind] = next(results)
    return figures


def describe_run(runs: list[Figures], stock: list[Figures]) -> str:
    text = ", ".join(
        f"{label} {spread_of(runs, name)} s ({median_of(runs, name) / median_of(stock, name):.2f})"
        for label, name in (("first", "first_s"), ("all steps", "steps_s"), ("whole", "whole_s"))
    )
    if "steady_ms" in runs[0]:
        text += f", steady {spread_of(runs, 'steady_ms')} ms"
    if "hits" in runs[0]:
        names = ("hits", "misses", "tuned", "plans_loaded", "plans_compiled")
        gained_s = median_of(stock, "steps_s") - median_of(runs, "steps_s")
        text += (
            f"\n          gained {gained_s:.2f} s, estimated"
            f" {median_of(runs, 'estimated_gain_s'):.2f} s; "
            + ", ".join(f"{max(figures[name] for figures in runs)} {name}" for name in names)
        )
    return text


def bench_model(model: str, mode: str, kinds: list[str], repeats: int) -> dict[str, float]:
    """Returns the first step of each kind of run, in seconds."""
    runs: dict[str, list[Figures]] = defaultdict(list)
    for _ in range(repeats):
        for kind, figures in run_model(model, mode, kinds).items():
            runs[kind].append(figures)
    print(f"{model}, benchmark {mode}; in brackets, the share of stock's with an empty JIT cache")
    for kind in kinds:
        print(f"  {kind + ':':8}{describe_run(runs[kind], runs['empty'])}", flush=True)
    return {kind: median_of(runs[kind], "first_s") for kind in kinds}


def await_backlog(pretune: Pretune) -> float:
    """The seconds until the backlog has no quick search."""
    started = time.perf_counter()
    while ask(pretune, "stats")["backlog"]["quick"]:
        time.sleep(0.2)
    return time.perf_counter() - started


def bench_backlog(models: list[str]) -> None:
    print("one ordinary run, an idle GPU until its misses are tuned, and then --strict")
    for model in models:
        with new_daemon() as pretune:
            misses = pretune.start([*STEP, model, "off"]).run()["misses"]
            idle_s = await_backlog(pretune)
            strict = pretune.start([*STEP, model, "off"], "--strict").run()
        print(
            f"  {model}: {misses} misses were tuned in {idle_s:.1f} s; then {strict['hits']} hits,"
            f" {strict['provisional']} of them not tuned, {strict['misses']} misses,"
            f" first step {strict['first_s']:.2f} s"
        )


def arrive(pretune: Pretune, is_stock: bool, is_tuning: bool) -> Figures:
    """A stock program imports PyTorch before the tuning starts, and comes with no warning."""
    command = [*STEP, "memory"]
    process = pretune.start_stock(command) if is_stock else None
    if process:
        process.await_pause()
    if is_tuning:
        problems = str(SHARE / "problems/conv-sample.txt")
        ask(pretune, "warm", "--background", "--effort=exhaustive", problems)
        while ask(pretune, "stats")["jobs_running"] < 2:
            time.sleep(0.1)
        time.sleep(3)
    if not process:
        started = time.perf_counter()
        said = subprocess.run(
            [*pretune.cli, "run", "--", str(HERE / "bench-memory")], capture_output=True, check=True
        )
        return {"first_s": time.perf_counter() - started, "free_mib": int(said.stdout)}
    return process.run()


def bench_arrival(repeats: int) -> None:
    print("a program that starts while the backlog is being tuned, beside one on an idle GPU")
    for name, is_stock in (("PyTorch, stock", True), ("a C program, pretune run", False)):
        runs: dict[bool, list[Figures]] = {False: [], True: []}
        for is_tuning in (False, True) * repeats:
            with new_daemon() as pretune:
                runs[is_tuning].append(arrive(pretune, is_stock, is_tuning))
        idle, tuning = runs[False], runs[True]
        print(
            f"  {name}: its first allocation after {spread_of(tuning, 'first_s')} s, against"
            f" {spread_of(idle, 'first_s')} s; {min(run['free_mib'] for run in tuning):.0f} MiB"
            f" were free, against {min(run['free_mib'] for run in idle):.0f}"
        )


def bench_lists() -> None:
    print("warmed from a list of named types, then frozen")
    for model, name in (("resnet50", "resnet50.txt"), ("efficientnet_b0", "efficientnet-b0.txt")):
        with new_daemon() as pretune:
            process = pretune.start([*STEP, model, "off"], "--frozen")
            pretune.call("warm", str(SHARE / "problems" / name)).check_returncode()
            warmed = convolution_counts(pretune)
            compiled = process.run()["plans_compiled"]
            hits, misses = (b - a for a, b in zip(warmed, convolution_counts(pretune), strict=True))
        print(f"  {name}: {hits} convolution hits, {misses} misses, {compiled} compiled")


def convolution_counts(pretune: Pretune) -> list[int]:
    types = json.loads(pretune.call("stats").stdout)["types"]
    rows = [row for name, row in types.items() if name.startswith("conv_")]
    return [sum(row[count] for row in rows) for count in ("hits", "misses")]


def bench_unseen(row: str, repeats: int) -> None:
    command = [*STEP, row]
    stock, tuned = [], []
    for _ in range(repeats):
        with new_daemon() as pretune:
            before, after = run_interleaved(pretune.start_stock(command), pretune.start(command))
        stock.append(before)
        tuned.append(after)
    print(f"{row}: 1,000 new shapes")
    for name in ("median_ms", "p99_ms", "steps_s"):
        print(
            f"  {name}: stock {spread_of(stock, name)}, pretune {spread_of(tuned, name)},"
            f" {median_of(tuned, name) / median_of(stock, name):.3f} of stock's"
        )


def bench_query() -> None:
    print("a repeated cuBLASLt query")
    with new_daemon() as pretune:
        for case, option in (("miss", "--frozen"), ("hit", "--wait-matmul")):
            figures = pretune.start([str(HERE / "bench-query")], option).run()
            before, after = figures["stock_ns"], figures["pretune_ns"]
            print(f"  {case}: stock {before} ns, pretune {after} ns, {after - before:+} ns")


def bench_memory() -> None:
    """Needs no GPU: a C program asks cuDNN about ever new shapes, from a device profile."""
    profile = str(SHARE / "devices/h100.json")
    problem = "conv_forward x=%dx64x56x56 k=64 filter=3 pad=1 dtype=f16 layout=nhwc"
    print("peak memory under ever new shapes")
    for shapes in (1000, 70000, 140000):
        command = [str(HERE / "framework"), profile, "one", f"shapes={shapes}", problem]
        with new_daemon("--device-profile", profile) as pretune:
            before = pretune.start_stock(command).run()["peak_kib"]
            after = pretune.start(command).run()["peak_kib"]
        print(f"  {shapes} shapes: {(after - before) / 1024:+.1f} MiB, {after / before:.3f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--skip", default="", metavar="KIND,...", help=f"of {' '.join(KINDS[1:])}")
    parser.add_argument("rows", nargs="*", default=ROWS, metavar="ROW", help=f"of {' '.join(ROWS)}")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the models' first steps")
    arguments = parser.parse_args()
    first_s = {}
    kinds = [kind for kind in KINDS if kind == "empty" or kind not in arguments.skip.split(",")]
    others: dict[str, Callable[[], None]] = {
        "arrival": partial(bench_arrival, arguments.repeats),
        "unseen": partial(bench_unseen, "unseen", arguments.repeats),
        "unseen_whole": partial(bench_unseen, "unseen_whole", arguments.repeats),
        "lists": bench_lists,
        "query": bench_query,
        "memory": bench_memory,
    }
    for row in arguments.rows:
        model, _, modes = row.partition(":")
        if row in others:
            others[row]()
        elif model == "backlog":
            bench_backlog(modes.split(",") if modes else BACKLOG_MODELS)
        elif modes in ("on", "off", "on,off"):
            for mode in modes.split(","):
                first_s[f"{model}:{mode}"] = bench_model(model, mode, kinds, arguments.repeats)
                if arguments.json:
                    arguments.json.write_text(json.dumps(first_s, indent=1))
        else:
            parser.error(f"{row} is not MODEL:on, :off, :on,off, backlog, {', '.join(others)}")
        print(end="", flush=True)


if __name__ == "__main__":
    main()
