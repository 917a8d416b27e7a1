"""The row `dynamic` of kernels.py: what a kernel cache saves on a size that was never seen.

One size is tuned and the daemon is restarted. Each build is then in a new process with an empty
JIT cache.
"""

import statistics
import tempfile
from pathlib import Path

from processes import BRIEF_IDLE, HERE, Figures, Pretune, Process, ask, new_daemon

PHASES = ["create", "validate", "build graph", "heuristics", "check support", "build plan"]
RUNS = 3
CONV = "k=256 filter=3x3 pad=1 post_pad=0 dtype=f16 layout=nhwc"
SIZES = ("16x128x56x56", "16x128x80x80")
GRAPHS = [
    f"conv_bias_activation {CONV} bias=no",
    f"conv_bias_activation {CONV} activation=swish",
]


def build(pretune: Pretune, problem: str, mode: str) -> Figures:
    command = [str(HERE / "bench-phases"), str(pretune.folder / "socket"), problem, mode]
    return Process(command, Path(tempfile.mkdtemp(dir=pretune.folder))).run()


def median_builds(pretune: Pretune, problem: str) -> dict[str, Figures]:
    runs = [{m: build(pretune, problem, m) for m in ("plain", "cached")} for _ in range(RUNS)]
    return {
        mode: {name: statistics.median(run[mode][name] for run in runs) for name in figures}
        for mode, figures in runs[0].items()
    }


def report(problem: str, builds: dict[str, Figures]) -> None:
    plain, cached = builds["plain"], builds["cached"]
    compiled = f"{cached['cache_bytes'] / 1024:.0f} KiB" if cached["cache_bytes"] else "precompiled"
    print(f"  {problem}: engine {cached['engine']:.0f}, {compiled}")
    totals = {mode: sum(figures[phase] for phase in PHASES) for mode, figures in builds.items()}
    for mode, figures in builds.items():
        times = ", ".join(f"{phase} {figures[phase]:.2f}" for phase in PHASES)
        print(f"    {mode:6} {times}; in all {totals[mode]:.1f}")
    print(
        f"    the plan builds {plain['build plan'] / cached['build plan']:.1f}x faster,"
        f" and all of it {totals['plain'] / totals['cached']:.1f}x"
    )


def bench_dynamic() -> dict[str, dict[str, Figures]]:
    print("building a dynamic problem in a new process, in ms")
    first, second = ([f"{graph} x={size} dynamic=yes" for graph in GRAPHS] for size in SIZES)
    details = {}
    with new_daemon(*BRIEF_IDLE) as pretune:
        tuned = [ask(pretune, "tune", problem) for problem in first]
        pretune.restart()
        for problem in second:
            details[problem] = median_builds(pretune, problem)
            report(problem, details[problem])
        tuned += [ask(pretune, "tune", problem) for problem in second]
        for answer in tuned:
            waited_ms = ask(pretune, "explain", answer["problem"])["phases"]["plan_building_ms"]
            print(f"  tuning spent {waited_ms:6.0f} ms on building: {answer['problem']}")
        fixed = ask(pretune, "tune", f"{GRAPHS[0]} x={SIZES[0]}")
    print(
        f"  {fixed['problem']} runs in {fixed['time_us']:.1f} us,"
        f" and in {tuned[0]['time_us']:.1f} us with dynamic=yes"
    )
    return details
