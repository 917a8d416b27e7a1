"""How fast PyTorch starts, stock and under pretune: fresh processes in turn, medians and ratios."""

import argparse
import json
import statistics
from collections import defaultdict

from processes import HERE, SHARE, STEP, Figures, Pretune, new_daemon, run_in_turn, run_interleaved

ROWS = [
    "resnet50:on,off", "efficientnet_b0:on,off", "convnext_tiny:on,off", "r3d_18:on",
    "vit_b_16:off", "lists", "unseen", "query", "memory",
]  # fmt: skip


def median_of(runs: list[Figures], name: str) -> float:
    return statistics.median(figures[name] for figures in runs)


def spread_of(runs: list[Figures], name: str) -> str:
    values = [figures[name] for figures in runs]
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def run_model(model: str, modes: list[str]) -> dict[str, Figures]:
    """One process of each kind. The first mode's cold run tunes for the others too."""
    with new_daemon() as pretune:
        processes = {"cold": pretune.start([*STEP, model, modes[0]], "--wait", "1800")}
        for mode in modes:
            command = [*STEP, model, mode]
            processes[f"empty {mode}"] = pretune.start_stock(command, jit_cache=mode)
            processes[f"filled {mode}"] = pretune.start_stock(command, jit_cache=mode)
            processes[f"warm {mode}"] = pretune.start(command)
        figures = {}
        for kind, result in zip(processes, run_in_turn(*processes.values()), strict=True):
            figures[kind] = result
            if kind == "cold":
                pretune.call("warm", "--missed").check_returncode()
        return figures


def bench_model(model: str, modes: list[str], repeats: int) -> None:
    runs: dict[str, list[Figures]] = defaultdict(list)
    for _ in range(repeats):
        for kind, figures in run_model(model, modes).items():
            runs[kind].append(figures)
    first_s = {kind: median_of(each, "first_s") for kind, each in runs.items()}
    stock = {mode: runs[f"empty {mode}"] + runs[f"filled {mode}"] for mode in modes}
    best_ms = min(median_of(each, "steady_ms") for each in stock.values())
    print(
        f"{model}, cold, benchmark {modes[0]}: {spread_of(runs['cold'], 'first_s')} s,"
        f" {first_s['cold'] / first_s[f'empty {modes[0]}']:.2f} of stock's with an empty JIT cache"
    )
    for mode in modes:
        empty, filled, warm = (f"{kind} {mode}" for kind in ("empty", "filled", "warm"))
        names = ("hits", "misses", "plans_loaded", "plans_compiled")
        counts = {name: max(figures[name] for figures in runs[warm]) for name in names}
        print(
            f"{model}, benchmark {mode}\n"
            f"  stock:   {spread_of(runs[empty], 'first_s')} s with an empty JIT cache,"
            f" {spread_of(runs[filled], 'first_s')} s with a filled one\n"
            f"  warm:    {spread_of(runs[warm], 'first_s')} s,"
            f" {first_s[empty] / first_s[warm]:.1f}x and {first_s[filled] / first_s[warm]:.1f}x;"
            f" {counts}\n"
            f"  steady:  {spread_of(runs[warm], 'steady_ms')} ms, and stock's"
            f" {spread_of(stock[mode], 'steady_ms')} ms;"
            f" {median_of(runs[warm], 'steady_ms') / best_ms:.3f} of stock's better mode"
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


def bench_unseen(repeats: int) -> None:
    command = [*STEP, "unseen"]
    stock, tuned = [], []
    for _ in range(repeats):
        with new_daemon() as pretune:
            before, after = run_interleaved(
                pretune.start_stock(command), pretune.start(command, "--no-wait")
            )
        stock.append(before)
        tuned.append(after)
    print("1,000 unseen shapes with --no-wait")
    for name in ("median_ms", "p99_ms"):
        print(
            f"  {name}: stock {spread_of(stock, name)}, pretune {spread_of(tuned, name)},"
            f" {median_of(tuned, name) / median_of(stock, name):.3f} of stock's"
        )


def bench_query() -> None:
    print("a repeated cuBLASLt query")
    with new_daemon() as pretune:
        for case, option in (("miss", "--no-wait"), ("hit", "--wait-matmul")):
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
            after = pretune.start(command, "--no-wait").run()["peak_kib"]
        print(f"  {shapes} shapes: {(after - before) / 1024:+.1f} MiB, {after / before:.3f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("rows", nargs="*", default=ROWS, metavar="ROW", help=f"of {' '.join(ROWS)}")
    arguments = parser.parse_args()
    for row in arguments.rows:
        model, _, modes = row.partition(":")
        if row == "unseen":
            bench_unseen(arguments.repeats)
        elif row == "lists":
            bench_lists()
        elif row == "query":
            bench_query()
        elif row == "memory":
            bench_memory()
        elif modes in ("on", "off", "on,off"):
            bench_model(model, modes.split(","), arguments.repeats)
        else:
            parser.error(f"{row} is not MODEL:on, :off, :on,off, lists, unseen, query or memory")
        print(end="", flush=True)


if __name__ == "__main__":
    main()
