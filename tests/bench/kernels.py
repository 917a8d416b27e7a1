"""How good the search's winners are, and how long it takes. Each daemon starts with an empty
database and JIT cache, and each winner is timed afresh in another process."""

import argparse
import json
import statistics
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from dynamic import bench_dynamic
from kernel_report import Times, report_agreement, report_gains, report_slower, report_sparse
from processes import BRIEF_IDLE, HERE, SHARE, STEP, Pretune, Process, ask, new_daemon, run_in_turn

LISTS = ["conv-sample", "matmul-sample", "transpose-sample", "deepbench-training"]
ROWS = [*LISTS, "depthwise", "odd", "sparse", "dynamic", "warming", "noise", "timing"]
TIMES = [sys.executable, str(HERE / "kernel_times.py")]
SPARSE_TIMES = [sys.executable, str(HERE / "sparse_times.py")]
ODD_TRANSPOSES = ["x=8191x8193 dtype=f32", "x=8191x8193 dtype=f16", "x=16383x16383 dtype=u8"]
MODELS = ["resnet50", "resnet50@16", "resnet50@2"]

Json = dict[str, Any]


def await_idle(pretune: Pretune) -> None:
    while (stats := ask(pretune, "stats"))["jobs_pending"] or stats["workers_running"]:
        time.sleep(0.05)


def list_path(name: str) -> str:
    return name if Path(name).is_file() else str(SHARE / "problems" / f"{name}.txt")


def problems_of(warmed: Json) -> list[str]:
    return [result["problem"] for result in warmed["results"]]


def warm(pretune: Pretune, name: str, effort: str) -> Json:
    warmed: Json = ask(pretune, "warm", list_path(name), "--effort", effort)
    explained = [ask(pretune, "explain", problem) for problem in problems_of(warmed)]
    if not all(entry["verified"] for entry in explained):
        sys.exit("not every answer was verified")
    phases: Counter[str] = Counter()
    for entry in explained:
        phases.update(entry["phases"])
    count = len(explained)
    print(
        f"  {effort}: {warmed['seconds']:.2f} s, {warmed['seconds'] / count:.3f} s a problem;"
        f" {sum(entry['candidates_run'] for entry in explained) / count:.0f} candidates each,"
        f" {sum(entry['exhaustive'] for entry in explained)} exhaustive, {warmed['noisy']} noisy,"
        f" {ask(pretune, 'stats')['bans']} bans\n"
        f"    in each worker: {', '.join(f'{n} {ms / count:.1f}' for n, ms in phases.items())}",
        flush=True,
    )
    return warmed | {"results": explained}


def start_timing(daemons: dict[str, Pretune], *options: str, program: list[str] = TIMES) -> Process:
    """It has imported before the daemons tune. It shares the first one's JIT cache."""
    first = next(iter(daemons.values()))
    sockets = [f"{name}={pretune.folder / 'socket'}" for name, pretune in daemons.items()]
    command = [*program, str(first.folder / "problems"), *options, *sockets]
    process = first.start_stock(command, jit_cache="worker")
    process.await_pause()
    return process


def finish_timing(process: Process, problems: list[str]) -> Times:
    Path(process.command[len(TIMES)]).write_text(json.dumps(problems))
    figures: Any = process.run()
    return {problem: figures[problem] for problem in problems}


def bench_list(name: str, efforts: list[str], repeats: int) -> Json:
    print(name)
    labels = {effort + " again" * n: effort for effort in efforts for n in range(repeats)}
    options = (*BRIEF_IDLE, "--timing", "warm")
    details: Json = {}
    with ExitStack() as stack:
        daemons = {label: stack.enter_context(new_daemon(*options)) for label in labels}
        timing = start_timing(daemons)
        for label, effort in labels.items():
            details[label] = warm(daemons[label], name, effort)
            await_idle(daemons[label])
        times = finish_timing(timing, problems_of(details[efforts[0]]))
    for effort in efforts:
        report_gains(times, effort)
        if repeats > 1:
            report_agreement(times, effort, f"{effort} again")
    return details | {"times": times}


def best_times_us(pretune: Pretune, problem: str, group: str) -> dict[str, float]:
    """The best time of each "family" or "algo" in a problem's search, which timed them alike."""
    candidates = ask(pretune, "explain", problem)["candidates"]
    ranked = [each for each in candidates if each["outcome"] == "ranked"]
    return {each[group]: each["time_us"] for each in reversed(ranked)}


def bench_depthwise() -> Json:
    print("the depthwise convolutions of convnext-t and efficientnet-b0")
    gains: dict[str, list[float]] = defaultdict(list)
    with new_daemon(*BRIEF_IDLE) as pretune:
        warmed = ask(pretune, "warm", list_path("convnext-t"), list_path("efficientnet-b0"))
        for result in warmed["results"]:
            best_us = best_times_us(pretune, result["problem"], "family")
            if "pretune_depthwise" in best_us:
                gains[result["type"]].append(best_us["cudnn"] / best_us["pretune_depthwise"])
    for name, values in gains.items():
        print(
            f"  {name}, {len(values)}: {statistics.geometric_mean(values):.2f} times cuDNN's best,"
            f" from {min(values):.2f} to {max(values):.2f}"
        )
    return dict(gains)


