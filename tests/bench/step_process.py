"""One long-lived PyTorch process for steps.py: step_process.py MODEL on|off.

It prints a line when it has imported everything. Then it reads lines of JSON, each with the name of
a method of Runner and its arguments, and answers each with a line. It has no CUDA context before
`build`, and ends with its input.
"""

import json
import math
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import torch
from step_models import MODELS, Builder
from torch import Tensor, nn

SKETCH_SIZE = 4093
# The error of a smaller gradient varies too much by chance, so those are judged together.
FEW_ELEMENTS = 1024
# The profiler drops events that its clock puts outside the session.
PROFILE_MARGIN_S = 0.01


def sketch_of(tensor: Tensor) -> Tensor:
    """Folds all elements into a few, with fixed random signs.

    This is linear and about keeps norms, so two sketches are as far apart as their tensors.
    """
    flat = tensor.reshape(-1)
    rows = nn.functional.pad(flat, (0, -len(flat) % SKETCH_SIZE)).view(-1, SKETCH_SIZE)
    bits = torch.randint(2, (len(rows), 1), generator=torch.Generator().manual_seed(0))
    return (rows * (2 * bits - 1).to(rows)).sum(0, dtype=torch.float32).cpu().double()


def gradients_of(model: nn.Module) -> Iterator[tuple[str, Tensor]]:
    small = []
    for name, parameter in model.named_parameters():
        if parameter.grad is not None and parameter.numel() >= FEW_ELEMENTS:
            yield name, parameter.grad
        elif parameter.grad is not None:
            small.append(parameter.grad.reshape(-1))
    if small:
        yield "small gradients", torch.cat(small)


def make_comparable(model: nn.Module) -> None:
    """Turns dropout off, and gives the image models' batch norms their initial statistics.

    With a batch's own statistics, those untrained models amplify rounding until their gradients in
    bf16 are all noise.
    """
    for module in model.modules():
        module.training = False
        if isinstance(module, nn.BatchNorm2d):
            module.reset_running_stats()


def error_of(found: Tensor, expected: Tensor) -> float:
    error = float((found - expected).norm()) / (float(expected.norm()) or 1)
    return math.inf if math.isnan(error) else error


def busy_ns(events: list[Any]) -> int:
    """The sum of the events' times, in which time that they overlap counts once."""
    total_ns = end_ns = 0
    for start_ns, duration_ns in sorted((e.start_ns(), e.duration_ns()) for e in events):
        total_ns += max(0, start_ns + duration_ns - max(start_ns, end_ns))
        end_ns = max(end_ns, start_ns + duration_ns)
    return total_ns


class Runner:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.kernel_ns: dict[str, list[int]] = defaultdict(list)
        self.profiled_steps = 0

    def limit_memory(self, gib: float) -> None:
        torch.cuda.set_per_process_memory_fraction(gib * 2**30 / torch.cuda.mem_get_info()[1])

    def build(self) -> None:
        torch.manual_seed(0)
        with torch.device("cuda"):
            self.workload = self.builder()
        torch.cuda.synchronize()

    def run(self, steps: int) -> None:
        for _ in range(steps):
            self.workload.step()
        torch.cuda.synchronize()

    def wall_ms(self, steps: int) -> float:
        # The host's speed differs between cores, so all sides step on the same one.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        self.run(1)
        started = time.perf_counter()
        self.run(steps)
        return 1e3 * (time.perf_counter() - started) / steps

    def profile(self, steps: int) -> list[Any]:
        """What ran on the GPU: kernels, copies and fills."""
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as session:
            time.sleep(PROFILE_MARGIN_S)
            self.run(steps)
            time.sleep(PROFILE_MARGIN_S)
        events = [
            event
            for event in session.profiler.kineto_results.events()
            if event.device_type() == torch.autograd.DeviceType.CUDA
        ]
        assert events, "the profiler saw nothing on the GPU"
        return events

    def load_profiler(self) -> None:
        """It slows the host down from here on."""
        self.profile(1)

    def gpu_ms(self, steps: int) -> float:
        events = self.profile(steps)
        self.profiled_steps += steps
        for event in events:
            self.kernel_ns[event.name()].append(event.duration_ns())
        return busy_ns(events) / 1e6 / steps

    def costliest_kernels(self, count: int) -> list[dict[str, Any]]:
        """With their time and launches in one step."""
        ranked = sorted(self.kernel_ns.items(), key=lambda item: -sum(item[1]))
        steps = self.profiled_steps
        return [
            {"name": name, "us": sum(times_ns) / 1e3 / steps, "count": len(times_ns) / steps}
            for name, times_ns in ranked[:count]
        ]

    def sketches(self) -> dict[str, Tensor]:
        make_comparable(self.workload.model)
        tensors = [("output", self.workload.step()), *gradients_of(self.workload.model)]
        return {name: sketch_of(tensor) for name, tensor in tensors}

    def save_results(self, path: str) -> None:
        torch.save(self.sketches(), path)

    def errors(self, *paths: str) -> list[dict[str, float]]:
        """For each file of results, each tensor's relative error against a step in f32."""
        torch.cuda.empty_cache()
        torch.backends.cudnn.benchmark = False
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_tf32 = False
        # cuDNN would compile a kernel for each depthwise convolution.
        torch.backends.cudnn.enabled = not any(
            isinstance(module, nn.Conv2d) and module.groups == module.in_channels
            for module in self.workload.model.modules()
        )
        self.workload.widen()
        expected = self.sketches()
        return [
            {name: error_of(sketch, expected[name]) for name, sketch in torch.load(path).items()}
            for path in paths
        ]


def serve(make_runner: Callable[[], Runner]) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # what the libraries print must not pass for an answer
    runner = make_runner()
    print("null", file=answers)
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(runner, method)(*arguments)), file=answers)


if __name__ == "__main__":
    torch.backends.cudnn.benchmark = sys.argv[2] == "on"
    serve(lambda: Runner(MODELS[sys.argv[1]]()))
    os._exit(0)  # taking PyTorch down again would add a second to every run
