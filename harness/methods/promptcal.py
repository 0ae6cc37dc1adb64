from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss, normalize
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from harness.bounds import Count, Fraction, NonNegative, Positive, Whole
from harness.methods import (
    Backbone,
    Batch,
    Batches,
    FinishedStage,
    InputError,
    Inputs,
    Problem,
    Stage,
    Step,
    Teacher,
    at_least_float32,
)
from harness.methods.gcd import GCD
from harness.methods.heads import Directions, projector
from harness.methods.losses import contrast

_PROMPTS_READ = 2
_DISTILLATION_START, _DISTILLATION_END = 0.5, 0.01


class Prompted(GCD):
    """What both stages have: prompts in every block, and a second head on the first prompts' outputs."""

    tasks = ("gcd",)
    ignores = ("backbone.features",)
    trains_on = Batches(reads="pixels")

    prompts: Count = 5
    """Each block has this many prompt tokens."""
    prompt_weight: NonNegative = 0.35
    """This weights the loss of the head on the prompts."""

    def check_settings(self, backbone: Backbone, epochs: int, steps_per_epoch: int) -> Iterator[str]:
        if not getattr(backbone, "has_class_token", False) or getattr(backbone.model, "rope", None):
            message = "PromptCAL's prompts need a transformer with a class token and no rotary positions"
            raise InputError(Problem(message, "Use one such as vit_base_patch16_224.dino.", "backbone.name"))
        if self.trunk.is_empty:
            message = "PromptCAL trains some blocks, not all"
            raise InputError(Problem(message, "Give their number.", "backbone.trainable_blocks"))
        yield from ()

    def build(self) -> None:
        super().build()
        backbone = self.trunk.backbone
        self.tokens = nn.ParameterList([0.02 * torch.randn(backbone.block_count, self.prompts, backbone.map_shape[0])])
        self.prompt_projector = projector(self.feature_dim, self.hidden_dim, self.projection_dim)
        self.prompt_directions = Directions(self.projection_dim, self.output_dim)

    def encode(self, pixels: Tensor, tail: Any, tokens: Any) -> tuple[Tensor, Tensor]:
        """The features of the class token and of the prompts."""
        with self.autocast():
            outputs = at_least_float32(tail.resize(self.trunk.with_prompts(tail, pixels, tokens[0])))
        return outputs[:, 0], outputs[:, 1 : 1 + _PROMPTS_READ].mean(1)

    def features(self, inputs: Inputs) -> Tensor:
        return self.encode(inputs.values, self.tail, self.tokens)[0]

    def with_prompt_branch(
        self, of_class: tuple[Tensor, dict[str, Tensor]], of_prompts: tuple[Tensor, dict[str, Tensor]]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        terms = of_class[1] | {f"prompt_{name}": value for name, value in of_prompts[1].items()}
        return of_class[0] + self.prompt_weight * of_prompts[0], terms


class PromptCALWarmup(Prompted):
    """PromptCAL's first stage: GCD with prompt tokens in every block."""

    name, title = "promptcal_warmup", "PromptCAL's first stage"
    presets = {name: {"train.epochs": 100} for name in ("imagenet100", "herbarium19")}

    distillation_images: Path | None = None
    """On the images in this folder's subfolders, the first epochs keep the features near the original backbone's. The
    authors use ImageNet. Without a folder that term is left out."""
    distillation_epochs: Whole = 5
    """The term on `distillation_images` fades over this many epochs."""

    def check_settings(self, backbone: Backbone, epochs: int, steps_per_epoch: int) -> Iterator[str]:
        yield from super().check_settings(backbone, epochs, steps_per_epoch)
        if self.distillation_epochs and not self.distillation_images:
            yield "PromptCAL leaves out its authors' distillation on ImageNet, since no distillation_images are named."
        elif self.distillation_epochs:
            ImageFolder(self.distillation_images)

    def step(self, batch: Batch) -> Step:
        features, of_prompts = self.encode(batch.inputs.values, self.tail, self.tokens)
        projections = self.project(features)
        with self.autocast():
            prompt_projections = at_least_float32(self.prompt_projector(of_prompts))
            both = self.directions.similarities(projections) + self.prompt_directions.similarities(prompt_projections)
        loss, terms = self.with_prompt_branch(*(self.loss(similarities, batch.labels) for similarities in both))
        if self.distillation_images and batch.epoch < self.distillation_epochs:
            pixels = self._other_images(batch.epoch * self.task.steps_per_epoch + batch.step, len(batch.labels))
            with torch.no_grad():
                original = self.tail.resize(self.trunk.backbone.model.forward_features(pixels)[:, 0])
            terms["kd"] = drift(self.features(Inputs(pixels)), original)
            loss = loss + self.distillation_weight(batch.epoch) * terms["kd"]
        return Step(loss, terms, features, {"projections": projections})

    def distillation_weight(self, epoch: int) -> float:
        return _DISTILLATION_START + (_DISTILLATION_END - _DISTILLATION_START) * epoch / self.distillation_epochs

    @cached_property
    def _folder(self) -> ImageFolder:
        size = self.trunk.backbone.image_size
        resize = v2.Resize(size * 8 // 7, v2.InterpolationMode.BICUBIC)
        steps = [resize, v2.RandomCrop(size), v2.RandomHorizontalFlip(), v2.PILToTensor()]
        return ImageFolder(self.distillation_images, v2.Compose(steps))

    def _other_images(self, steps_done: int, size: int) -> Tensor:
        """The next batch of a shuffled pass, which starts again when it ends."""
        passes, step = divmod(steps_done, max(len(self._folder) // size, 1))
        random = torch.Generator().manual_seed(self.task.seed_for("distillation", passes))
        chosen = torch.randperm(len(self._folder), generator=random)[step * size :][:size]
        pixels = torch.stack([self._folder[index][0] for index in chosen.tolist()]).permute(0, 2, 3, 1)
        return self.trunk.backbone.normalised(pixels.to(self.task.labels.device))


def drift(features: Tensor, original: Tensor) -> Tensor:
    return mse_loss(normalize(features, dim=1), normalize(original, dim=1))


class PromptCAL(Prompted):
    """Prompt tokens, a teacher, and positives from a graph of neighbours (Zhang et al., CVPR 2023)."""

    name, title = "promptcal", "PromptCAL"
    presets = {
        "any": {"train.epochs": 100},
        **{
            name: {"train.epochs": 70, "method.graph_neighbours": 10, "method.quantile": 0.5}
            for name in ("cifar10", "cifar100", "imagenet100")
        },
        "herbarium19": {"method.graph_neighbours": 7, "method.memory_size": 20000, "method.contrasted": 5000},
    }
    earlier_stages = (
        Stage(
            PromptCALWarmup,
            shares=("hidden_dim", "projection_dim", "output_dim", "prompts"),
            passes=("selection",),
            is_pretraining=True,
        ),
    )
    authors_rule = "test_silhouette"

    teacher_momentum: Fraction = 0.999
    """The teacher keeps this share of its weights at each step."""
    memory_size: Count = 4096
    """The memory holds the teacher's features of this many of the latest views."""
    graph_neighbours: Count = 5
    """Each node of the graph forms a group with this many of its nearest."""
    quantile: Fraction = 0.8
    """An edge needs an affinity above this quantile of those that are above the mean."""
    contrasted: Count = 1024
    """Negatives are drawn from the memory until a row has this many positives and negatives."""
    affinity_temperature: Positive = 0.07
    """This is the temperature of the loss on the graph's edges."""
    affinity_weight: Fraction = 0.6
    """The loss on the graph's edges takes this share of the unsupervised loss, after a linear rise."""
    ramp_epochs: Count = 2
    """That share rises over this many epochs."""

    def build(self) -> None:
        super().build()
        self.teacher = Teacher(self.tail, self.tokens, *self.heads)
        # The teacher's features of the class token and of the prompts: 2 × rows × d.
        self.memory: Tensor = nn.Buffer(torch.empty(2, 0, self.feature_dim))
        self.memory_labels: Tensor = nn.Buffer(torch.empty(0, dtype=torch.long))

    @property
    def heads(self) -> list[nn.Module]:
        return [self.projector, self.directions, self.prompt_projector, self.prompt_directions]

    def continue_from(self, earlier: FinishedStage) -> None:
        """As in the authors' code, the head on the prompts starts afresh."""
        kept = {name: value for name, value in earlier.weights.items() if not name.startswith("prompt_")}
        super().continue_from(FinishedStage(kept, earlier.clusters))

    def step(self, batch: Batch) -> Step:
        pixels, (tail, tokens, *heads) = batch.inputs.values, self.teacher
        features = self.encode(pixels, self.tail, self.tokens)
        projections, outputs = self._through(self.heads, features)
        with torch.no_grad():
            encoded = self.encode(pixels, tail, tokens)
            taught, targets = normalize(torch.stack(encoded), dim=2), self._through(heads, encoded)[1]
        steps_done = batch.epoch * self.task.steps_per_epoch + batch.step
        loss, terms = self.both_losses(features, outputs, taught, targets, batch.labels, steps_done)
        self.memory = torch.cat([self.memory, taught], dim=1)[:, -self.memory_size :]
        self.memory_labels = torch.cat([self.memory_labels, batch.labels.repeat(2)])[-self.memory_size :]
        return Step(loss, terms, features[0], {"projections": projections[0]})

    def _through(self, heads: list[nn.Module], features: tuple[Tensor, Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Each branch's projections, and its head's outputs."""
        with self.autocast():
            projections = [at_least_float32(head(rows)) for head, rows in zip(heads[::2], features, strict=True)]
            return projections, [
                at_least_float32(head(rows)) for head, rows in zip(heads[1::2], projections, strict=True)
            ]

    def after_step(self, batch: Batch) -> None:
        self.teacher.follow(self.teacher_momentum)

    def affinity_share(self, steps_done: int) -> float:
        return self.affinity_weight * min(steps_done / (self.ramp_epochs * self.task.steps_per_epoch), 1)

    def both_losses(
        self,
        features: Any,
        outputs: list[Tensor],
        taught: Tensor,
        targets: list[Tensor],
        labels: Tensor,
        steps_done: int,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Each of the first four has the class token's rows, and then the prompts'. `taught` has unit rows."""
        branches, other_views = [], taught.roll(len(labels), dims=1)
        for at, own_positives in enumerate([taught[0], other_views[1]]):
            terms = self.loss(normalize(outputs[at], dim=1) @ normalize(targets[at], dim=1).T, labels)[1]
            terms["affinity"] = features[at].new_zeros(())
            if len(self.memory_labels):
                edges = self.edges(other_views[at], self.memory[at])
                pairs = corrected(edges, self.drawn(edges), labels.repeat(2), self.memory_labels)
                terms["affinity"] = self.affinity_loss(features[at], own_positives, self.memory[at], *pairs)
            unsupervised = terms["info_nce"].lerp(terms["affinity"], self.affinity_share(steps_done))
            branches.append((self.mixed(unsupervised, terms["sup_con"]), terms))
        return self.with_prompt_branch(*branches)

    def edges(self, rows: Tensor, memory: Tensor) -> Tensor:
        """Rows × memory: whether the diffused graph of shared neighbours joins them."""
        affinities = diffused(torch.cat([rows, memory]), self.graph_neighbours)
        strong = affinities[affinities > affinities.sum() / affinities.count_nonzero()].sort().values
        if not len(strong):
            return torch.zeros(len(rows), len(memory), dtype=torch.bool, device=rows.device)
        below, rest = divmod(self.quantile * (len(strong) - 1), 1)
        threshold = strong[int(below)].lerp(strong[min(int(below) + 1, len(strong) - 1)], rest)
        return affinities[: len(rows), len(rows) :] > threshold

    def drawn(self, edges: Tensor) -> Tensor:
        ranks = torch.rand(edges.shape).to(edges.device).masked_fill(edges, 2).argsort().argsort()
        return ~edges & (ranks < self.contrasted - edges.sum(1, keepdim=True))

    def affinity_loss(
        self, features: Tensor, own: Tensor, memory: Tensor, positives: Tensor, negatives: Tensor
    ) -> Tensor:
        units, always = normalize(features, dim=1), positives.new_ones(len(features), 1)
        scores = torch.cat([(units * own).sum(1, keepdim=True), units @ memory.T], dim=1) / self.affinity_temperature
        return contrast(
            scores, torch.cat([always, positives], dim=1), torch.cat([always, positives | negatives], dim=1)
        )


def diffused(nodes: Tensor, neighbours: int) -> Tensor:
    """P·P·Pᵀ + I, where P follows how many groups of neighbours two nodes share."""
    cosines = (nodes @ nodes.T).fill_diagonal_(torch.inf)
    groups = torch.zeros_like(cosines).scatter_(1, cosines.topk(min(neighbours + 1, len(nodes))).indices, 1)
    counts = (groups.T.to_sparse() @ groups).fill_diagonal_(0)
    steps = counts / (counts.sum(1, keepdim=True) + 1e-10)
    sparse = steps.to_sparse()
    affinities = sparse @ (sparse @ steps.T.contiguous())
    affinities.diagonal().add_(1)
    return affinities


def corrected(edges: Tensor, drawn: Tensor, labels: Tensor, memory_labels: Tensor) -> tuple[Tensor, Tensor]:
    """The positives and the negatives. Where both rows have a label, that decides."""
    are_labelled, agree = (labels[:, None] >= 0) & (memory_labels >= 0), labels[:, None] == memory_labels
    positives = torch.where(are_labelled, agree, edges)
    return positives, (edges | drawn) & ~positives
