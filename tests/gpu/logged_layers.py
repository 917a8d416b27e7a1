"""A program for tests/gpu/formats.c to log: logged_layers.py [graphs]."""

import atexit
import sys
import time

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel


def ones(*sizes, dtype=torch.float16):
    return torch.ones(sizes, device="cuda", dtype=dtype, requires_grad=True)


def train(output):
    output.backward(torch.ones_like(output))


atexit.register(time.sleep, 0.2)  # as in torch_cases.py
images = ones(4, 8, 32, 32).contiguous(memory_format=torch.channels_last)
conv = nn.Conv2d(8, 16, 3, padding=1).to("cuda", torch.float16, memory_format=torch.channels_last)
train(conv(images))
nn.Conv1d(4, 8, 3, stride=2, groups=2).cuda()(ones(2, 4, 17, dtype=torch.float32))
train(nn.Linear(256, 384).to("cuda", torch.bfloat16)(ones(64, 256, dtype=torch.bfloat16)))
torch.bmm(ones(6, 32, 48), ones(6, 48, 40))
torch.mm(ones(24, 64, dtype=torch.float32)[:, :40], ones(40, 56, dtype=torch.float32))
if sys.argv[1:] == ["graphs"]:
    with torch.no_grad(), sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        torch.cudnn_convolution_relu(images, conv.weight, conv.bias, (1, 1), (1, 1), (1, 1), 1)
        nn.functional.scaled_dot_product_attention(*ones(3, 2, 4, 128, 64), is_causal=True)
torch.cuda.synchronize()
