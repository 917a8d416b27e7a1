"""Small ONNX models for the tests of pretune.onnx, and checks of their listings."""

import importlib.util
import subprocess
import unittest
from pathlib import Path

from pretune.onnx import problems

HAS_ONNX = importlib.util.find_spec("onnx") is not None
if HAS_ONNX:
    import numpy as np
    from onnx import helper, numpy_helper
    from onnx.helper import make_node as node

BUILD = Path(__file__).resolve().parent.parent
FLOAT, INT8 = 1, 3
PLAIN = "dilation=1 groups=1 dtype=f32 layout=nchw"


def graph_of(nodes, inputs, weights=None, elem_type=FLOAT):
    """A tuple among the weights is the sizes of one, and a list is its whole numbers."""
    arrays = {
        name: np.zeros(value, np.float32) if isinstance(value, tuple) else np.array(value)
        for name, value in (weights or {}).items()
    }
    return helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(name, elem_type, sizes) for name, sizes in inputs.items()],
        [helper.make_tensor_value_info(nodes[-1].output[0], elem_type, None)],
        [numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )


def model_of(*parts, functions=(), opset=18, **more):
    versions = {"": opset, "local": 1, "com.microsoft": 1}
    opsets = [helper.make_opsetid(*each) for each in versions.items()]
    return helper.make_model(graph_of(*parts, **more), opset_imports=opsets, functions=functions)


def layer(op_type, x, *weights, opset=18, **attributes):
    named = dict(zip("wb", weights, strict=False))
    nodes = [node(op_type, ["x", *named], ["y"], "it", **attributes)]
    return model_of(nodes, {"x": x}, named, opset=opset)


def after_scaling(op_type, x, w, **attributes):
    """Its input needs a gradient."""
    nodes = [node("Mul", ["x", "s"], ["h"]), node(op_type, ["h", "w"], ["y"], **attributes)]
    return model_of(nodes, {"x": x}, {"s": (1,), "w": w})


def vocoder(length=None, positions="positions"):
    """It stretches x to the sum of the durations. `length` is the exporter's name for that."""
    nodes = [
        node("ReduceSum", ["durations"], ["total"], keepdims=0),
        node("Cast", ["total"], ["count"], to=7),
        node("Range", ["zero", "count", "one"], [positions]),
        node("Shape", [positions], ["rows"]),
        node("Concat", ["rows", "width"], ["target"], axis=0),
        node("Expand", ["x", "target"], ["frames"]),
        node("MatMul", ["frames", "w"], ["y"]),
    ]
    weights = {"zero": 0, "one": 1, "width": [4], "w": (4, 6)}
    model = model_of(nodes, {"x": [1, 4], "durations": [5]}, weights)
    if length:
        model.graph.value_info.append(helper.make_tensor_value_info(positions, 7, [length]))
    return model


@unittest.skipUnless(HAS_ONNX, "needs onnx")
class Case(unittest.TestCase):
    def assert_lists(self, model, *lines, **options):
        listing = problems(model, **options)
        self.assertEqual((listing.problems, listing.unusable), (list(lines), []))
        command = [BUILD / "bin/pretune", "problems", "-"]
        read = subprocess.run(command, input="\n".join(lines), text=True, capture_output=True)
        self.assertEqual(read.returncode, 0, read.stderr)

    def assert_unusable(self, model, cause):
        listing = problems(model)
        self.assertEqual((listing.problems, len(listing.unusable)), ([], 1))
        self.assertIn(cause, str(listing.unusable[0]))
