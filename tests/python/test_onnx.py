"""What pretune.onnx reads of a model, what it names as unusable, and its command."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from onnx_models import BUILD, HAS_ONNX, INT8, Case, graph_of, layer, model_of

if HAS_ONNX:
    import onnx
    from onnx import helper
    from onnx.helper import make_node as node


class Models(Case):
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
