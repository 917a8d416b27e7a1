"""Times daemons' winners afresh for kernels.py, interleaved with their baselines, with a warm L2.

kernel_times.py PROBLEMS_JSON [--no-baselines] NAME=SOCKET...   prints the medians in microseconds
kernel_times.py --load DUTY                                     keeps the GPU that busy until EOF

It prints an empty line and waits for one after the imports.
"""

import ctypes
import json
import math
import os
import select
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

ROUNDS = 11
SAMPLE_US = 500
MAX_REPEATS = 30
GATE_CYCLES_PER_LAUNCH = 80_000  # longer than Python takes to queue one
FAR_BEHIND = 1.5
MIB = 1 << 20
CUDNN = 1
CUBLASLT = 2
DTYPES = {
    "f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64,
    "u8": torch.uint8, "i8": torch.int8, "c128": torch.complex128,
}  # fmt: skip

Launch = Callable[[int], object]  # queues that many runs
Words = dict[str, str]

lib = ctypes.CDLL(str(Path(__file__).with_name("contenders.so")))
for function in (lib.contender_tuned, lib.contender_cudnn, lib.contender_cublaslt):
    function.restype = ctypes.c_void_p
for function in (lib.pretune_op_workspace_bytes, lib.pretune_op_buffer_bytes):
    function.restype = ctypes.c_size_t
lib.contender_run.restype = ctypes.c_bool


def sizes(words: Words, name: str, count: int = 1) -> list[int]:
    values = [int(part) for part in words[name].replace(",", "x").split("x")]
    return values * count if len(values) == 1 else values


def repeated(run: Callable[[], object]) -> Launch:
    return lambda count: [run() is None for _ in range(count)]


