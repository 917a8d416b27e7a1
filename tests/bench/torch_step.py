"""One fresh PyTorch process for torch_start.py. It prints its figures as a line of JSON.

torch_step.py MODEL[@BATCH] on|off   the first training step, and the GPU time of a steady one
torch_step.py JOB on|off             one step at each size, for a job of torch_jobs.py
torch_step.py unseen                 step times over shapes that never repeat
torch_step.py unseen_whole           the same, in a program that needs all of cuDNN's suggestions
torch_step.py memory                 the time to the first allocation, and the memory then free

It prints an empty line and waits for one, or for the end of its input, after the imports and
between turns of shapes.
"""

import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable

import torch
from torch_jobs import JOBS
from torchvision import models

JOB_SIZES = {"faster_rcnn": range(832, 1312, 80)}

IMAGE = (3, 224, 224)
# Name: the input's shape, the autocast type, and the memory format.
MODELS = {
    "resnet50": ((128, *IMAGE), torch.float16, torch.channels_last),
    "efficientnet_b0": ((128, *IMAGE), torch.bfloat16, torch.channels_last),
    "convnext_tiny": ((64, *IMAGE), torch.bfloat16, torch.channels_last),
    "vit_b_16": ((32, *IMAGE), torch.bfloat16, torch.contiguous_format),
    "mobilenetv4_conv_medium": ((64, *IMAGE), torch.bfloat16, torch.channels_last),
    "r3d_18": ((16, 3, 16, 112, 112), torch.bfloat16, torch.channels_last_3d),
}
REPLAYS = 15
UNSEEN_SHAPES = 1000
SHAPES_A_TURN = 10


def await_turn() -> None:
    print(flush=True)
    sys.stdin.readline()


def wall_s(step: Callable[[], None]) -> float:
    torch.cuda.synchronize()
    started = time.perf_counter()
    step()
    torch.cuda.synchronize()
    return time.perf_counter() - started


def steady_gpu_ms(step: Callable[[], None]) -> float:
    """Replays the step as a CUDA graph, which leaves the host out of it."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    times_ms = []
    for _ in range(REPLAYS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times_ms.append(float(start.elapsed_time(end)))
    return statistics.median(times_ms)


def maker_of(name: str) -> Callable[[str], torch.nn.Module]:
    make: Callable[[str], torch.nn.Module] = models.get_model
    if name not in models.list_models():
        make = importlib.import_module("timm").create_model
    return make


def train(name: str) -> dict[str, float]:
    name, _, batch_size = name.partition("@")
    shape, dtype, layout = MODELS[name]
    shape = (int(batch_size or shape[0]), *shape[1:])
    make = maker_of(name)
    await_turn()
    with torch.device("cuda"):
        model = make(name).to(memory_format=layout)
        batch = torch.randn(shape).to(memory_format=layout)
        labels = torch.randint(100, shape[:1])
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", dtype, cache_enabled=False):
            loss = torch.nn.functional.cross_entropy(model(batch), labels)
        loss.backward()
        optimizer.step()

    first_s = wall_s(step)
    return {"first_s": first_s, "steps_s": first_s, "steady_ms": steady_gpu_ms(step)}


def run_job(name: str) -> dict[str, float]:
    build = JOBS[name]()
    await_turn()
    times_s = []
    with torch.device("cuda"):
        job = build()
    for size in JOB_SIZES[name]:
        with torch.device("cuda"):
            job.resize(size)
        times_s.append(wall_s(job.step))
    return {"first_s": times_s[0], "steps_s": sum(times_s)}


def memory() -> dict[str, float]:
    await_turn()
    first_s = time.perf_counter()
    torch.zeros(1, device="cuda")
    free_bytes = torch.cuda.mem_get_info()[0]
    return {"first_s": time.perf_counter() - first_s, "free_mib": free_bytes / 2**20}


def need_whole_list() -> None:
    """With TF32 off, PyTorch cannot use the first suggestion. It then always gets them all."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        batch = torch.randn(8, 64, 32, 32, device="cuda").to(memory_format=torch.channels_last)
        torch.nn.Conv2d(64, 64, 3).cuda()(batch)


def unseen(needs_whole_list: bool) -> dict[str, float]:
    await_turn()
    if needs_whole_list:
        need_whole_list()
    layers = [
        torch.nn.Conv2d(64, 64, 3, padding=1),
        torch.nn.Flatten(2),
        torch.nn.AdaptiveAvgPool1d(64),
    ]
    model = (
        torch.nn.Sequential(*layers, torch.nn.Linear(64, 64))
        .cuda()
        .half()
        .to(memory_format=torch.channels_last)
    )

    def time_shape(index: int) -> float:
        shape = (8 + index // 100, 64, 32 + index // 10 % 10, 32 + index % 10)
        batch = torch.randn(shape, device="cuda").half().to(memory_format=torch.channels_last)
        return wall_s(lambda: model(batch.requires_grad_()).sum().backward())

    # These steps are all host work, whose speed drifts and differs between cores.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    times_ms = []
    for index in range(UNSEEN_SHAPES):
        times_ms.append(1e3 * time_shape(index))
        if len(times_ms) % SHAPES_A_TURN == 0:
            await_turn()
    return {
        "steps_s": sum(times_ms) / 1e3,
        "median_ms": statistics.median(times_ms),
        "p99_ms": statistics.quantiles(times_ms, n=100)[-1],
    }


def measure(name: str, mode: str = "off") -> dict[str, float]:
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = mode == "on"
    if name in JOB_SIZES:
        return run_job(name)
    if name in ("unseen", "unseen_whole"):
        return unseen(name == "unseen_whole")
    return memory() if name == "memory" else train(name)


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])), flush=True)
    os._exit(0)  # taking PyTorch down again would add a second to every run
