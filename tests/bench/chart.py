"""Draws the README's chart from the files that three benchmarks write with --json."""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

NAMES = {
    "bert": "BERT",
    "convnext": "ConvNeXt-T",
    "convnext_tiny": "ConvNeXt-T",
    "decoding_1": "Llama decoding, batch 1",
    "decoding_32": "Llama decoding, batch 32",
    "efficientnet": "EfficientNet-B0",
    "efficientnet_b0": "EfficientNet-B0",
    "faster_rcnn": "Faster R-CNN",
    "generate": "Llama generate",
    "gpt2": "GPT-2",
    "llama": "Llama training",
    "mobilenetv4_conv_medium": "MobileNetV4",
    "r3d_18": "R3D-18",
    "regnety": "RegNetY",
    "resnet50": "ResNet-50",
    "resnet50_nchw": "ResNet-50, NCHW",
    "resnet50_nhwc": "ResNet-50, NHWC",
    "unet3d": "3-D U-Net",
    "vit_b_16": "ViT-B/16",
}
GAIN_COLOUR = "#2a7ab0"
LOSS_COLOUR = "#c0503c"

Speedups = dict[str, float]


def label_of(row: str) -> str:
    model, _, mode = row.partition(":")
    return NAMES.get(model, model) + (", benchmark on" if mode == "on" else "")


def read_panels(starts: Path, shapes: Path, steps: Path) -> dict[str, Speedups]:
    """A row that has failed is an error, so that no chart leaves one out."""
    first_s, jobs, report = (json.loads(path.read_text()) for path in (starts, shapes, steps))
    jobs.pop("rebuilding", None)  # It times building graphs, and is no model's step.
    return {
        "First step of a first run": {row: s["empty"] / s["cold"] for row, s in first_s.items()},
        "First step of the next run": {row: s["empty"] / s["second"] for row, s in first_s.items()},
        "A step at a new input size": {
            row: 1 / job["sides"]["cold"]["new"] for row, job in jobs.items()
        },
        "A steady step, in GPU time": {
            row: model["gpu_ratio"] for row, model in report["models"].items()
        },
    }


def draw_panel(axes: Any, title: str, speedups: Speedups) -> None:
    """Each bar starts at 1, which is stock's speed."""
    rows = sorted(speedups, key=lambda row: speedups[row])
    values = [speedups[row] for row in rows]
    axes.barh(
        [label_of(row) for row in rows],
        [value - 1 for value in values],
        left=1,
        color=[GAIN_COLOUR if value >= 1 else LOSS_COLOUR for value in values],
    )
    for place, value in enumerate(values):
        axes.text(max(value, 1), place, f" {value:#.3g}x", va="center")
    axes.set_title(title, loc="left", weight="bold")
    axes.set_xticks([])
    axes.set_xlim(right=1 + 1.15 * (max(values) - 1))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.axvline(1, color="black", linewidth=0.8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("torch_start", "shapes", "steps"):
        parser.add_argument(name, type=Path, help=f"what {name}.py has written")
    parser.add_argument("picture", type=Path, help="the file to write")
    arguments = parser.parse_args()
    panels = read_panels(arguments.torch_start, arguments.shapes, arguments.steps)
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    figure.suptitle("Speed-up over stock PyTorch. Each panel has its own scale.")
    counts = [len(speedups) for speedups in panels.values()]
    grid = figure.subplots(2, 2, height_ratios=[max(counts[:2]), max(counts[2:])])
    for axes, panel in zip(grid.flat, panels.items(), strict=True):
        draw_panel(axes, *panel)
    figure.savefig(arguments.picture, dpi=110)


if __name__ == "__main__":
    main()
