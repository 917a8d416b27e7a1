"""Jobs whose input has another size at every step, with random weights.

Looking a job up in JOBS and calling that imports what it needs, and makes no CUDA context. Calling
the result builds the job on the default device. A size always gets the same input.
"""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import torch
from step_models import LLAMA_2048, Workload
from torch import Tensor, nn

ROWS = 8
NEW_TOKENS = 16
IMAGES = (4, 3, 512)


class Job(Workload, Protocol):
    def resize(self, size: int) -> None:
        """Makes the input of the following steps."""


Builder = Callable[[], Job]


class Detection:
    """Training Faster R-CNN in f32, on two images that are 800 high."""

    def __init__(self, make: Any) -> None:
        self.model = make(weights_backbone=None)
        self.target = {"boxes": torch.tensor([[40.0, 60, 300, 400]]), "labels": torch.tensor([1])}

    def resize(self, size: int) -> None:
        self.images = [torch.rand(3, 800, size) for _ in range(2)]

    def step(self) -> Tensor:
        """The choice of boxes magnifies any rounding, so a step that is checked ends before it."""
        self.model.zero_grad()
        if self.model.training:
            output = torch.stack(list(self.model(self.images, [self.target] * 2).values()))
        else:
            features = self.model.backbone(self.model.transform(self.images)[0].tensors)
            scores, _ = self.model.rpn.head(list(features.values()))
            output = torch.cat([level.flatten() for level in scores])
        output.square().mean().backward()
        return output.detach()

    def widen(self) -> None:
        """It is in f32 already, and only TF32 is turned off."""


class Inference:
    def __init__(self, model: nn.Module, make_input: Callable[[int], Tensor]) -> None:
        self.model = model.eval()
        self.make_input = make_input

    def resize(self, size: int) -> None:
        self.input = self.make_input(size)

    def step(self) -> Tensor:
        with torch.inference_mode():
            return self.model(self.input)

    def widen(self) -> None:
        self.model.float()
        self.input = self.input.float()


class MaskedLanguage:
    """Training BERT-base under bf16 autocast, on padded rows."""

    def __init__(self, make: Any) -> None:
        self.model = make(make.config_class()).train()
        self.is_wide = False

    def resize(self, size: int) -> None:
        self.tokens = torch.randint(1000, (ROWS, size))
        self.mask = torch.ones_like(self.tokens)
        self.mask[1:, size * 3 // 4 :] = 0

    def step(self) -> Tensor:
        self.model.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=not self.is_wide):
            result = self.model(input_ids=self.tokens, attention_mask=self.mask, labels=self.tokens)
        result.loss.backward()
        return result.logits.detach()

    def widen(self) -> None:
        self.is_wide = True


class CausalLanguage:
    """Training four layers of Llama with bf16 weights, on rows without padding."""

    def __init__(self, make: Any) -> None:
        self.model = make(make.config_class(**LLAMA_2048 | {"num_hidden_layers": 4})).bfloat16()

    def resize(self, size: int) -> None:
        self.tokens = torch.randint(1000, (ROWS, size))

    def step(self) -> Tensor:
        self.model.zero_grad()
        result = self.model(input_ids=self.tokens, labels=self.tokens, use_cache=False)
        result.loss.backward()
        return result.logits.detach()

    def widen(self) -> None:
        self.model.float()


class Generation(CausalLanguage):
    """The same model continues one prompt. It is made to pick the same tokens in any precision."""

    def step(self) -> Tensor:
        result = self.model.generate(
            self.tokens[:1],
            attention_mask=torch.ones_like(self.tokens[:1]),
            max_new_tokens=NEW_TOKENS,
            do_sample=False,
            pad_token_id=0,
            logits_processor=[lambda _, scores: torch.zeros_like(scores)],
            output_logits=True,
            return_dict_in_generate=True,
        )
        return torch.stack(result.logits)


def classification(name: str) -> Builder:
    """Inference in bf16 and channels-last, on four images that are 512 high."""
    models = importlib.import_module("torchvision.models")
    form = {"dtype": torch.bfloat16, "memory_format": torch.channels_last}
    # ConvNeXt starts with its blocks' outputs scaled to nearly nothing, which would hide errors.
    settings = {"layer_scale": 0.5} if name.startswith("convnext") else {}

    return lambda: Inference(
        models.get_model(name, **settings).to(**form),
        lambda width: torch.randn(*IMAGES, width).to(**form),
    )


def vocoder() -> Builder:
    """Inference with HiFi-GAN in f32, on one spectrogram."""
    make = importlib.import_module("transformers").SpeechT5HifiGan
    return lambda: Inference(make(make.config_class()), lambda frames: torch.randn(1, frames, 80))


def detection() -> Builder:
    models = importlib.import_module("torchvision.models.detection")
    return partial(Detection, models.fasterrcnn_resnet50_fpn)


def language(job: Callable[[Any], Job], name: str) -> Builder:
    return partial(job, getattr(importlib.import_module("transformers"), name))


def rebuilding() -> Builder:
    build: Builder = importlib.import_module("rebuilding").Rebuilding
    return build


JOBS: dict[str, Callable[[], Builder]] = {
    "bert": partial(language, MaskedLanguage, "BertForMaskedLM"),
    "llama": partial(language, CausalLanguage, "LlamaForCausalLM"),
    "generate": partial(language, Generation, "LlamaForCausalLM"),
    "convnext": partial(classification, "convnext_tiny"),
    "resnet50": partial(classification, "resnet50"),
    "vocoder": vocoder,
    "faster_rcnn": detection,
    "rebuilding": rebuilding,
}
