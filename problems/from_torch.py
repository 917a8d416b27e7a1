"""Makes a list of this folder: python from_torch.py NAME | pretune problems -.

It runs the model on PyTorch's meta device, which needs no GPU and no weights, and writes down each
convolution and matrix product that reaches the dispatcher. It needs torchvision and transformers.
"""

import sys
from collections.abc import Callable
from typing import Any

import torch
import torchvision
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten


def joined(sizes: Any) -> str:
    return "x".join(map(str, sizes))


def conv_words(x: Any, w: Any, stride: Any, pad: Any, dilation: Any, groups: int) -> str:
    return (
        f"x={joined(x.shape)} k={w.shape[0]} filter={joined(w.shape[2:])} pad={joined(pad)} "
        f"stride={joined(stride)} dilation={joined(dilation)} groups={groups} "
        "dtype=bf16 layout=nhwc"
    )


def matmul_line(left: Any, right: Any) -> str:
    """BLAS is column-major, so its A is the right operand."""
    words = f"matmul m={right.shape[1]} n={left.shape[0]} k={left.shape[1]} dtype=bf16"
    trans = ""
    for name, operand in (("lda", right), ("ldb", left)):
        turned = operand.stride(1) != 1
        trans += "nt"[turned]
        words += f" {name}={operand.stride(int(turned))}"
    return f"{words} trans={trans}"


class Trace(TorchDispatchMode):  # type: ignore[misc]
    def __torch_dispatch__(self, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        if function == aten.convolution.default:
            print("conv_forward", conv_words(args[0], args[1], args[3], args[4], args[5], args[8]))
        elif function == aten.convolution_backward.default:
            words = conv_words(args[1], args[2], args[4], args[5], args[6], args[9])
            for gradient, is_wanted in zip(("data", "filter"), args[10], strict=False):
                if is_wanted:
                    print(f"conv_backward_{gradient}", words)
        elif function == aten.mm.default:
            print(matmul_line(args[0], args[1]))
        elif function == aten.addmm.default:
            print(matmul_line(args[1], args[2]), "epilogue=bias")
        return function(*args, **(kwargs or {}))


def train_on_images(name: str, batch: int) -> None:
    model = torchvision.models.get_model(name).to(torch.bfloat16, memory_format=torch.channels_last)
    images = torch.empty(
        batch, 3, 224, 224, dtype=torch.bfloat16, memory_format=torch.channels_last
    )
    with Trace():
        model(images).square().sum().backward()


def train_bert() -> None:
    model = transformers.BertForMaskedLM(transformers.BertConfig()).to(torch.bfloat16)
    with Trace():
        model(torch.zeros(32, 128, dtype=torch.long)).logits.square().sum().backward()


def serve_llama() -> None:
    config = transformers.LlamaConfig(
        vocab_size=128256, hidden_size=4096, intermediate_size=14336, num_key_value_heads=8
    )
    model = transformers.LlamaForCausalLM(config).to(torch.bfloat16)
    with Trace(), torch.no_grad():
        for batch, tokens in ((1, 2048), (1, 1), (8, 1), (32, 1)):
            model(torch.zeros(batch, tokens, dtype=torch.long), logits_to_keep=1)


MODELS: dict[str, Callable[[], None]] = {
    "mobilenet-v2": lambda: train_on_images("mobilenet_v2", 128),
    "convnext-t": lambda: train_on_images("convnext_tiny", 64),
    "vit-b16": lambda: train_on_images("vit_b_16", 32),
    "bert-base": train_bert,
    "llama3-8b": serve_llama,
}

if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in MODELS:
        sys.exit(f"usage: from_torch.py {'|'.join(MODELS)}")
    with torch.device("meta"):
        MODELS[sys.argv[1]]()
