"""The lines of pretune.onnx are the calls of ONNX Runtime's CUDA provider, after its fusions."""

from onnx_models import HAS_ONNX, PLAIN, Case, graph_of, layer, model_of

from pretune.onnx import problems

if HAS_ONNX:
    from onnx.helper import make_node as node


def product(words):
    return f"matmul {words} dtype=f32"


class Convolutions(Case):
    def test_alignment_is_the_frontends_and_the_bias_is_added_apart(self):
        self.assert_lists(
            layer("Conv", [1, 2, 8, 8], (4, 2, 3, 3), (4,)),
            f"conv_forward x=1x2x8x8 k=4 filter=3x3 pad=0 stride=1 {PLAIN} align=16",
        )

    def test_one_dimension_is_the_height(self):
        self.assert_lists(
            layer("Conv", [1, 4, 100], (4, 4, 3), pads=[2, 2], dilations=[2]),
            "conv_forward x=1x4x100x1 k=4 filter=3x1 pad=2x0 stride=1 dilation=2x1 groups=1 "
            "dtype=f32 layout=nchw align=16",
        )

    def test_only_a_pad_of_zeros_becomes_padding(self):
        apart = "x=1x2x9x11 k=4 filter=3x3 pad=1"
        fused = "x=1x2x8x8 k=4 filter=3x3 pad=1x2 post_pad=2x3"
        pads = [0, 0, 0, 1, 0, 0, 1, 2]
        for pad, opset, words in (
            (node("Pad", ["x", "pads"], ["h"]), 18, fused),
            (node("Pad", ["x", "pads", "zero"], ["h"]), 18, fused),
            (node("Pad", ["x"], ["h"], pads=pads), 10, fused),
            (node("Pad", ["x"], ["h"], pads=pads, value=1.0), 10, apart),
            (node("Pad", ["x", "pads"], ["h"], mode="reflect"), 18, apart),
            (node("Pad", ["x", "pads", ""], ["h"]), 18, apart),
        ):
            nodes = [pad, node("Conv", ["h", "w"], ["y"], pads=[1] * 4)]
            weights = {"pads": pads, "zero": (), "w": (4, 2, 3, 3)}
            self.assert_lists(
                model_of(nodes, {"x": [1, 2, 8, 8]}, weights, opset=opset),
                f"conv_forward {words} stride=1 {PLAIN} align=16",
            )


class Products(Case):
    def assert_products(self, model, *lines, **options):
        listing = problems(model, **options)
        transposes = [line for line in listing.problems if line.startswith("transpose")]
        self.assert_lists(model, *transposes, *lines, **options)

    def test_a_bias_is_a_product_of_its_own(self):
        main, spread = product("m=7 n=3 k=5 trans=tn"), product("m=7 n=3 k=1 trans=nn")
        for addend, beta, lines in (
            ((7,), 1.0, [spread, main]),
            ((1, 7), 0.5, [spread, main]),
            ((3, 1), 1.0, [spread, main]),
            ((3, 7), 1.0, [main]),
            ((1,), 1.0, [main]),
            ((7,), 0.0, [main]),
        ):
            self.assert_lists(layer("Gemm", [3, 5], (7, 5), addend, transB=1, beta=beta), *lines)

    def test_matmul_and_add_are_a_gemm_unless_a_batch_is_open(self):
        nodes = [node("MatMul", ["x", "w"], ["h"]), node("Add", ["b", "h"], ["y"])]
        main, spread = product("m=7 n=6 k=5 trans=nn"), product("m=7 n=6 k=1 trans=nn")
        for x, batch, lines in (
            (["n", 5], 6, [spread, main]),
            ([2, 3, 5], 2, [spread, main]),
            (["n", 3, 5], 2, [main]),
        ):
            model = model_of(nodes, {"x": x}, {"w": (5, 7), "b": (7,)})
            self.assert_lists(model, *lines, batch=batch)

    def test_a_transposed_operand_is_read_in_place(self):
        for stored, perm, trans, more in (
            ([2, 7, 5], [0, 2, 1], "tn", ""),
            ([5, 2, 7], [1, 0, 2], "nn", " lda=14 stride_a=7"),
            ([7, 2, 5], [1, 2, 0], "tn", " lda=10 stride_a=5"),
            ([7, 5, 2], [2, 1, 0], "nn", ""),
        ):
            nodes = [node("Transpose", ["k"], ["t"], perm=perm), node("MatMul", ["q", "t"], ["y"])]
            self.assert_products(
                model_of(nodes, {"q": [2, 3, 5], "k": stored}),
                product(f"m=7 n=3 k=5 trans={trans}") + f" batch=2{more}",
            )

    def test_a_scaled_and_transposed_input_is_not_flattened(self):
        nodes = [
            node("Transpose", ["x"], ["t"], perm=[0, 2, 1]),
            node("Div", ["t", "scale"], ["h"]),
            node("MatMul", ["h", "w"], ["y"]),
        ]
        self.assert_products(
            model_of(nodes, {"x": [2, 5, 3]}, {"scale": (), "w": (5, 7)}),
            product("m=7 n=3 k=5 trans=nt") + " batch=2 stride_a=0",
        )

    def test_a_transpose_undoes_that_of_a_gemm(self):
        nodes = [node("Transpose", ["x"], ["t"]), node("Gemm", ["t", "w"], ["y"], transA=1)]
        self.assert_products(
            model_of(nodes, {"x": [3, 5]}, {"w": (5, 7)}), product("m=7 n=3 k=5 trans=nn")
        )

    def test_weights_are_transposed_beforehand(self):
        nodes = [node("Transpose", ["w"], ["t"]), node("MatMul", ["x", "t"], ["y"])]
        model = model_of(nodes, {"x": ["n", 5]}, {"w": (70, 5)})
        self.assert_lists(model, product("m=70 n=3 k=5 trans=nn"), batch=3)

    def test_two_branches_may_use_the_same_names(self):
        multiply = node("MatMul", ["x", "t"], ["y"])
        turned = graph_of([node("Transpose", ["x"], ["t"]), multiply], {})
        plain = graph_of([node("Relu", ["x"], ["t"]), multiply], {})
        choice = node("If", ["flag"], ["z"], else_branch=turned, then_branch=plain)
        self.assert_products(
            model_of([choice], {"x": [4, 4]}, {"flag": [True]}),
            product("m=4 n=4 k=4 trans=tn"),
            product("m=4 n=4 k=4 trans=nn"),
        )

    def test_a_model_that_the_runtime_has_optimized(self):
        flags = {"transA": 1, "transBatchA": 1, "alpha": 0.5}
        nodes = [
            node("FusedMatMul", ["q", "k"], ["h"], domain="com.microsoft", **flags),
            node("MatMul", ["h", "w"], ["y"]),
        ]
        self.assert_lists(
            model_of(nodes, {"q": [5, 2, 3], "k": [2, 5, 7]}, {"w": (7, 4)}),
            product("m=7 n=3 k=5 trans=nt") + " batch=2 ldb=6 stride_b=3",
            product("m=4 n=6 k=7 trans=nn"),
        )
