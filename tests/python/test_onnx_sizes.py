"""The sizes that pretune.onnx is given, and those that it infers."""

from onnx_models import FLOAT, HAS_ONNX, Case, graph_of, layer, model_of, vocoder

from pretune.onnx import ModelError, problems

if HAS_ONNX:
    from onnx import helper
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

    def test_a_spectrum_of_a_signal_as_pytorch_exports_it(self):
        for inputs in (["window"], ["", "width"]):
            nodes = [node("STFT", ["x", "hop", *inputs], ["h"]), node("Transpose", ["h"], ["y"])]
            model = model_of(nodes, {"x": [3, 120]}, {"hop": 5, "window": (20,), "width": 20})
            self.assert_lists(model, "transpose x=3x21x11x2 perm=3,2,1,0 dtype=f32")

    def test_onnx_runtimes_activations_and_norms_keep_their_inputs_sizes(self):
        norm = "SkipLayerNormalization"
        nodes = [
            node("BiasGelu", ["x", "b"], ["h"], domain="com.microsoft"),
            node(norm, ["h", "x", "b"], ["normed", "", "", "sum"], domain="com.microsoft"),
            node("Add", ["normed", "sum"], ["both"]),
            node("MatMul", ["both", "w"], ["y"]),
        ]
        model = model_of(nodes, {"x": [3, 5]}, {"b": (5,), "w": (5, 7)})
        self.assert_lists(model, "matmul m=7 n=3 k=5 trans=nn dtype=f32")


class SizesThatDependOnTheData(Case):
    LINE = "matmul m=6 n=100 k=4 trans=nn dtype=f32"

    def assert_asks_for(self, model, options):
        asked = [each.cause.partition("; give ")[2] for each in problems(model).unusable]
        self.assertEqual(asked, [options])

    def test_a_size_with_a_name(self):
        self.assert_asks_for(vocoder("length"), "--dim length=N")
        self.assert_lists(vocoder("length"), self.LINE, dims={"length": 100})

    def test_a_size_without_a_name_or_with_a_made_up_one(self):
        for model in (vocoder(), vocoder("unk__12")):
            self.assert_asks_for(model, "--shape positions=N")
            self.assert_lists(model, self.LINE, shapes={"positions": [100]})
        self.assert_lists(vocoder("unk__12"), self.LINE, dims={"unk__12": 100})

    def test_a_later_tensor_serves_too(self):
        self.assert_lists(vocoder(), self.LINE, shapes={"frames": [100, 4]})

    def test_sizes_that_the_model_contradicts_are_refused(self):
        model = vocoder("length")
        model.graph.value_info.append(helper.make_tensor_value_info("frames", FLOAT, ["count", 4]))
        for options, cause in (
            ({"shapes": {"frames": [100, 5]}}, "given as 100x5, but the model makes it Nx4"),
            ({"shapes": {"positions": [1, 100]}}, "given as 1x100, but the model makes it N"),
            ({"shapes": {"positions": [9], "frames": [8, 4]}}, "the model makes it 9x4"),
            ({"dims": {"length": 9, "count": 8}}, "given as 8, but the model makes it 9"),
            ({"dims": {"unk__0": 9}}, "no symbolic size 'unk__0'; it has count, length"),
            ({"shapes": {"none": [9]}}, "no input or other tensor 'none'"),
        ):
            self.assertRaisesRegex(ModelError, cause, problems, model, **options)

    def test_the_output_of_an_unknown_operator(self):
        nodes = [node("Own", ["x"], ["h"], domain="local"), node("MatMul", ["h", "w"], ["y"])]
        model = model_of(nodes, {"x": [3]}, {"w": (4, 6)})
        self.assertIn("give --shape h=AxB...", problems(model).unusable[1].cause)
        listing = problems(model, shapes={"h": [100, 4]})
        self.assertEqual((listing.problems, len(listing.unusable)), ([self.LINE], 1))

    def test_a_tensor_that_a_loop_carries(self):
        body = graph_of([node("MatMul", ["state", "w"], ["next"])], {"state": None})
        flags = [helper.make_tensor_value_info(*each, []) for each in (("turn", 7), ("more", 9))]
        body = helper.make_graph(body.node, "body", [*flags, *body.input], [flags[1], *body.output])
        loop = node("Loop", ["turns", "", "x"], ["y"], body=body)
        model = model_of([loop], {"x": [3, 4]}, {"w": (4, 4), "turns": 2})
        self.assert_asks_for(model, "--shape state=AxB...")
        self.assert_lists(model, "matmul m=4 n=3 k=4 trans=nn dtype=f32", shapes={"state": [3, 4]})

    def test_a_random_size_is_not_drawn(self):
        model = vocoder()
        model.graph.input.pop()
        model.graph.node.insert(0, node("RandomUniform", [], ["durations"], shape=[5], high=9.0))
        self.assert_asks_for(model, "--shape positions=N")

    def test_a_size_is_traced_through_a_tensor_of_unknown_rank(self):
        nodes = [
            node("Unique", ["counts"], ["wanted"]),
            node("Reshape", ["x", "wanted"], ["h"]),
            node("Shape", ["h"], ["sizes"]),
            node("ReduceMax", ["sizes"], ["most"], keepdims=0),
            node("Range", ["zero", "most", "one"], ["steps"]),
            node("Transpose", ["steps"], ["y"]),
        ]
        model = model_of(nodes, {"x": [6], "counts": [3]}, {"zero": 0, "one": 1}, elem_type=7)
        self.assert_asks_for(model, "--shape wanted=N")
