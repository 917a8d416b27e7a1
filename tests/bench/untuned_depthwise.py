"""How fast our depthwise kernels are without tuning, against stock PyTorch, on random layers.

It starts itself with the argument "side" as the processes that it compares.
"""

import os
import random
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import torch
from processes import BRIEF_IDLE, new_daemon
from sides import Side, call_all
from step_process import Runner, serve
from torch import nn

# cuDNN's compiling is spread over several pairs of processes.
PAIRS = 6
LAYERS_A_PAIR = 12
PASSES = ("forward", "data gradient", "filter gradient")
STEPS = 5


def random_layer(choose: random.Random) -> tuple[nn.Conv2d, torch.Tensor]:
    """Images shrink as their channels grow, as they do in a network."""
    channels = choose.choice([16, 24, 32, 72, 96, 144, 240, 384, 672, 1024])
    taps = choose.choice([(3, 3), (3, 3), (5, 5), (7, 7), (1, 9), (1, 31)])
    rows, columns = (int(choose.uniform(300, 1000) / channels**0.6) for _ in range(2))
    if taps[0] == 1:
        rows, columns = 1, choose.randint(100, 3000)
    shape = (choose.choice([1, 4, 16, 64]), channels, rows, columns)
    stride, padding = choose.choice([1, 1, 2]), (taps[0] // 2, taps[1] // 2)
    layer = nn.Conv2d(channels, channels, taps, stride, padding, groups=channels, bias=False)
    dtype = choose.choice([torch.bfloat16, torch.float16, torch.float32])
    form = {"dtype": dtype, "memory_format": torch.channels_last}
    return layer.cuda().to(**form), torch.randn(shape, device="cuda").to(**form)


class PassRunner(Runner):
    def __init__(self) -> None:
        self.passes: dict[str, Callable[[], object]] = {}

    def add_layers(self, seed: int) -> None:
        """Runs each pass once."""
        choose = random.Random(seed)
        for _ in range(LAYERS_A_PAIR):
            layer, x = random_layer(choose)
            y = layer(x.requires_grad_())
            gradient = partial(torch.autograd.grad, y, grad_outputs=y.detach(), retain_graph=True)
            steps = partial(layer, x), partial(gradient, x), partial(gradient, layer.weight)
            for name, step in zip(PASSES, steps, strict=True):
                step()
                words = f"x={tuple(x.shape)} {layer.kernel_size} stride {layer.stride[0]} {x.dtype}"
                self.passes[f"{name}: {words}"] = step
        torch.cuda.synchronize()

    def run(self, steps: int) -> None:
        """A spinning kernel marks the start of each pass."""
        for step in self.passes.values():
            torch.cuda._sleep(1)
            for _ in range(steps):
                step()
        torch.cuda.synchronize()

    def times_us(self) -> dict[str, float]:
        times_us: list[float] = []
        for event in sorted(self.profile(STEPS), key=lambda event: event.start_ns()):
            if "spin_kernel" in event.name():
                times_us.append(0)
            else:
                times_us[-1] += event.duration_ns() / 1e3 / STEPS
        return dict(zip(self.passes, times_us, strict=True))


def compare(pairs: list[tuple[Side, Side]]) -> None:
    gains: dict[str, list[tuple[float, str]]] = defaultdict(list)
    sides = [side for pair in pairs for side in pair]
    for index, side in enumerate(sides):
        side.send("add_layers", index // 2)
    for side in sides:
        side.receive()
    call_all(sides, "load_profiler")
    for pair in pairs:
        stock_us, our_us = (side.call("times_us") for side in pair)
        for name in stock_us:
            line = f"{name}, {stock_us[name]:.1f} against {our_us[name]:.1f} us"
            gains[name.partition(":")[0]].append((stock_us[name] / our_us[name], line))
    for name, each in gains.items():
        mean = statistics.geometric_mean(gain for gain, _ in each)
        print(f"{name}, {len(each)} layers: {mean:.2f}x stock's speed, at most {max(each)[0]:.2f}")
        for gain, line in sorted(each)[:8]:
            print(f"  {gain:.2f} {line}")


def main() -> None:
    command = [sys.executable, __file__, "side"]
    with new_daemon(*BRIEF_IDLE) as pretune, ExitStack() as cleanup:

        def start(name: str, *prefix: str) -> Side:
            side = Side(pretune.folder / name, [*prefix, *command], str(pretune.folder / "jit"))
            cleanup.callback(side.kill)
            return side

        run = [*pretune.cli, "run", "--frozen", "--"]
        compare([(start(f"stock-{i}"), start(f"ours-{i}", *run)) for i in range(PAIRS)])


if __name__ == "__main__":
    if sys.argv[1:] == ["side"]:
        serve(PassRunner)
        os._exit(0)
    main()
