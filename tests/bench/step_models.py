"""The models of steps.py, as their libraries make them, with random weights and inputs.

Looking a model up in MODELS and calling that imports what it needs, and makes no CUDA context.
Calling the result builds the model on the default device.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor, nn

IMAGE = (3, 224, 224)
VOLUMES = (2, 1, 128, 128, 128)
UNET_WIDTHS = (32, 64, 128, 256)
UNET_CLASSES = 4
F16_LOSS_SCALE = 4096.0
CACHED_TOKENS = 128
LLAMA_2048 = {
    "num_hidden_layers": 8,
    "hidden_size": 2048,
    "intermediate_size": 5632,
    "num_attention_heads": 16,
    "vocab_size": 32000,
}
LLAMA_3_8B_WIDTHS = {
    "num_hidden_layers": 16,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
}


class Workload(Protocol):
    model: nn.Module

    def step(self) -> Tensor:
        """Returns the output, and leaves any gradients in the parameters."""

    def widen(self) -> None:
        """Makes the following steps compute in f32."""


Builder = Callable[[], Workload]


@dataclass
class Training:
    """The forward and backward passes, under autocast with f32 weights."""

    model: nn.Module
    output_and_loss: Callable[[], tuple[Tensor, Tensor]]
    dtype: torch.dtype = torch.bfloat16
    is_wide: bool = False

    def step(self) -> Tensor:
        self.model.zero_grad()
        with torch.autocast("cuda", self.dtype, enabled=not self.is_wide):
            output, loss = self.output_and_loss()
        (loss * F16_LOSS_SCALE if self.dtype == torch.float16 else loss).backward()
        return output.detach()

    def widen(self) -> None:
        self.is_wide = True


class Decoding:
    """One token for each row, with bf16 weights and a cache of random keys and values."""

    def __init__(self, make: Any, config: Any, cache: Any, batch_size: int) -> None:
        torch.set_default_dtype(torch.bfloat16)
        self.model = make(config).eval()
        shape = (2, batch_size, config.num_key_value_heads, CACHED_TOKENS, config.head_dim)
        self.past = [torch.randn(shape) for _ in range(config.num_hidden_layers)]
        torch.set_default_dtype(torch.float32)
        self.tokens = torch.randint(config.vocab_size, (batch_size, 1))
        self.cache = cache(config=config)
        for index, (keys, values) in enumerate(self.past):
            self.cache.update(keys, values, index)

    def step(self) -> Tensor:
        for layer, (keys, values) in zip(self.cache.layers, self.past, strict=True):
            layer.keys, layer.values = keys, values
        with torch.no_grad():
            return self.model(input_ids=self.tokens, past_key_values=self.cache).logits

    def widen(self) -> None:
        self.model.float()
        self.past = [pair.float() for pair in self.past]


def two_convolutions(inputs: int, width: int) -> nn.Module:
    layers = []
    for channels in (inputs, width):
        convolution = nn.Conv3d(channels, width, 3, padding=1, bias=False)
        layers += [convolution, nn.InstanceNorm3d(width, affine=True), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class UNet(nn.Module):  # type: ignore[misc]
    """One level of a 3-D U-Net, with the levels below it."""

    def __init__(self, inputs: int, width: int, below: int, *deeper: int) -> None:
        super().__init__()
        self.encoder = two_convolutions(inputs, width)
        self.lower = nn.Sequential(
            nn.MaxPool3d(2),
            UNet(width, below, *deeper) if deeper else two_convolutions(width, below),
            nn.ConvTranspose3d(below, width, 2, stride=2),
        )
        self.decoder = two_convolutions(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.encoder(x)
        return self.decoder(torch.cat([x, self.lower(x)], 1))


def classifying(model: nn.Module, batch: Tensor, labels: Tensor, dtype: torch.dtype) -> Training:
    def output_and_loss() -> tuple[Tensor, Tensor]:
        output = model(batch)
        return output, nn.functional.cross_entropy(output, labels)

    return Training(model, output_and_loss, dtype)


def vision(name: str, batch_size: int, layout: torch.memory_format) -> Builder:
    models = importlib.import_module("torchvision.models")

    def build() -> Workload:
        model = models.get_model(name).to(memory_format=layout)
        batch = torch.randn(batch_size, *IMAGE).to(memory_format=layout)
        return classifying(model, batch, torch.randint(1000, (batch_size,)), torch.bfloat16)

    return build


def build_unet() -> Workload:
    model = nn.Sequential(UNet(1, *UNET_WIDTHS), nn.Conv3d(UNET_WIDTHS[0], UNET_CLASSES, 1))
    labels = torch.randint(UNET_CLASSES, (VOLUMES[0], *VOLUMES[2:]))
    return classifying(model, torch.randn(VOLUMES), labels, torch.float16)


def language(name: str, shape: tuple[int, int], **settings: int) -> Builder:
    make = getattr(importlib.import_module("transformers"), name)

    def build() -> Workload:
        model = make(make.config_class(use_cache=False, **settings)).train()
        tokens = torch.randint(model.config.vocab_size, shape)

        def output_and_loss() -> tuple[Tensor, Tensor]:
            result = model(input_ids=tokens, labels=tokens)
            return result.logits, result.loss

        return Training(model, output_and_loss)

    return build


def decoding(batch_size: int) -> Builder:
    transformers = importlib.import_module("transformers")
    config = transformers.LlamaConfig(**LLAMA_3_8B_WIDTHS)
    return partial(
        Decoding, transformers.LlamaForCausalLM, config, transformers.DynamicCache, batch_size
    )


MODELS: dict[str, Callable[[], Builder]] = {
    "resnet50_nchw": partial(vision, "resnet50", 128, torch.contiguous_format),
    "resnet50_nhwc": partial(vision, "resnet50", 128, torch.channels_last),
    "regnety": partial(vision, "regnet_y_3_2gf", 64, torch.contiguous_format),
    "unet3d": lambda: build_unet,
    "convnext": partial(vision, "convnext_tiny", 64, torch.channels_last),
    "efficientnet": partial(vision, "efficientnet_b0", 128, torch.channels_last),
    "gpt2": partial(language, "GPT2LMHeadModel", (8, 1024)),
    "bert": partial(language, "BertForMaskedLM", (32, 256)),
    "llama": partial(language, "LlamaForCausalLM", (4, 2048), **LLAMA_2048),
    "decoding_1": partial(decoding, 1),
    "decoding_32": partial(decoding, 32),
}
