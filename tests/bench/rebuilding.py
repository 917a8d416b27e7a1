"""A job that calls cuDNN as ONNX Runtime does, through the package nvidia-cudnn-frontend.

Each convolution remembers only its last input size. For any other it builds its graph anew, asks
the heuristics in mode B, and builds the first plan.
"""

from typing import Any

import cudnn
import torch
from torch import Tensor, nn

CHANNELS = 256
# Each layer's filter length, dilation and groups.
LAYERS = [(3, 1, 1), (3, 3, 1), (7, 1, 1), (7, 3, 1), (11, 1, 1), (1, 1, 1), (31, 1, CHANNELS)] * 2


class Convolution:
    def __init__(self, layer: nn.Conv2d, handle: Any) -> None:
        self.layer = layer
        self.handle = handle
        self.length = 0

    def build(self, x: Tensor) -> None:
        graph = cudnn.pygraph(
            io_data_type=cudnn.data_type.HALF,
            compute_data_type=cudnn.data_type.FLOAT,
            handle=self.handle,
        )
        self.x, self.w = (
            graph.tensor(dim=each.shape, stride=each.stride()) for each in (x, self.layer.weight)
        )
        self.y = graph.conv_fprop(
            self.x, self.w, padding=self.layer.padding, stride=(1, 1), dilation=self.layer.dilation
        )
        self.y.set_output(True).set_dim(x.shape).set_stride(x.stride())
        graph.validate()
        graph.build_operation_graph()
        graph.create_execution_plans([cudnn.heur_mode.B])
        graph.check_support()
        graph.build_plans()
        self.graph, self.length = graph, x.shape[-1]

    def __call__(self, x: Tensor) -> Tensor:
        if x.shape[-1] != self.length:
            self.build(x)
        y = torch.empty_like(x)
        workspace = torch.empty(self.graph.get_workspace_size(), dtype=torch.uint8, device=x.device)
        buffers = {self.x: x, self.w: self.layer.weight, self.y: y}
        self.graph.execute(buffers, workspace, handle=self.handle)
        return y


def layer_of(taps: int, dilation: int, groups: int) -> nn.Module:
    padding = (0, dilation * (taps // 2))
    layer = nn.Conv2d(CHANNELS, CHANNELS, (1, taps), 1, padding, (1, dilation), groups, bias=False)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    return layer.to(torch.float16, memory_format=torch.channels_last).requires_grad_(False)


class Rebuilding:
    def __init__(self) -> None:
        self.model = nn.Sequential(*(layer_of(*each) for each in LAYERS))
        handle = cudnn.create_handle()
        self.convolutions = [Convolution(layer, handle) for layer in self.model]

    def resize(self, size: int) -> None:
        self.input = torch.randn(1, 1, size, CHANNELS, dtype=torch.float16).permute(0, 3, 1, 2)

    def step(self) -> Tensor:
        x = self.input
        if x.dtype == torch.float32:
            return self.model(x)
        for convolution in self.convolutions:
            x = convolution(x)
        return x

    def widen(self) -> None:
        self.model.float()
        self.input = self.input.float()
