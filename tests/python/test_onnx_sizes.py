"""The sizes that pretune.onnx is given, and those that it infers."""

from onnx_models import HAS_ONNX, Case, layer, model_of

from pretune.onnx import ModelError, problems

if HAS_ONNX:
    from onnx.helper import make_node as node


class Sizes(Case):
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
            ({"dims": {"tokens": -1}}, "-1 for 'tokens' is not from 0"),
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

    def test_sizes_are_computed_by_the_models_own_operator_set(self):
        for opset in (7, 9, 10, 11, 12, 13, 18):
            axes, attributes = (["axes"], {}) if opset >= 13 else ([], {"axes": [0]})
            first = (
                node("Slice", ["sizes", "axes", "one"], ["first"])
                if opset >= 10
                else node("Slice", ["sizes"], ["first"], starts=[0], ends=[1])
            )
            nodes = [
                node("Shape", ["x"], ["sizes"]),
                first,
                node("Squeeze", ["first", *axes], ["count"], **attributes),
                node("Unsqueeze", ["count", *axes], ["rows"], **attributes),
                node("Concat", ["rows", "rest"], ["target"], axis=0),
                node("Reshape", ["x", "target"], ["flat"]),
                node("MatMul", ["flat", "w"], ["y"]),
            ]
            weights = {"axes": [0], "one": [1], "rest": [-1], "w": (16, 8)}
            with self.subTest(opset=opset):
                self.assert_lists(
                    model_of(nodes, {"x": ["n", 4, 4]}, weights, opset=opset),
                    "matmul m=8 n=2 k=16 trans=nn dtype=f32",
                    batch=2,
                )

    def test_a_decoder_reads_its_prompt_with_an_empty_past(self):
        nodes = [
            node("Transpose", ["past"], ["nothing"], perm=[0, 2, 1]),
            node("MatMul", ["x", "nothing"], ["no_scores"]),
            node("Concat", ["past", "x"], ["keys"], axis=1),
            node("MatMul", ["keys", "w"], ["y"]),
        ]
        model = model_of(nodes, {"x": [1, 32, 16], "past": [1, "length", 16]}, {"w": (16, 8)})
        for options in ({"dims": {"length": 0}}, {"shapes": {"past": [1, 0, 16]}}):
            self.assert_lists(model, "matmul m=8 n=32 k=16 trans=nn dtype=f32", **options)
