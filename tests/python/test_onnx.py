"""pretune.onnx, on small models whose problems are worked out by hand."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from pretune.onnx import ModelError, problems

HAS_ONNX = importlib.util.find_spec("onnx") is not None
if HAS_ONNX:
    import numpy as np
    import onnx
    from onnx import helper, numpy_helper
    from onnx.helper import make_node as node
    from onnx.reference import ReferenceEvaluator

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


def model_of(*parts, functions=(), **more):
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    return helper.make_model(graph_of(*parts, **more), opset_imports=opsets, functions=functions)


def layer(op_type, x, *weights, **attributes):
    named = dict(zip("wb", weights, strict=False))
    return model_of([node(op_type, ["x", *named], ["y"], "it", **attributes)], {"x": x}, named)


def after_scaling(op_type, x, w, **attributes):
    """Its input needs a gradient."""
    nodes = [node("Mul", ["x", "s"], ["h"]), node(op_type, ["h", "w"], ["y"], **attributes)]
    return model_of(nodes, {"x": x}, {"s": (1,), "w": w})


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


class Convolutions(Case):
    def test_attributes_and_options(self):
        model = layer(
            "Conv",
            [2, 8, 9, 11],
            (6, 4, 3, 5),
            group=2,
            strides=[2, 1],
            dilations=[1, 2],
            pads=[1, 2, 0, 2],
        )
        self.assert_lists(
            model,
            "conv_forward x=2x8x9x11 k=6 filter=3x5 pad=1x2 post_pad=0x2 stride=2x1 dilation=1x2 "
            "groups=2 dtype=bf16 layout=nhwc",
            dtype="bf16",
            layout="nhwc",
        )

    def test_auto_pad(self):
        pads = {
            "SAME_UPPER": "pad=0 post_pad=1",
            "SAME_LOWER": "pad=1 post_pad=0",
            "VALID": "pad=0",
        }
        for mode, words in pads.items():
            self.assert_lists(
                layer("Conv", [1, 2, 8], (4, 2, 3), strides=[2], auto_pad=mode),
                f"conv_forward x=1x2x8 k=4 filter=3 {words} stride=2 {PLAIN}",
            )

    def test_a_transposed_one_is_the_data_gradient_from_its_real_output(self):
        for attributes, size, words in (
            ({"pads": [1, 1], "output_padding": [1]}, 10, "pad=1"),
            ({"auto_pad": "SAME_UPPER"}, 10, "pad=0 post_pad=1"),
            ({"output_shape": [12]}, 12, "pad=0"),
        ):
            model = layer("ConvTranspose", [1, 4, 5], (4, 3, 3), strides=[2], **attributes)
            real = ReferenceEvaluator(model).run(None, {"x": np.zeros((1, 4, 5), np.float32)})
            self.assertEqual(real[0].shape, (1, 3, size))
            self.assert_lists(
                model, f"conv_backward_data x=1x3x{size} k=4 filter=3 {words} stride=2 {PLAIN}"
            )

    def test_training_leaves_out_the_gradient_of_the_data_itself(self):
        words = f"x=1x2x8 k=2 filter=1 pad=0 stride=1 {PLAIN}"
        forward, data, weights = (
            f"conv_{way} {words}" for way in ("forward", "backward_data", "backward_filter")
        )
        self.assert_lists(layer("Conv", [1, 2, 8], (2, 2, 1)), forward, weights, training=True)
        for op_type, lines in (("Conv", (forward, data)), ("ConvTranspose", (data, forward))):
            self.assert_lists(
                after_scaling(op_type, [1, 2, 8], (2, 2, 1)), *lines, weights, training=True
            )


class Products(Case):
    def test_a_linear_layer_is_what_pytorch_asks_for(self):
        self.assert_lists(
            layer("Gemm", [64, 256], (384, 256), (384,), transB=1),
            "matmul m=384 n=64 k=256 trans=tn dtype=f32 epilogue=bias",
        )
        self.assert_lists(
            after_scaling("Gemm", [64, 256], (384, 256), transB=1),
            "matmul m=384 n=64 k=256 trans=tn dtype=f32",
            "matmul m=256 n=64 k=384 trans=nn dtype=f32",
            "matmul m=256 n=384 k=64 trans=nt dtype=f32",
            training=True,
        )

    def test_a_turned_input_and_an_addend_that_is_no_bias(self):
        self.assert_lists(
            layer("Gemm", [5, 3], (5, 7), (3, 7), transA=1), "matmul m=7 n=3 k=5 trans=nt dtype=f32"
        )
        self.assert_lists(
            after_scaling("Gemm", [5, 3], (5, 7), transA=1),
            "matmul m=7 n=3 k=5 trans=nt dtype=f32",
            "matmul m=3 n=5 k=7 trans=tn dtype=f32",
            "matmul m=7 n=5 k=3 trans=nn dtype=f32",
            training=True,
        )

    def test_batches_broadcasts_and_vectors(self):
        for left, right, sizes, more in (
            ([2, 3, 5], (5, 7), "m=7 n=6 k=5", ""),
            ([6, 32, 48], (6, 48, 40), "m=40 n=32 k=48", " batch=6"),
            ([2, 1, 3, 5], (4, 5, 7), "m=7 n=3 k=5", " batch=8"),
            ([3, 5], (4, 5, 7), "m=7 n=3 k=5", " batch=4 stride_b=0"),
            ([5], (5,), "m=1 n=1 k=5", ""),
        ):
            self.assert_lists(
                layer("MatMul", left, right), f"matmul {sizes} trans=nn dtype=f32{more}"
            )

    def test_transposes_but_those_of_weights(self):
        nodes = [
            node("Transpose", ["w"], ["turned"]),
            node("MatMul", ["x", "turned"], ["h"]),
            node("Transpose", ["h"], ["y"], perm=[1, 2, 0]),
        ]
        self.assert_lists(
            model_of(nodes, {"x": [2, 3, 5]}, {"w": (7, 5)}),
            "matmul m=7 n=6 k=5 trans=nn dtype=f32",
            "matmul m=7 n=5 k=6 trans=nt dtype=f32",
            "transpose x=2x3x7 perm=1,2,0 dtype=f32",
            "transpose x=3x7x2 perm=2,0,1 dtype=f32",
            training=True,
        )


class Models(Case):
    def test_open_sizes(self):
        model = layer("MatMul", ["n", "tokens", 5], (5, 7))
        before = model.SerializeToString()
        for options in (
            {"batch": 2, "dims": {"tokens": 3}},
            {"dims": {"n": 2, "tokens": 3}},
            {"shapes": {"x": [2, 3, 5]}},
        ):
            self.assert_lists(model, "matmul m=7 n=6 k=5 trans=nn dtype=f32", **options)
        self.assertEqual(model.SerializeToString(), before)
        for options, cause in (
            ({}, "--batch N --dim tokens=N"),
            ({"dims": {"token": 3}}, "no symbolic size 'token'; it has n, tokens"),
            ({"batch": 2, "dims": {"n": 3}}, "both 3 and 2"),
            ({"shapes": {"x": [2]}}, "has 3 sizes, not 1"),
            ({"batch": 0}, "not from 1"),
            ({"dtype": "i8"}, "not one of f16"),
        ):
            self.assertRaisesRegex(ModelError, cause, problems, model, **options)

    def test_a_fixed_batch_changes_unless_a_reshape_may_hold_it(self):
        self.assert_lists(
            layer("MatMul", [1, 5], (5, 7)), "matmul m=7 n=9 k=5 trans=nn dtype=f32", batch=9
        )
        model = layer("Reshape", [1, 5], [1, -1])
        self.assertRaisesRegex(ModelError, "a Reshape may rely", problems, model, batch=9)

    def test_sizes_that_the_graph_computes(self):
        nodes = [
            node("Shape", ["x"], ["sizes"]),
            node("Mod", ["sizes", "limits"], ["less"]),
            node("Max", ["less", "least"], ["target"]),
            node("Expand", ["one", "target"], ["h"]),
            node("Add", ["h", "x"], ["sum"]),
            node("MatMul", ["sum", "w"], ["z"]),
        ]
        weights = {"limits": [100, 100], "least": [1, 1], "one": (1,), "w": (50, 7)}
        self.assert_lists(
            model_of(nodes, {"x": ["n", 50]}, weights),
            "matmul m=7 n=9 k=50 trans=nn dtype=f32",
            batch=9,
        )

    def test_branches_and_functions(self):
        body = [node("MatMul", ["a", "b"], ["c"])]
        function = helper.make_function(
            "local", "Layer", ["a", "b"], ["c"], body, [helper.make_opsetid("", 18)]
        )
        choice = node(
            "If",
            ["flag"],
            ["y"],
            then_branch=graph_of([node("Layer", ["x", "w"], ["t"], domain="local")], {}),
            else_branch=graph_of([node("Transpose", ["x"], ["e"])], {}),
        )
        self.assert_lists(
            model_of(
                [choice], {"x": ["n", 5]}, {"w": (5, 7), "flag": [True]}, functions=[function]
            ),
            "transpose x=3x5 perm=1,0 dtype=f32",
            "matmul m=7 n=3 k=5 trans=nn dtype=f32",
            batch=3,
        )

    def test_unusable_nodes_have_their_causes(self):
        unknown = [node("Own", ["x"], ["h"], domain="local"), node("Transpose", ["h"], ["y"])]
        whole = model_of([node("MatMul", ["x", "x"], ["y"])], {"x": [2, 2]}, elem_type=INT8)
        for model, cause in (
            (layer("Conv", [1, 3, 8], (4, 2, 3)), "Conv node 'it': the filter 4x2x3 in 1 groups"),
            (layer("Conv", [1, 2, 2], (4, 2, 3)), "larger than the padded input"),
            (layer("Conv", [1] * 6, (1,) * 6), "one to three spatial sizes"),
            (layer("Conv", [1, 2, 8], (4, 2, 3), strides=[0]), "strides=[0]"),
            (
                layer("ConvTranspose", [1, 4, 5], (4, 3, 3), output_shape=[99]),
                "no convolution leads",
            ),
            (layer("MatMul", [3, 4], (5, 7)), "3x4 and 5x7 cannot be multiplied"),
            (layer("Einsum", [3, 5], (5, 7), equation="ij,jk"), "only ONNX's own Conv"),
            (model_of(unknown, {"x": [2, 3]}), "the sizes of 'h' cannot be inferred"),
            (whole, "the type INT8"),
        ):
            self.assert_unusable(model, cause)


class Command(Case):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.path = Path(folder.name) / "model.onnx"

    def run_command(self, *options):
        return subprocess.run(
            [sys.executable, "-B", "-m", "pretune.onnx", self.path, *options],
            env={**os.environ, "PYTHONPATH": str(BUILD / "share/pretune/python")},
            text=True,
            capture_output=True,
        )

    def test_external_weights_need_not_be_there(self):
        model = layer("MatMul", ["n", "t", 50], (50, 70))
        onnx.save(model, self.path, save_as_external_data=True, location="weights")
        self.path.with_name("weights").unlink()
        run = self.run_command("--batch", "2", "--dim", "t=3", "--dtype", "F16")
        self.assertEqual(
            (run.returncode, run.stdout, run.stderr),
            (0, "matmul m=70 n=6 k=50 trans=nn dtype=f16\n", ""),
        )

    def test_refusals_are_one_line(self):
        for data, cause in (
            (None, "cannot read: No such file"),
            (b"", "not an ONNX model"),
            (layer("MatMul", [3, 5], (5, 7)).SerializeToString()[:60], "cut short"),
            (layer("MatMul", [3, 4], (5, 7)).SerializeToString(), "MatMul node 'it'"),
        ):
            if data is not None:
                self.path.write_bytes(data)
            run = self.run_command()
            self.assertEqual((run.returncode, run.stderr.count("\n")), (2, 1), run.stderr)
            self.assertIn(cause, run.stderr)
