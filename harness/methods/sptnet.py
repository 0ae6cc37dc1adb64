import math
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from harness.backbones.backbone import Backbone, Transformer
from harness.backbones.inputs import Inputs
from harness.bounds import Count, Positive, Whole
from harness.errors import Problem
from harness.methods.base import Batch, Step
from harness.methods.optimising import set_rate, sgd
from harness.methods.simgcd import SimGCD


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


@dataclass(kw_only=True, eq=False, repr=False)
class SPTNet(SimGCD):
    """Continues a SimGCD run, training pixel prompts and the model in turns (Wang, Vaze and Han, ICLR 2024)."""

    name: ClassVar[str] = "sptnet"
    title: ClassVar[str] = "SPTNet"
    stacks: ClassVar[bool] = False
    reads_pixels: ClassVar[bool] = True
    starts_from: ClassVar[str] = "simgcd"
    inherits: ClassVar[tuple[str, ...]] = ("hidden_dim", "projection_dim", "k", "k_max")
    authors_rule: ClassVar[str] = "unlabelled_accuracy"

    teacher_warmup_epochs: Whole = 10
    prompts: Literal["both", "patch"] = "both"
    """On each patch's border and the image's own, or on the patches alone."""
    patch_border: Count = 1
    """The width of a patch's prompt, in pixels."""
    frame_width: Count | None = None
    """The width of the image's prompt, in pixels; by default 30 at 224, and in proportion at other sizes."""
    prompt_lr: Positive = 1.0
    """The prompts' peak rate; `train.lr` is the model's."""
    prompt_warmup_steps: Whole = 1000
    """Of the prompts' schedule."""
    period: Count = 20
    """Steps between turns. A shorter epoch never trains the model."""
    regularize_in: Literal["both", "prompt", "model"] = "both"
    """The kind of step in which the regularizer acts."""
    start_regularizer: Literal["none", "same"] = "none"
    """`same` gives the first stage the run's regularizer too."""
    selection: Literal["last", "authors"] = "last"
    """`authors` chooses the epoch by their rule, which reads hidden or test labels."""

    def build(self) -> None:
        super().build()
        backbone = self.trunk.backbone
        frame_width = (self.frame_width or round(30 * backbone.image_size / 224)) if self.prompts == "both" else 0
        self.prompter = Prompts(backbone.image_size, backbone.patch_size, self.patch_border, frame_width)

    def misfits(self, backbone: Backbone) -> list[Problem]:
        if isinstance(backbone, Transformer):
            return []
        return [Problem("SPTNet's prompts frame a transformer's patches", "Use a vision transformer.", "backbone.name")]

    def warnings(self, backbone: Backbone, epochs: int, steps_per_epoch: int) -> list[str]:
        if steps_per_epoch >= self.period:
            return []
        return [
            f"SPTNet will train its prompts and never the model: an epoch has {steps_per_epoch} steps, "
            f"and the first model step is step {self.period}. Lower method.period or train.batch_size."
        ]

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        undecayed = replace(self.task.train, weight_decay=0.0)
        return super().optimizers() | {"prompt": sgd(self.prompter.parameters(), undecayed)}

    def schedule(self, optimizers: dict[str, torch.optim.Optimizer], epoch: int, step: int) -> None:
        super().schedule(optimizers, epoch, step)
        set_rate(optimizers["prompt"], self.prompt_rate(epoch * self.task.steps_per_epoch + step))

    def prompt_rate(self, steps_done: int) -> float:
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
            first_view = batch.inputs.values[: len(batch.labels)]
            features = self._features_of(torch.cat([first_view, self.prompter(first_view).detach()]))
        return replace(
            self.step_from(features, batch), optimizer=kind, regularized=self.regularize_in in ("both", kind)
        )
