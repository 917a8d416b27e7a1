"""How fast PyTorch starts, stock and under pretune: fresh processes in turn, medians and ratios."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
BIN = HERE.parent / "bin"
SHARE = HERE.parent / "share/pretune"
STEP = [sys.executable, str(HERE / "torch_step.py")]
ROWS = [
    "resnet50:on", "resnet50:off", "efficientnet_b0:off", "efficientnet_b0:on", "convnext_tiny:off",
    "convnext_tiny:on", "r3d_18:on", "vit_b_16:off", "lists", "unseen", "query", "memory",
]  # fmt: skip

Figures = dict[str, float]


def run(command: list[str], jit_cache: Path) -> Figures:
    """The command's figures, with the summary's if it is `pretune run`."""
    environment = {**os.environ, "CUDA_CACHE_PATH": str(jit_cache)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    figures: Figures = json.loads(done.stdout.splitlines()[-1])
    if command[0] == str(BIN / "pretune"):
        figures |= json.loads(done.stderr.splitlines()[-1])
    return figures


class Pretune:
    """A daemon with an empty cache."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cli = [str(BIN / "pretune"), "--socket", str(folder / "socket"), "--json"]

    def run(self, command: list[str], *options: str) -> Figures:
        """Each run has an empty JIT cache."""
        jit_cache = Path(tempfile.mkdtemp(dir=self.folder))
        return run([*self.cli, "run", *options, "--", *command], jit_cache)

    def call(self, *arguments: str) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run([*self.cli, *arguments], capture_output=True, check=False)


@contextmanager
def new_daemon(*options: str) -> Iterator[Pretune]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pretune = Pretune(folder)
        daemon = subprocess.Popen(
            [BIN / "pretuned", "--socket", folder / "socket", "--db", folder / "db", *options],
            env={**os.environ, "CUDA_CACHE_PATH": str(folder / "worker")},
            stderr=subprocess.DEVNULL,
        )
        try:
            while pretune.call("stats").returncode != 0:
                if daemon.poll() is not None:
                    sys.exit("pretuned did not start")
                time.sleep(0.01)
            yield pretune
        finally:
            daemon.terminate()
            daemon.wait()


def median_of(runs: list[Figures], name: str) -> float:
    return statistics.median(figures[name] for figures in runs)


def bench_model(model: str, mode: str, repeats: int) -> tuple[float, float]:
    """Returns the GPU time of a steady step: stock's, and pretune's."""
    command = [*STEP, model, mode]
    runs: dict[str, list[Figures]] = defaultdict(list)
    for _ in range(repeats):
        with new_daemon() as pretune:
            runs["empty"].append(run(command, pretune.folder / "stock"))
            runs["filled"].append(run(command, pretune.folder / "stock"))
            runs["cold"].append(pretune.run(command, "--wait", "1800"))
            pretune.call("warm", "--missed").check_returncode()
            runs["warm"].append(pretune.run(command))
    empty, filled, cold, warm = (median_of(each, "first_s") for each in runs.values())
    stock_runs_ms = [figures["steady_ms"] for figures in runs["empty"] + runs["filled"]]
    stock_ms, steady_ms = statistics.median(stock_runs_ms), median_of(runs["warm"], "steady_ms")
    names = ("hits", "misses", "plans_loaded", "plans_compiled")
    counts = {name: max(figures[name] for figures in runs["warm"]) for name in names}
    print(
        f"{model}, benchmark {mode}\n"
        f"  stock:   {empty:.2f} s with an empty JIT cache, {filled:.2f} s with a filled one\n"
        f"  cold:    {cold:.2f} s, {empty / cold:.2f}x\n"
        f"  warm:    {warm:.2f} s, {empty / warm:.1f}x and {filled / warm:.1f}x; {counts}\n"
        f"  steady:  {steady_ms:.2f} ms, {stock_ms / steady_ms:.3f}x of stock's {stock_ms:.2f} ms"
        f" ({min(stock_runs_ms):.2f} to {max(stock_runs_ms):.2f})",
        flush=True,
    )
    return stock_ms, steady_ms