def bench_odd() -> Json:
    print("transposes whose rows have an odd length, in us")
    details = {}
    with new_daemon(*BRIEF_IDLE) as pretune:
        for words in ODD_TRANSPOSES:
            problem = f"transpose {words} perm=1,0"
            ask(pretune, "tune", problem, "--effort", "exhaustive")
            details[problem] = best_times_us(pretune, problem, "algo")
            times = ", ".join(f"{algo} {us:.1f}" for algo, us in details[problem].items())
            print(f"  {words}: {times}")
    return details


def bench_sparse() -> Json:
    """A canonical problem holds only its bucket, so the rows are taken from the list."""
    print("sparse-sample")
    lines = Path(list_path("sparse-sample")).read_text().splitlines()
    with new_daemon(*BRIEF_IDLE) as pretune:
        timing = start_timing({"quick": pretune}, program=SPARSE_TIMES)
        warmed = warm(pretune, "sparse-sample", "quick")
        await_idle(pretune)
        times = finish_timing(timing, [line for line in lines if line.startswith("gather")])
    report_sparse(times)
    return warmed | {"times": times}


def bench_warming() -> Json:
    print("warming resnet50.txt")
    with new_daemon(*BRIEF_IDLE) as pretune:
        stock = pretune.start_stock([*STEP, "resnet50", "on"])
        stock.await_pause()
        warmed = warm(pretune, "resnet50", "quick")
        await_idle(pretune)
        first_s = stock.run()["first_s"]
    print(f"  {warmed['seconds'] / first_s:.2f} of stock PyTorch's first step, {first_s:.2f} s")
    return warmed


def bench_noise() -> Json:
    print("conv-sample.txt, quick, beside another process")
    duties = {"busy 100%": "1", "busy 20%": "0.2"}
    details: Json = {}
    with ExitStack() as stack:
        daemons = {n: stack.enter_context(new_daemon(*BRIEF_IDLE)) for n in ("idle", *duties)}
        loads = {n: daemons[n].start_stock([*TIMES, "--load", d]) for n, d in duties.items()}
        timing = start_timing(daemons, "--no-baselines")
        for load in loads.values():
            load.await_pause()
        problems = problems_of(warm(daemons["idle"], "conv-sample", "quick"))
        for name, load in loads.items():
            load.take_turn()
            details[name] = warm(daemons[name], "conv-sample", "quick")
            load.run()
            await_idle(daemons[name])
            still = sum(entry["noisy"] for entry in ask(daemons[name], "list"))
            print(f"    {name}; noisy once the GPU was vacant again: {still}")
        times = finish_timing(timing, problems)
    for name in duties:
        clean = {
            e["problem"]: times[e["problem"]] for e in details[name]["results"] if not e["noisy"]
        }
        print(f"  {name}: of the entries that were stored as clean,")
        report_slower(clean, name, "idle", "an idle GPU's winner")
    return details | {"times": times}


def bench_timing() -> Json:
    print("a steady training step in ms, by the daemon's --timing")
    modes = ("warm", "rotating")
    with ExitStack() as stack:
        daemons = {m: stack.enter_context(new_daemon(*BRIEF_IDLE, "--timing", m)) for m in modes}
        steps = {
            f"{model}, {mode}": daemons[mode].start([*STEP, model, "off"], "--wait", "1800")
            for model in MODELS
            for mode in modes
        }
        details = dict(zip(steps, run_in_turn(*steps.values()), strict=True))
    for name, figures in details.items():
        print(f"  {name:24} {figures['steady_ms']:.3f}")
    return details


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--efforts", default="exhaustive,quick", help="for the lists")
    parser.add_argument("--once", action="store_true", help="do not tune each list twice")
    parser.add_argument("--details", type=Path, metavar="FILE", help="write every figure as JSON")
    rows_help = f"a list's file, or of {' '.join(ROWS)}"
    parser.add_argument("rows", nargs="*", default=ROWS, metavar="ROW", help=rows_help)
    arguments = parser.parse_args()
    others: dict[str, Callable[[], Json]] = {
        "depthwise": bench_depthwise,
        "odd": bench_odd,
        "sparse": bench_sparse,
        "dynamic": bench_dynamic,
        "warming": bench_warming,
        "noise": bench_noise,
        "timing": bench_timing,
    }
    details = {}
    for row in arguments.rows:
        if row in others:
            details[row] = others[row]()
        elif Path(list_path(row)).is_file():
            repeats = 1 if arguments.once or row == "deepbench-training" else 2
            details[row] = bench_list(row, arguments.efforts.split(","), repeats)
        else:
            parser.error(f"{row} is neither a file nor a row")
        print(end="", flush=True)
        if arguments.details:
            arguments.details.write_text(json.dumps(details))


if __name__ == "__main__":
    main()
