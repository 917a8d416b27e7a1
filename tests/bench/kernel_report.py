"""The summaries of kernels.py. A gain is a baseline's time over ours, as a geometric mean."""

import statistics

from processes import Figures

Times = dict[str, Figures]  # by problem and contender, in microseconds

MARGIN = 1.02


def best_of_ten(row: Figures) -> float:
    return min(us for name, us in row.items() if name[0] == "#")


def gain(times: Times, ours: str, baseline: str) -> str:
    ratios = [
        (best_of_ten(row) if baseline == "ten" else row[baseline]) / row[ours]
        for row in times.values()
    ]
    return f"{statistics.geometric_mean(ratios):.3f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def report_slower(times: Times, ours: str, baseline: str, label: str) -> None:
    slower = {problem: row for problem, row in times.items() if row[ours] > MARGIN * row[baseline]}
    print(f"    over 2% slower than {label}: {len(slower)} of {len(times)}")
    for problem, row in slower.items():
        print(f"      {row[ours]:.2f} against {row[baseline]:.2f} us: {problem}")


def report_convolutions(times: Times, ours: str) -> None:
    baselines = {
        "#1": "the heuristic's first choice",
        "ten": "the best of its first ten",
        "pytorch": "PyTorch's cudnn.benchmark",
    }
    for baseline, label in baselines.items():
        print(f"    {label:30} {gain(times, ours, baseline)}")
        print(f"      with cuDNN alone             {gain(times, f'{ours} cudnn', baseline)}")
    report_slower(times, ours, "#1", "the first choice")


def report_matmuls(times: Times, ours: str) -> None:
    print(f"    cuBLASLt's first, 32 MiB       {gain(times, ours, '#1')}")
    print(f"      with cuBLASLt alone          {gain(times, f'{ours} cublaslt', '#1')}")
    print(f"      and both with 1 MiB          {gain(times, f'{ours} 1MiB', 'first 1MiB')}")
    report_slower(times, ours, "#1", "the first choice")


def report_transposes(times: Times, ours: str) -> None:
    print(f"    a device copy                  {gain(times, ours, 'copy')}")
    print(f"    PyTorch                        {gain(times, ours, 'pytorch')}")
    for problem, row in times.items():
        shares = f"{row['copy'] / row[ours]:4.0%}, PyTorch {row['copy'] / row['pytorch']:4.0%}"
        print(f"      {shares}: {problem}")


def report_sparse(times: Times) -> None:
    print("  the fused kernel against")
    print(f"    gather, cuBLASLt and scatter   {gain(times, 'fused', 'separate')}")
    print(f"    the same in PyTorch            {gain(times, 'fused', 'pytorch')}")
    for kind in dict.fromkeys(problem.split()[0] for problem in times):
        rows = {problem: row for problem, row in times.items() if problem.startswith(kind)}
        print(f"      {kind}   {gain(rows, 'fused', 'separate')}")


def report_gains(times: Times, ours: str) -> None:
    reports = {
        "conv": report_convolutions,
        "matmul": report_matmuls,
        "transpose": report_transposes,
    }
    for kind, report in reports.items():
        rows = {problem: row for problem, row in times.items() if problem.startswith(kind)}
        if rows:
            print(f"  {ours}, {len(rows)} of type {kind}, against")
            report(rows, ours)


def report_agreement(times: Times, first: str, second: str) -> None:
    pairs = {problem: sorted((row[first], row[second])) for problem, row in times.items()}
    apart = {problem: pair for problem, pair in pairs.items() if pair[1] > MARGIN * pair[0]}
    close = len(pairs) - len(apart)
    print(f"  {first}, tuned twice: {close} of {len(pairs)} winners are within 2% of each other")
    for problem, (faster, slower) in apart.items():
        print(f"      {faster:.2f} and {slower:.2f} us: {problem}")
