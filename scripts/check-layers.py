#!/usr/bin/env python3
"""Checks the source tree against scripts/layers.txt, from the top of the tree."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

MAX_LOOSE_FILES = 8

Layers = dict[Path, set[Path]]


def read_layers(table: Path) -> Layers:
    """Maps each folder to all that it may include. A line may name only the lines above it."""
    layers: Layers = {}
    for line in table.read_text().splitlines():
        if names := [Path(name) for name in line.partition("#")[0].split()]:
            layers[names[0]] = {names[0]}.union(*(layers[name] for name in names[1:]))
    return layers


def layer_of(path: Path, layers: Layers) -> Path | None:
    return next((folder for folder in path.parents if folder in layers), None)


def check_file(path: Path, layers: Layers) -> Iterator[str]:
    text = path.read_text()
    own = layer_of(path, layers)
    if own is None:
        yield f"{path}: its folder has no line in scripts/layers.txt"
        return
    if path.suffix == ".h" and not text.startswith("/*"):
        yield f"{path}: a header starts with a comment that says what its module is for"
    for included in map(Path, re.findall(r'^#include "(.+)"', text, re.MULTILINE)):
        if included.exists() and layer_of(included, layers) not in layers[own]:
            yield f"{path}: {own} may not include {included}"


def check_tree(layers: Layers) -> Iterator[str]:
    tops = sorted({Path(folder.parts[0]) for folder in layers})
    files = sorted(p for top in tops for p in top.rglob("*") if p.suffix in (".c", ".h", ".cu"))
    for path in files:
        yield from check_file(path, layers)
    for folder in sorted({layer.parent for layer in layers}):
        if sum(path.parent == folder for path in files) > MAX_LOOSE_FILES:
            yield f"{folder}: more than {MAX_LOOSE_FILES} source files lie beside its folders"


if __name__ == "__main__":
    sys.exit("\n".join(check_tree(read_layers(Path("scripts/layers.txt")))) or 0)
