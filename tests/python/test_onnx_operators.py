"""The problems that pretune.onnx gives for each operator."""

from onnx_models import HAS_ONNX, PLAIN, Case, after_scaling, layer, model_of

if HAS_ONNX:
    import numpy as np
    from onnx.helper import make_node as node
    from onnx.reference import ReferenceEvaluator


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
            "groups=2 dtype=bf16 layout=nhwc align=16",
            dtype="bf16",
            layout="nhwc",
        )

    def test_auto_pad(self):
        pads = {
            "SAME_UPPER": "pad=0 post_pad=1x0",
            "SAME_LOWER": "pad=1x0 post_pad=0",
            "VALID": "pad=0",
        }
        for mode, words in pads.items():
            self.assert_lists(
                layer("Conv", [1, 2, 8], (4, 2, 3), strides=[2], auto_pad=mode),
                f"conv_forward x=1x2x8x1 k=4 filter=3x1 {words} stride=2x1 {PLAIN} align=16",
            )

    def test_a_transposed_one_is_the_data_gradient_from_its_real_output(self):
        for attributes, size, words in (
            ({"pads": [1, 1], "output_padding": [1]}, 10, "pad=1x0"),
            ({"auto_pad": "SAME_UPPER"}, 10, "pad=0 post_pad=1x0"),
            ({"output_shape": [12]}, 12, "pad=0"),
        ):
            model = layer("ConvTranspose", [1, 4, 5], (4, 3, 3), strides=[2], **attributes)
            real = ReferenceEvaluator(model).run(None, {"x": np.zeros((1, 4, 5), np.float32)})
            self.assertEqual(real[0].shape, (1, 3, size))
            self.assert_lists(
                model,
                f"conv_backward_data x=1x3x{size}x1 k=4 filter=3x1 {words} stride=2x1 "
                f"{PLAIN} align=16",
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
            "matmul m=256 n=384 k=64 trans=nt dtype=f32",
            training=True,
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

    def test_the_left_input_of_a_gemm_has_any_rank_since_opset_29(self):
        for left, words in (([2, 3, 5], "m=7 n=6 k=5"), ([5], "m=7 n=1 k=5")):
            self.assert_lists(
                layer("Gemm", left, (7, 5), transB=1, opset=29),
                f"matmul {words} trans=tn dtype=f32",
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
