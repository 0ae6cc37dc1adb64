import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from harness.bounds import Count, Fraction, NonNegative, Positive, Whole
from harness.methods import (
    Backbone,
    Batch,
    Batches,
    Epoch,
    Optimizer,
    Pass,
    Request,
    SemiSupervisedKMeans,
    Step,
    infomap,
)
from harness.methods.gcd import GCD

log = logging.getLogger(__name__)
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class CountingConcepts(SemiSupervisedKMeans):
    """Its estimate of K is the number of concepts that `find` gives."""

    source_of_k: ClassVar[str] = "the number of concepts"

    find: Callable[[Tensor, Tensor, int], Tensor] | None = None

    def estimate_k(self, embeddings: Tensor, request: Request) -> int:
        assert self.find
        count = int(self.find(embeddings, request.labels, request.seed).max()) + 1
        if count < request.known_classes:
            log.warning("DCCL found %d concepts, so its estimate of K is only the number of known classes.", count)
        return max(min(count, request.options.k_max), request.known_classes)


class DCCL(GCD):
    """GCD with a loss on concepts that Infomap finds before each epoch (Pu, Zhong and Sebe, CVPR 2023)."""

    name, title = "dccl", "DCCL"
    tasks = ("gcd",)
    trains_on = Batches(before_epoch=Pass())
    authors_rule = "unlabelled_new"

    neighbours: Count = 15
    """An image links to at most this many of its nearest, counting itself."""
    min_similarity: Fraction = 0.6
    """A link needs at least this cosine."""
    consolidation: Literal["labelled", "released", "none"] = "labelled"
    """`labelled` strengthens the links within a labelled class. `released` looks labels up by rank, as the authors'
    code does."""
    min_size: Count = 5
    """A module needs this many images to be a concept."""
    batch_concepts: Count = 8
    """Each step also trains on this many concepts."""
    concept_images: Count = 16
    """Each of a step's concepts gives this many images."""
    concept_temperature: Positive = 0.05
    """This is the temperature of the loss on concepts."""
    memory_momentum: Fraction = 0.1
    """A concept's direction keeps this share of itself each time that one of its images is seen."""
    concept_weight: NonNegative = 0.4
    """The loss on concepts has this weight, after rising from a tenth of it."""
    ramp_epochs: Count = 100
    """The weight of the loss on concepts rises over this many epochs."""
    lr_warmup_epochs: Whole = 5
    """The learning rate rises from 0 over this many epochs, and then follows the cosine."""

    def build(self) -> None:
        super().build()
        if hasattr(self.tail, "norm") and any(parameter.requires_grad for parameter in self.tail.parameters()):
            self.tail.norm.requires_grad_()

    def build_optimizers(self) -> dict[str, Optimizer]:
        return {"model": Optimizer(schedule=self.learning_rate)}

    def check_settings(self, backbone: Backbone, epochs: int, steps_per_epoch: int) -> list[str]:
        message = f"DCCL's learning rate warms up for {self.lr_warmup_epochs} epochs, so in {epochs} it never decays."
        return [f"{message} Lower method.lr_warmup_epochs."] * (epochs <= self.lr_warmup_epochs)

    def learning_rate(self, epoch: int, step: int) -> float:
        train, warmup = self.task.train, self.lr_warmup_epochs
        if warmup and epoch <= warmup:
            return train.lr * epoch / warmup
        cosine = (1 + math.cos(math.pi * (epoch - warmup - bool(warmup)) / train.epochs)) / 2
        return train.lr * (train.lr_floor_ratio + (1 - train.lr_floor_ratio) * cosine)

    def links(self, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Rows of source and target, and their weights."""
        units, count = normalize(features, dim=1), min(self.neighbours, len(features))
        found = [(part @ units.T).topk(count) for part in units.split(_ROWS_AT_ONCE)]
        cosines, targets = (torch.cat(parts)[:, 1:] for parts in zip(*found, strict=True))
        sources = torch.arange(len(units), device=units.device)[:, None].expand_as(targets)
        theirs = labels[1:count] if self.consolidation == "released" else labels[targets]
        is_raised = (labels[:, None] == theirs) & (labels[:, None] >= 0) & (self.consolidation != "none")
        # Among copies of one image, another may come before the image itself.
        kept = (cosines >= self.min_similarity) & (cosines > 0) & (sources != targets)
        return torch.stack([sources[kept], targets[kept]], 1), torch.where(is_raised, cosines[:, :1], cosines)[kept]

    def concepts(self, features: Tensor, labels: Tensor, seed: int) -> Tensor:
        """Each image's concept, numbered by first appearance, or −1."""
        links, weights = (part.cpu().numpy() for part in self.links(features, labels))
        modules = infomap(links, weights.astype(float), len(features), seed)
        is_kept = (np.bincount(modules)[modules] >= self.min_size) & np.isin(np.arange(len(modules)), links)
        numbers = {module: number for number, module in enumerate(dict.fromkeys(modules[is_kept]))}
        return torch.tensor([numbers.get(module, -1) for module in modules])

    def begin_epoch(self, epoch: Epoch) -> dict[str, Any]:
        features = epoch.features[0]
        concepts = self.concepts(features, self.task.labels, self.task.seed_for("concepts", epoch.index))
        members = [(concepts == concept).nonzero()[:, 0] for concept in range(int(concepts.max()) + 1)]
        if not members:
            log.warning("DCCL found no concept in epoch %d. Lower min_similarity or min_size.", epoch.index + 1)
            return {}
        size, groups = min(self.batch_concepts, len(members)), list[list[int]]()
        while len(groups) < self.task.steps_per_epoch:
            groups += torch.randperm(len(members))[: len(members) // size * size].view(-1, size).tolist()
        draws = [torch.cat([self._draw(members[concept]) for concept in group]) for group in groups]
        memory = normalize(torch.stack([features[own].mean(0) for own in members]), dim=1)
        return {"memory": memory, "draws": [(images.tolist(), concepts[images].tolist()) for images in draws]}

    def _draw(self, members: Tensor) -> Tensor:
        """One image, and then others, which repeat if there are too few."""
        shuffled, more = members[torch.randperm(len(members))], self.concept_images - 1
        if len(members) > self.concept_images:
            return shuffled[: self.concept_images]
        others = shuffled[1:] if len(members) > 1 else shuffled
        return torch.cat([shuffled[:1], others[torch.randint(len(others), (more,))]])

    def step(self, batch: Batch) -> Step:
        step = super().step(batch)
        if not batch.state:
            return replace(step, terms=step.terms | {"concept": step.loss.new_zeros(()), "concepts": torch.zeros(())})
        images, concepts = batch.state["draws"][batch.step]
        features = self.features(self.task.views(images, purpose=(batch.epoch, batch.step)))
        loss = self.concept_loss(features, concepts, batch.state["memory"])
        terms = step.terms | {"concept": loss, "concepts": torch.tensor(len(batch.state["memory"]))}
        return replace(step, loss=step.loss + self.weight_in(batch.epoch) * loss, terms=terms)

    def weight_in(self, epoch: int) -> float:
        return self.concept_weight * (
            0.1 + 0.9 * (min(epoch / (self.ramp_epochs - 1), 1) if self.ramp_epochs > 1 else 1)
        )

    def concept_loss(self, features: Tensor, concepts: list[int], memory: Tensor) -> Tensor:
        """It also moves `memory` towards each row in turn."""
        units, targets = normalize(features, dim=1), torch.tensor(2 * concepts, device=features.device)
        loss = cross_entropy(units @ memory.clone().T / self.concept_temperature, targets)
        for unit, concept in zip(units.detach(), 2 * concepts, strict=True):
            memory[concept] = normalize(unit.lerp(memory[concept], self.memory_momentum), dim=0)
        return loss

    def build_clusterer(self) -> CountingConcepts:
        return CountingConcepts(find=self.concepts)
