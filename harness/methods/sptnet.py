import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor, nn

from harness.bounds import Count, Positive, Whole
from harness.methods import (
    Backbone,
    Batch,
    Batches,
    ChoosesEpoch,
    Group,
    InputError,
    Inputs,
    Optimizer,
    Problem,
    Stage,
    Step,
)
from harness.methods.simgcd import SimGCD

# The fewer the pixels, the larger each one's gradient. This is four times the authors' highest rate, at their size.
_HIGHEST_PROMPT_RATE = 100


class Prompts(nn.Module):
    """Patterns added to the normalised image: on each patch's border, and on the image's own."""

    def __init__(self, size: int, patch_size: int, patch_border: int, frame_width: int) -> None:
        super().__init__()
        self.patch = nn.Parameter(torch.randn(3, size, size))
        self.frame = nn.Parameter(torch.randn(3, size, size))
        self.patch_mask = nn.Buffer(_border_mask(size, patch_size, patch_border), persistent=False)
        self.frame_mask = nn.Buffer(_border_mask(size, size, frame_width), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        return pixels + (self.frame * self.frame_mask + self.patch * self.patch_mask)


def _border_mask(size: int, period: int, width: int) -> Tensor:
    place = torch.arange(size) % period
    on_border = (place < width) | (place >= period - width)
    return on_border[:, None] | on_border


class SPTNet(ChoosesEpoch, SimGCD):
    """Continues a SimGCD run, training pixel prompts and the model in turns (Wang, Vaze and Han, ICLR 2024)."""

    name, title = "sptnet", "SPTNet"
    presets = {
        "any": {
            "train.epochs": 1000,
            "train.lr": 0.05,
            "train.lr_floor_ratio": 0.1,
            "train.weight_decay": 0.0005,
            "method.entropy_weight": 1.0,
        },
        "cifar10": {"method.prompt_lr": 1.0, "train.lr": 0.003, "method.prompts": "patch"},
        "cifar100": {"method.prompt_lr": 5.0, "train.lr": 0.003, "method.prompts": "patch"},
        "imagenet100": {"method.prompt_lr": 5.0, "train.lr": 0.003},
        "cub": {"method.prompt_lr": 25.0, "method.entropy_weight": 2.0},
        "cars": {"method.prompt_lr": 10.0},
        "aircraft": {"method.prompt_lr": 1.0},
        "herbarium19": {"method.prompt_lr": 0.5, "train.lr": 0.01},
    }
    trains_on = Batches(reads="pixels")
    earlier_stages = (Stage(SimGCD, shares=("hidden_dim", "projection_dim", "k", "k_max", "k_estimator")),)

    teacher_warmup_epochs: Whole = 10
    prompts: Literal["both", "patch"] = "both"
    """`both` puts prompts on the border of each patch and of the whole image, and `patch` on the patches alone."""
    patch_border: Count = 1
    """A patch's prompt is this many pixels wide."""
    frame_width: Count | None = None
    """The whole image's prompt is this many pixels wide. The default is 30 at 224, and scales with the image."""
    prompt_lr: Positive = 1.0
    """This is the prompts' peak learning rate. `train.lr` is the model's."""
    prompt_warmup_steps: Whole = 1000
    """The prompts' learning rate warms up over this many steps."""
    period: Count = 20
    """The prompts and the model train in turns of this many steps. A shorter epoch never trains the model."""
    regularize_in: Literal["both", "prompt", "model"] = "both"
    """The regularizer acts in the `prompt` steps, the `model` steps or `both`."""

    def build(self) -> None:
        super().build()
        backbone = self.trunk.backbone
        frame_width = (self.frame_width or round(30 * backbone.image_size / 224)) if self.prompts == "both" else 0
        self.prompter = Prompts(backbone.image_size, backbone.patch_size, self.patch_border, frame_width)

    def check_settings(self, backbone: Backbone, epochs: int, steps_per_epoch: int) -> Iterator[str]:
        if not hasattr(backbone, "patch_size"):
            message = "SPTNet's prompts frame a transformer's patches"
            raise InputError(Problem(message, "Use a vision transformer.", "backbone.name"))
        if self.prompt_lr > _HIGHEST_PROMPT_RATE * (share := (backbone.image_size / 224) ** 2):
            yield (
                f"SPTNet's prompts may grow until they hide the image: at {backbone.image_size} pixels, a prompt_lr "
                f"of {self.prompt_lr:g} acts like {self.prompt_lr / share:.0f} at the authors' 224. Lower it."
            )
        if steps_per_epoch < self.period:
            yield (
                f"SPTNet will train its prompts and never the model: an epoch has {steps_per_epoch} steps, "
                f"and the first model step is step {self.period}. Lower method.period or train.batch_size."
            )

    def build_optimizers(self) -> dict[str, Optimizer]:
        prompts = Optimizer([Group(self.prompter, weight_decay=0.0)], schedule=self.prompt_rate)
        return super().build_optimizers() | {"prompt": prompts}

    def prompt_rate(self, epoch: int, step: int) -> float:
        steps_done = epoch * self.task.steps_per_epoch + step
        warmup, total = self.prompt_warmup_steps, self.task.train.epochs * self.task.steps_per_epoch
        if steps_done < warmup:
            return self.prompt_lr * (steps_done + 1) / warmup
        return self.prompt_lr * (1 + math.cos(math.pi * (steps_done - warmup) / (total - warmup))) / 2

    def kind_of_step(self, step: int) -> str:
        return "model" if (step + 1) // self.period % 2 else "prompt"

    def features(self, inputs: Inputs) -> Tensor:
        return self._features_of(self.prompter(inputs.values))

    def _features_of(self, pixels: Tensor) -> Tensor:
        with self.autocast():
            tokens = self.trunk(pixels)
        return super().features(Inputs(tokens))

    def step(self, batch: Batch) -> Step:
        kind = self.kind_of_step(batch.step)
        if kind == "prompt":
            features = self.features(batch.inputs)
        else:
            first_view = batch.view(0).values
            features = self._features_of(torch.cat([first_view, self.prompter(first_view).detach()]))
        return replace(
            self.step_from(features, batch), optimizer=kind, regularized=self.regularize_in in ("both", kind)
        )