def bench_lists() -> None:
    print("warmed from a list of named types, then frozen")
    for model, name in (("resnet50", "resnet50.txt"), ("efficientnet_b0", "efficientnet-b0.txt")):
        with new_daemon() as pretune:
            pretune.call("warm", str(SHARE / "problems" / name)).check_returncode()
            warmed = convolution_counts(pretune)
            compiled = pretune.run([*STEP, model, "off"], "--frozen")["plans_compiled"]
            hits, misses = (b - a for a, b in zip(warmed, convolution_counts(pretune), strict=True))
        print(
            f"  {name}: {hits} convolution hits, {misses} misses, {compiled} compiled", flush=True
        )


def convolution_counts(pretune: Pretune) -> list[int]:
    types = json.loads(pretune.call("stats").stdout)["types"]
    rows = [row for name, row in types.items() if name.startswith("conv_")]
    return [sum(row[count] for row in rows) for count in ("hits", "misses")]


def bench_unseen(repeats: int) -> None:
    command = [*STEP, "unseen"]
    stock, tuned = [], []
    for _ in range(repeats):
        with new_daemon() as pretune:
            stock.append(run(command, pretune.folder / "stock"))
            tuned.append(pretune.run(command, "--no-wait"))
    print("1,000 unseen shapes with --no-wait")
    for name in ("median_ms", "p99_ms"):
        before, after = median_of(stock, name), median_of(tuned, name)
        print(
            f"  {name}: stock {before:.2f}, pretune {after:.2f}, {after / before:.3f} of stock's",
            flush=True,
        )


def bench_query() -> None:
    print("a repeated cuBLASLt query")
    with new_daemon() as pretune:
        for case, options in (("miss", ["--no-wait"]), ("hit", ["--wait-matmul"])):
            figures = pretune.run([str(HERE / "bench-query")], *options)
            before, after = figures["stock_ns"], figures["pretune_ns"]
            print(
                f"  {case}: stock {before} ns, pretune {after} ns, {after - before:+} ns",
                flush=True,
            )


def bench_memory() -> None:
    """Needs no GPU: a C program asks cuDNN about ever new shapes, from a device profile."""
    profile = str(SHARE / "devices/h100.json")
    problem = "conv_forward x=%dx64x56x56 k=64 filter=3 pad=1 dtype=f16 layout=nhwc"
    print("peak memory under ever new shapes")
    for shapes in (1000, 70000, 140000):
        command = [str(HERE / "framework"), profile, "one", f"shapes={shapes}", problem]
        with new_daemon("--device-profile", profile) as pretune:
            before = run(command, pretune.folder / "stock")["peak_kib"]
            after = pretune.run(command, "--no-wait")["peak_kib"]
        print(
            f"  {shapes} shapes: {(after - before) / 1024:+.1f} MiB, {after / before:.3f}x",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("rows", nargs="*", default=ROWS, metavar="ROW", help=f"of {' '.join(ROWS)}")
    arguments = parser.parse_args()
    steady_ms: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for row in arguments.rows:
        model, _, mode = row.partition(":")
        if row == "unseen":
            bench_unseen(arguments.repeats)
        elif row == "lists":
            bench_lists()
        elif row == "query":
            bench_query()
        elif row == "memory":
            bench_memory()
        elif mode in ("on", "off"):
            steady_ms[model].append(bench_model(model, mode, arguments.repeats))
        else:
            parser.error(f"{row} is not MODEL:on, MODEL:off, lists, unseen, query or memory")
    for model, modes in steady_ms.items():
        if len(modes) == 2:
            ratio = max(ours for _, ours in modes) / min(stock for stock, _ in modes)
            print(f"{model}: a steady step takes {ratio:.3f} of the better of stock's two modes")


if __name__ == "__main__":
    main()