def torch_convolution(kind: str, words: Words, buffers: list[torch.Tensor]) -> Launch:
    shape, groups, outputs = sizes(words, "x"), int(words["groups"]), int(words["k"])
    taps, pad, stride, dilation = (
        sizes(words, name, len(shape) - 2) for name in ("filter", "pad", "stride", "dilation")
    )
    sides = zip(shape[2:], taps, pad, stride, dilation, strict=True)
    y_shape = [
        shape[0],
        outputs,
        *((n + 2 * p - d * (t - 1) - 1) // s + 1 for n, t, p, s, d in sides),
    ]

    def view(buffer: torch.Tensor, dims: list[int]) -> torch.Tensor:
        if words["layout"] == "nchw":
            return buffer.view(dims)
        return buffer.view(dims[0], *dims[2:], dims[1]).movedim(-1, 1)

    x, w, y = map(view, buffers, (shape, [outputs, shape[1] // groups, *taps], y_shape))
    common = (stride, pad, dilation, False, [0] * len(taps), groups)
    if kind == "conv_forward":
        return repeated(lambda: torch.ops.aten.convolution(x, w, None, *common))
    wanted = [kind == "conv_backward_data", kind == "conv_backward_filter", False]
    return repeated(lambda: torch.ops.aten.convolution_backward(y, x, w, None, *common, wanted))


def torch_transposes(words: Words, buffers: list[torch.Tensor]) -> dict[str, Launch]:
    source = buffers[0].view(sizes(words, "x")).permute(sizes(words, "perm"))
    target = buffers[1].view(source.shape)
    return {
        "pytorch": repeated(lambda: target.copy_(source)),
        "copy": repeated(lambda: buffers[1].copy_(buffers[0])),
    }


def find_ops(problem: str, sockets: dict[str, str], baselines: bool) -> dict[str, int | None]:
    line = problem.encode()
    ops = {}
    for name, socket in sockets.items():
        requests = {name: (-1, 0)}
        if problem.startswith("conv") and baselines:
            requests[f"{name} cudnn"] = (-1, CUDNN)
        if problem.startswith("matmul") and baselines:
            requests = {
                name: (32 * MIB, 0),
                f"{name} cublaslt": (32 * MIB, CUBLASLT),
                f"{name} 1MiB": (MIB, CUBLASLT),
            }
        for label, (limit, libraries) in requests.items():
            ops[label] = lib.contender_tuned(
                socket.encode(), line, ctypes.c_int64(limit), libraries
            )
    if baselines and problem.startswith("conv"):
        ops |= {f"#{i + 1}": lib.contender_cudnn(line, ctypes.c_size_t(i)) for i in range(10)}
    if baselines and problem.startswith("matmul"):
        ops["#1"] = lib.contender_cublaslt(line, ctypes.c_uint64(32 * MIB))
        ops["first 1MiB"] = lib.contender_cublaslt(line, ctypes.c_uint64(MIB))
    return ops


def random_buffer(size_bytes: int, dtype: torch.dtype) -> torch.Tensor:
    count = size_bytes // dtype.itemsize
    if dtype.is_floating_point:
        return torch.empty(count, dtype=dtype, device="cuda").uniform_(-0.2, 0.2)
    return torch.randint(100, (size_bytes,), dtype=torch.uint8, device="cuda").view(dtype)


def sample_us(launch: Launch, repeats: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(GATE_CYCLES_PER_LAUNCH * (repeats + 4))
    launch(1)
    start.record()
    launch(repeats)
    end.record()
    end.synchronize()
    return 1e3 * float(start.elapsed_time(end)) / repeats


def time_interleaved(launches: dict[str, Launch]) -> dict[str, float]:
    for launch in launches.values():
        launch(1)
    rough = {name: sample_us(launch, 1) for name, launch in launches.items()}
    best_us = min(rough.values())
    repeats = min(math.ceil(SAMPLE_US / best_us), MAX_REPEATS)
    # Of the later suggestions only the best counts.
    ten_us = min((us for name, us in rough.items() if name[0] == "#"), default=0)
    names = [n for n in launches if n[0] != "#" or n == "#1" or rough[n] < FAR_BEHIND * ten_us]
    samples: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(ROUNDS):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            samples[name].append(sample_us(launches[name], repeats))
    return {name: statistics.median(values) for name, values in samples.items()}


def time_problem(problem: str, sockets: dict[str, str], baselines: bool) -> dict[str, float]:
    kind, *rest = problem.split()
    words = dict(word.split("=") for word in rest)
    found = find_ops(problem, sockets, baselines)
    ops = {name: ctypes.c_void_p(op) for name, op in found.items() if op}
    any_op = next(iter(ops.values()))
    buffers = [
        random_buffer(
            lib.pretune_op_buffer_bytes(any_op, ctypes.c_size_t(i)), DTYPES[words["dtype"]]
        )
        for i in range(lib.pretune_op_buffer_count(any_op))
    ]
    pointers = (ctypes.c_void_p * len(buffers))(*(buffer.data_ptr() for buffer in buffers))
    most = max(lib.pretune_op_workspace_bytes(op) for op in ops.values())
    workspace = torch.empty(most + 1, dtype=torch.uint8, device="cuda")

    def launcher(op: ctypes.c_void_p) -> Launch:
        place = ctypes.c_void_p(workspace.data_ptr())
        return lambda count: lib.contender_run(op, pointers, place, None, count)

    launches = {name: launcher(op) for name, op in ops.items()}
    launches = {name: launch for name, launch in launches.items() if launch(1)}
    if baselines and kind.startswith("conv"):
        launches["pytorch"] = torch_convolution(kind, words, buffers)
    if baselines and kind == "transpose":
        launches |= torch_transposes(words, buffers)
    medians = time_interleaved(launches)
    for op in ops.values():
        lib.pretune_op_destroy(op)
    return medians


def load(duty: float) -> None:
    """Bursts of matrix products, five a second. It pauses once more when it has begun."""
    matrix = torch.randn(4096, 4096, device="cuda", dtype=torch.float16)
    (matrix @ matrix).sum().item()
    print(flush=True)
    while not select.select([sys.stdin], [], [], 0.2 * (1 - duty))[0]:
        until = time.monotonic() + 0.2 * duty
        while time.monotonic() < until:
            for _ in range(10):
                matrix @ matrix
            torch.cuda.synchronize()
    print("{}")


def main() -> None:
    print(flush=True)
    sys.stdin.readline()
    if sys.argv[1] == "--load":
        load(float(sys.argv[2]))
        return
    torch.backends.cudnn.benchmark = True
    sockets = dict(word.split("=", 1) for word in sys.argv[2:] if "=" in word)
    baselines = "--no-baselines" not in sys.argv
    problems = json.loads(Path(sys.argv[1]).read_text())
    print(json.dumps({problem: time_problem(problem, sockets, baselines) for problem in problems}))


if __name__ == "__main__":
    main()
    sys.stdout.flush()
    os._exit(0)  # taking PyTorch down again would add a second
