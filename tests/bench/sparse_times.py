"""Times a daemon's gather-GEMM-scatter answers for kernels.py, at each problem's own row count.

sparse_times.py PROBLEMS_JSON NAME=SOCKET   prints the medians in microseconds

The indices are one filter position's rulebook for a voxel grid that is 35% full. Points are
numbered in runs of 32 that come in any order, as a scanner's beams do.
"""

import ctypes
import json
import os
import sys
from pathlib import Path

import torch
from kernel_times import CUBLASLT, Launch, lib, repeated, time_interleaved

BUILTIN = 4
FULL = 0.35
RUN = 32
SIDE = 128


def rulebook(rows: int) -> tuple[int, torch.Tensor, torch.Tensor]:
    """How many points there are, and which is the neighbour of which."""
    full = torch.rand(int(1.1 * rows / FULL**2) + SIDE, device="cuda") < FULL
    order = full.cumsum(0) - 1
    runs = int(full.sum()) // RUN + 1
    number = torch.randperm(runs, device="cuda")[order // RUN] * RUN + order % RUN
    pairs = (full[:-SIDE] & full[SIDE:]).nonzero()[:rows, 0]
    assert len(pairs) == rows
    outputs, by_output = number[pairs].sort()
    return runs * RUN, number[pairs + SIDE][by_output].int(), outputs.int()


def time_problem(problem: str, socket: str) -> dict[str, float]:
    kind, *rest = problem.split()
    words = {name: int(value) for name, value in (word.split("=") for word in rest)}
    rows, k, n, form = words["rows"], words["k"], words["n"], kind[-2:]
    points, gather, scatter = rulebook(rows)
    shapes = {"nn": [(k, n), (points, n)], "nt": [(n, k), (points, n)], "tn": [(points, n), (k, n)]}
    dtype = torch.float16 if "f16" in kind else torch.float32
    a, b, d = (
        torch.empty(shape, dtype=dtype, device="cuda").uniform_(-0.1, 0.1)
        for shape in [(points, k), *shapes[form]]
    )
    pointers = (ctypes.c_void_p * 5)(*(each.data_ptr() for each in (a, b, d, gather, scatter)))
    ops = {
        name: ctypes.c_void_p(
            lib.contender_tuned(socket.encode(), problem.encode(), ctypes.c_int64(-1), library)
        )
        for name, library in {"fused": BUILTIN, "separate": CUBLASLT}.items()
    }
    workspace_bytes = lib.pretune_op_workspace_bytes(ops["separate"])
    workspace = torch.empty(workspace_bytes, dtype=torch.uint8, device="cuda")

    def launcher(op: ctypes.c_void_p) -> Launch:
        arguments = (
            op,
            ctypes.c_int64(rows),
            pointers,
            ctypes.c_void_p(workspace.data_ptr()),
            None,
        )
        assert lib.pretune_op_run_rows(*arguments) == 0
        return repeated(lambda: lib.pretune_op_run_rows(*arguments))

    def in_pytorch() -> torch.Tensor:
        picked = a.index_select(0, gather)
        if form == "tn":
            return d.addmm_(picked.T, b.index_select(0, scatter))
        return d.index_add_(0, scatter, picked @ (b if form == "nn" else b.T))

    launches = {name: launcher(op) for name, op in ops.items()}
    medians = time_interleaved(launches | {"pytorch": repeated(in_pytorch)})
    for op in ops.values():
        lib.pretune_op_destroy(op)
    return medians


def main() -> None:
    print(flush=True)
    sys.stdin.readline()
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = True
    socket = sys.argv[2].split("=", 1)[1]
    problems = json.loads(Path(sys.argv[1]).read_text())
    print(json.dumps({problem: time_problem(problem, socket) for problem in problems}), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
