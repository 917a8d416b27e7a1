"""pretune from Python. `pretune.onnx` lists the problems of an ONNX model."""
