"""What is known of the operators that give no lines.

An operator is passed over only if it is listed here as holding no product and no convolution.
So one from a later operator set, or from another vendor, is named and cannot go missing.
"""

from onnx import NodeProto

MICROSOFT = "com.microsoft"

# The subgraphs of If, Loop, Scan and SequenceMap are read like any other graph.
STANDARD_WITHOUT_PRODUCTS = """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization
    Bernoulli BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor BlackmanWindow Cast
    CastLike Ceil Celu CenterCropPad Clip Col2Im Compress Concat ConcatFromSequence Constant
    ConstantOfShape Cos Cosh CumProd CumSum DFT DepthToSpace DequantizeLinear DequantizePacked Det
    Div Dropout DynamicQuantizeLinear Elu Equal Erf Exp Expand Expm1 EyeLike Flatten Floor Gather
    GatherElements GatherND GeGLU Gelu GlobalAveragePool GlobalLpPool GlobalMaxPool Greater
    GreaterOrEqual GridSample GroupNormalization HammingWindow HannWindow HardSigmoid HardSwish
    Hardmax Identity If ImageDecoder InstanceNormalization IsInf IsNaN LRN LayerNormalization
    LeakyRelu Less LessOrEqual Log Log1p LogCumSumExp LogSoftmax Loop LpNormalization LpPool Max
    MaxPool MaxRoiPool MaxUnpool Mean MeanVarianceNormalization MelWeightMatrix Min Mish Mod Mul
    Multinomial Neg NegativeLogLikelihoodLoss NonMaxSuppression NonZero Not OneHot Optional
    OptionalGetElement OptionalHasElement Or PRelu Pack Pad Pow QuantizeLinear RMSNormalization
    RandomNormal RandomNormalLike RandomUniform RandomUniformLike Range Reciprocal ReduceL1
    ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    ReduceSumSquare RegexFullMatch Relu Reshape Resize ReverseSequence RoiAlign RotaryEmbedding
    Round STFT Scan Scatter ScatterElements ScatterND Selu SequenceAt SequenceConstruct
    SequenceEmpty SequenceErase SequenceInsert SequenceLength SequenceMap Shape Shrink Sigmoid Sign
    Sin Sinh Size Slice Softmax SoftmaxCrossEntropyLoss Softplus Softsign SpaceToDepth Split
    SplitToSequence Sqrt Squeeze StringConcat StringNormalizer StringSplit Sub Sum SwiGLU Swish Tan
    Tanh TensorScatter TfIdfVectorizer ThresholdedRelu Tile TopK Trilu Unique Unpack Unsqueeze
    Upsample Where Xor
"""

# These are ONNX Runtime's own, so onnx infers nothing for them. They hold no product, and their
# first output has the type and the sizes of their first input.
SIZE_KEEPING = {
    "": "MemcpyFromHost MemcpyToHost SimplifiedLayerNormalization",
    MICROSOFT: """
        BiasAdd BiasDropout BiasGelu BiasSoftmax FastGelu Gelu GroupNorm QuickGelu RotaryEmbedding
        SkipGroupNorm SkipLayerNormalization SkipSimplifiedLayerNormalization Trilu
    """,
}

WITHOUT_PRODUCTS = {
    "": STANDARD_WITHOUT_PRODUCTS,
    "ai.onnx.ml": """
        ArrayFeatureExtractor Binarizer CastMap CategoryMapper DictVectorizer FeatureVectorizer
        Imputer LabelEncoder Normalizer OneHotEncoder Scaler TreeEnsemble TreeEnsembleClassifier
        TreeEnsembleRegressor ZipMap
    """,
    "ai.onnx.preview.training": "Adagrad Adam Momentum",
    MICROSOFT: """
        BiasSplitGelu DequantizeLinear EmbedLayerNormalization GatherBlockQuantized QuantizeLinear
    """,
}

# This table changes only the message. These would be named without it too.
WITH_PRODUCTS = {
    "": """
        AffineGrid Attention CausalConvWithState ConvInteger DeformConv Einsum GRU GroupedMatMul
        LSTM LinearAttention MatMulInteger QLinearConv QLinearMatMul RNN
    """,
    "ai.onnx.ml": "LinearClassifier LinearRegressor SVMClassifier SVMRegressor",
    "ai.onnx.preview": "FlexAttention",
    "ai.onnx.preview.training": "Gradient",
    MICROSOFT: """
        Attention DynamicQuantizeMatMul FusedConv FusedGemm GroupQueryAttention MatMulNBits MoE
        MultiHeadAttention NhwcConv QAttention QGemm QMoE
    """,
}


def operators_in(table: dict[str, str]) -> set[tuple[str, str]]:
    return {(domain, name) for domain, names in table.items() for name in names.split()}


_PASSED_OVER = operators_in(WITHOUT_PRODUCTS) | operators_in(SIZE_KEEPING)
_NOT_READ = operators_in(WITH_PRODUCTS)


def is_passed_over(node: NodeProto) -> bool:
    return (node.domain, node.op_type) in _PASSED_OVER


def why_not_read(node: NodeProto) -> str:
    way_out = "`pretune run --record` lists what a run asks for"
    if (node.domain, node.op_type) in _NOT_READ:
        return f"its products or convolutions are not read; {way_out}"
    domain = f" of the domain {node.domain!r}" if node.domain else ""
    return f"this operator{domain} is not known, and may hold a product; {way_out}"
