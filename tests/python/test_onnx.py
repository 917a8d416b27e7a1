"""What pretune.onnx reads of a model, what it names as unusable, and its command."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from onnx_models import BUILD, HAS_ONNX, INT8, Case, graph_of, layer, model_of, vocoder

from pretune.onnx import problems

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
        unknown = [node("NonZero", ["x"], ["h"]), node("Transpose", ["h"], ["y"])]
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
            (model_of(unknown, {"x": [2, 3]}), "the sizes of 'h' cannot be inferred"),
            (whole, "the type INT8"),
        ):
            self.assert_unusable(model, cause)

    def test_no_line_is_over_the_limits_of_a_problem(self):
        crop = [node("Pad", ["x", "pads"], ["h"]), node("Transpose", ["h"], ["y"])]
        for model, cause in (
            (layer("MatMul", [2**21, 2**20, 1], (1, 1)), "has a size over 2^40"),
            (layer("MatMul", [2**40, 1], (1, 65)), "takes over 256 TiB"),
            (layer("Conv", [2**40, 1, 1], (65, 1, 1)), "takes over 256 TiB"),
            (layer("Conv", [1, 1, 1], (1, 1, 1), strides=[2**20 + 1]), "the limit of 2^20"),
            (layer("Transpose", [2**40, 65]), "takes over 256 TiB"),
            (model_of(crop, {"x": [2, 3]}, {"pads": [0, -9, 0, 0]}), "cannot be inferred"),
        ):
            self.assert_unusable(model, cause)
        self.assert_lists(
            layer("Transpose", [2**40, 64]), f"transpose x={2**40}x64 perm=1,0 dtype=f32"
        )


class NothingIsIgnored(Case):
    def test_operators_that_hold_products_are_named(self):
        names = "Attention LSTM GRU RNN Einsum DeformConv MatMulInteger GroupedMatMul"
        for op_type in names.split():
            self.assert_unusable(
                layer(op_type, [2, 2, 4], (2, 2, 4), (2, 2, 4), opset=29),
                f"{op_type} node 'it': its products or convolutions are not read",
            )

    def test_the_rest_of_such_a_model_is_listed(self):
        nodes = [
            node("MatMul", ["x", "w"], ["h"]),
            node("GroupQueryAttention", ["h"], ["y"], domain="com.microsoft"),
        ]
        listing = problems(model_of(nodes, {"x": [3, 5]}, {"w": (5, 7)}))
        self.assertEqual(listing.problems, ["matmul m=7 n=3 k=5 trans=nn dtype=f32"])
        self.assertEqual([each.op_type for each in listing.unusable], ["GroupQueryAttention"])

    def test_unknown_operators_are_named(self):
        for op_type, domain in (("Later", ""), ("Relu", "local"), ("MatMul", "local")):
            self.assert_unusable(
                layer(op_type, [3, 5], (5, 7), domain=domain), "not known, and may hold a product"
            )
        self.assert_lists(layer("BiasGelu", [3, 5], (5,), domain="com.microsoft"))

    def test_every_operator_of_the_installed_onnx_is_known(self):
        from pretune.onnx._catalog import is_passed_over, why_not_read
        from pretune.onnx._operators import OPERATORS

        for schema in onnx.defs.get_all_schemas_with_history():
            each = node(schema.name, [], [], domain=schema.domain)
            if (schema.domain, schema.name) not in OPERATORS and not is_passed_over(each):
                self.assertNotIn("not known", why_not_read(each), schema.name)
            if (schema.domain, schema.name) in OPERATORS:
                known = OPERATORS[schema.domain, schema.name].attribute_types
                self.assertLessEqual(set(schema.attributes), set(known), schema.name)

    def test_a_small_product_of_constants_is_not_computed_away(self):
        nodes = [node("Einsum", ["w", "w"], ["y"], equation="ij,jk->ik")]
        self.assert_unusable(model_of(nodes, {}, {"w": (2, 2)}), "Einsum node 'y'")

    def test_all_of_a_node_is_understood(self):
        x, w = [1, 2, 8], (4, 2, 3)
        twice = layer("Conv", x, w, group=1)
        twice.graph.node[0].attribute.append(helper.make_attribute("group", 2))
        mixed = layer("MatMul", [3, 5], (5, 7))
        mixed.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
        for model, cause in (
            (layer("Conv", x, w, channels_last=1), "attribute 'channels_last' is not known"),
            (layer("MatMul", [5, 5], (5, 5), transB=1), "attribute 'transB' is not known"),
            (layer("Conv", x, w, group="two"), "'group' holds no value of the type INT"),
            (layer("Conv", x, w, kernel_shape=[5]), "kernel_shape is not that of its filter, 3"),
            (layer("Conv", x, w, pads=[1, 1], auto_pad="VALID"), "both pads and auto_pad"),
            (layer("ConvTranspose", [1, 4, 8], w, output_shape=[1, 10]), "is not 1 numbers"),
            (layer("MatMul", [3, 5], (5, 7), (7,)), "it has 3 inputs"),
            (layer("MatMul", [3, 5], (5, 7), opset=1000), "its operator set is 1000"),
            (twice, "the attribute 'group' twice"),
            (mixed, "two types, FLOAT16 and FLOAT"),
        ):
            self.assert_unusable(model, cause)

    def test_lists_of_subgraphs_and_training_steps(self):
        body = graph_of([node("MatMul", ["x", "w"], ["t"])], {})
        model = layer("Own", [3, 5], (5, 7), domain="local", bodies=[body])
        model.training_info.add().algorithm.CopyFrom(body)
        listing = problems(model)
        self.assertEqual(listing.problems, ["matmul m=7 n=3 k=5 trans=nn dtype=f32"])
        self.assertEqual([each.op_type for each in listing.unusable], ["Own", "TrainingInfo"])

    def test_weights_of_a_later_type_are_named(self):
        model = layer("MatMul", [3, 5], (5, 7))
        model.graph.initializer[0].data_type = 99
        self.assert_unusable(model, "two types, FLOAT and number 99")

    def test_sparse_weights_and_the_long_name_of_the_domain(self):
        model = layer("MatMul", [3, 5], (1,), domain="ai.onnx")
        model.graph.sparse_initializer.add(values=model.graph.initializer.pop(), dims=[5, 7])
        self.assert_lists(model, "matmul m=7 n=3 k=5 trans=nn dtype=f32")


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

    def test_a_models_text_stays_text(self):
        odd = "a\x1b[2J\n\u202eb"
        for model, options in (
            (layer(odd, [3, 5], domain="local"), ()),
            (layer("Relu", [3, 5], domain=odd), ()),
            (layer("Relu", [3, odd]), ()),
            (layer("Relu", [3, odd]), ("--dim", "other=1")),
        ):
            onnx.save(model, self.path)
            run = self.run_command(*options)
            self.assertEqual(run.returncode, 2)
            self.assertTrue(run.stderr.removesuffix("\n").isprintable(), run.stderr)
            self.assertIn(r"a\x1b[2J\n\u202eb", run.stderr)

    def test_a_name_that_is_not_text_is_refused(self):
        data = layer("Relu", [3, "tokens"]).SerializeToString()
        self.path.write_bytes(data.replace(b"tokens", b"tok\xffns"))
        run = self.run_command()
        self.assertEqual((run.returncode, run.stderr.count("\n")), (2, 1), run.stderr)
        self.assertIn("is not UTF-8", run.stderr)

    def test_the_option_in_a_message_can_be_pasted_into_a_shell(self):
        for name in ("/dec/Range_output_0", "onnx::Range_7", "it's $a (b)=c", "-x", "a\x1b'\\é"):
            onnx.save(vocoder(positions=name), self.path)
            options = self.run_command().stderr.partition("; give ")[2].replace("=N", "=100")
            words = subprocess.check_output(["bash", "-c", rf"printf '%s\0' {options}"], text=True)
            run = self.run_command(*words.split("\0")[:-1])
            self.assertEqual(
                (run.returncode, run.stdout), (0, "matmul m=6 n=100 k=4 trans=nn dtype=f32\n"), name
            )
