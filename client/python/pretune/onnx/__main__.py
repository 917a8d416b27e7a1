"""Prints the problems of an ONNX model, as a list for `pretune warm`."""

import argparse
import signal
import sys

from pretune.onnx import problems
from pretune.onnx._listing import DTYPES, LAYOUTS, ModelError

EXIT_FAILED = 1
EXIT_USAGE = 2


def named_sizes(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    words = sizes.lower().replace(",", "x").split("x")
    if not name or not all(word.isdecimal() for word in words):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name, '=' and whole numbers")
    return name, [int(word) for word in words]


def named_size(text: str) -> tuple[str, int]:
    name, sizes = named_sizes(text)
    if len(sizes) > 1:
        raise argparse.ArgumentTypeError(f"{text!r} has several sizes, which --shape takes")
    return name, sizes[0]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m pretune.onnx", description=__doc__)
    add = parser.add_argument
    add("model", metavar="MODEL.onnx")
    add("--batch", type=int, metavar="N", help="the first size of the inputs")
    add("--dim", type=named_size, action="append", metavar="NAME=N", help="a symbolic size")
    add("--shape", type=named_sizes, action="append", metavar="TENSOR=AxB", help="a tensor's sizes")
    add("--dtype", type=str.lower, choices=DTYPES, help="in place of the model's floating point")
    add("--layout", type=str.lower, choices=LAYOUTS, default="nchw", help="of the convolutions")
    add("--training", action="store_true", help="list for PyTorch, with the gradients")
    return parser.parse_args()


def main() -> int:
    given = parse_arguments()
    try:
        listing = problems(
            given.model,
            batch=given.batch,
            dims=dict(given.dim or []),
            shapes=dict(given.shape or []),
            dtype=given.dtype,
            layout=given.layout,
            training=given.training,
        )
    except ModuleNotFoundError as error:
        print(f"pretune.onnx: {error}; install it with: pip install onnx", file=sys.stderr)
        return EXIT_FAILED
    except ModelError as error:
        print(f"{given.model}: {error}", file=sys.stderr)
        return EXIT_USAGE
    for line in listing.problems:
        print(line)
    for node in listing.unusable:
        print(f"{given.model}: {node}", file=sys.stderr)
    if not listing.problems and not listing.unusable:
        print(f"{given.model}: warning: it holds no problem", file=sys.stderr)
    return EXIT_USAGE if listing.unusable else 0


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.exit(main())
