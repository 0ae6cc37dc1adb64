"""UNO (Fini et al., ICCV 2021), on which IIC, rKD and ComEx build."""

from collections.abc import Callable, Collection
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from harness.bounds import Count, Positive, Whole
from harness.methods import (
    Batch,
    Classifier,
    Form,
    Stage,
    Step,
    at_least_float32,
)
from harness.methods.heads import ROWS_AT_ONCE
from harness.methods.losses import labelled_cross_entropy
from harness.methods.phases import BASELINE_PRESETS, Discovering, WarmingUp
from harness.methods.swapping import joined_logits, sinkhorn, swap_targets, swapped_prediction

# A step's logits and projections by name. Those of repeated heads are views × heads × images × width.
Outputs = dict[str, Tensor]
Losses = tuple[Tensor, dict[str, Tensor]]


class Prototypes(nn.Linear):
    """Cosines, for as long as `rescale` is called before each step. No gradient passes through that."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__(width, count, bias=False)

    def reset_parameters(self) -> None:
        if self.out_features:  # there are none where all classes are known, of which torch would warn
            super().reset_parameters()

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(normalize(x, dim=-1))

    @torch.no_grad()
    def rescale(self) -> None:
        self.weight.copy_(normalize(self.weight, dim=1))


class Heads(nn.Module):
    """Independent projectors, each with its prototypes."""

    def __init__(self, count: int, widths: tuple[int, int, int], classes: int) -> None:
        super().__init__()
        features, hidden, projection = widths
        self.projectors = nn.ModuleList(
            nn.Sequential(nn.Linear(features, hidden), nn.BatchNorm1d(hidden), nn.ReLU(), nn.Linear(hidden, projection))
            for _ in range(count)
        )
        self.prototypes = nn.ModuleList(Prototypes(projection, classes) for _ in range(count))

    def project(self, features: Tensor) -> Tensor:
        """From views × images × d. Each view has batch-norm statistics of its own."""
        return torch.stack([torch.stack([projector(view) for projector in self.projectors]) for view in features])

    def forward(self, projections: Tensor) -> Tensor:
        return torch.stack([layer(own) for layer, own in zip(self.prototypes, projections.unbind(1), strict=True)], 1)


class UNOPretraining(WarmingUp):
    """The first phase of UNO, IIC and ComEx: a cosine classifier of the old classes."""

    name, title = "uno_pretrain", "UNO pre-training"
    presets = BASELINE_PRESETS

    temperature: Positive = 0.1
    """This is the temperature of the cosine logits."""

    def build(self) -> None:
        self.old_head = Prototypes(self.tail.width, self.task.known_classes)

    def rescale_prototypes(self) -> None:
        for part in self.modules():
            if isinstance(part, Prototypes) and part.weight.requires_grad:
                part.rescale()

    def step(self, batch: Batch) -> Step:
        self.rescale_prototypes()
        features = self.features_by_view(batch.inputs).flatten(0, 1)
        logits = self.old_head(features)
        loss = self.supervised_loss(logits, batch.labels)
        return Step(loss, {"ce": loss}, features, {"logits": logits})

    def supervised_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return labelled_cross_entropy(logits / self.temperature, labels.repeat(2))

    def logits(self, features: Tensor) -> Tensor | None:
        return self.old_head(features) if self.task.kind == "supervised" else None

    def build_classifier(self) -> Classifier:
        return Classifier(temperature=self.temperature)


class UNO(Discovering, UNOPretraining):
    """One cross-entropy for labels and for balanced pseudo-labels of the other view (Fini et al., ICCV 2021)."""

    name, title = "uno", "UNO"
    presets = {"any": {"train.lr": 0.1, "train.lr_floor_ratio": 0.01, "train.weight_decay": 0.00015}}
    tasks: ClassVar[Collection[str]] = {"gcd": Form(title="UNO+"), "ncd": Form()}
    earlier_stages = (
        Stage(
            UNOPretraining,
            shares=("k", "k_max", "k_estimator"),
            passes=("lr_warmup_epochs", "temperature"),
            is_pretraining=True,
        ),
    )

    hidden_dim: Count = 2048
    """The head's hidden layers have this width."""
    projection_dim: Count = 256
    """The head's projection has this width."""
    heads: Count = 4
    """This many independent heads cluster the new classes."""
    overclustering: Whole = 3
    """Each head is paired with one that has this many times as many clusters. A value of 0 turns that off."""
    sinkhorn_epsilon: Positive = 0.05
    """This is the temperature of the Sinkhorn-Knopp pseudo-labels."""
    sinkhorn_iterations: Count = 3
    """This many Sinkhorn-Knopp iterations balance the pseudo-labels."""

    def build(self) -> None:
        super().build()
        self.branches = nn.ModuleDict({name: self.make_heads(count) for name, count in self.branch_sizes().items()})
        # Summed over the latest epoch.
        self.head_losses = nn.Buffer(torch.zeros(self.heads))

    def branch_sizes(self) -> dict[str, int]:
        """The number of clusters in the heads that predict, and in those that only overcluster."""
        new = self.task.new_classes
        return {"new": new} | ({"over": self.overclustering * new} if self.overclustering else {})

    def make_heads(self, classes: int) -> Heads:
        return Heads(self.heads, (self.tail.width, self.hidden_dim, self.projection_dim), classes)

    def outputs(self, features: Tensor) -> Outputs:
        """From views × images × d."""
        found = {"old": self.old_head(features)}
        heads: Any
        for name, heads in self.branches.items():
            with self.autocast():
                projections = at_least_float32(heads.project(features))
            found |= {name: heads(projections), f"{name}_projections": projections}
        return found

    def step(self, batch: Batch) -> Step:
        self.rescale_prototypes()
        features = self.features_by_view(batch.inputs)
        outputs = self.outputs(features)
        first_head = {"logits": self.combined(outputs)[:, 0], "projections": outputs["new_projections"][:, 0]}
        shown = {name: output.flatten(0, 1) for name, output in first_head.items()}
        return Step(*self.loss(outputs, batch), features.flatten(0, 1), shown)

    def loss(self, outputs: Outputs, batch: Batch) -> Losses:
        per_head = {}
        for name in self.branch_sizes():
            logits = joined_logits(outputs["old"], outputs[name])
            # Under GCD an unlabelled image may be of an old class too.
            candidates = (logits if self.task.kind == "gcd" else outputs[name]).index_select(2, batch.unlabelled)
            targets = swap_targets(batch.labels, batch.unlabelled, self.balanced(candidates), logits.shape[-1])
            per_head[name] = swapped_prediction(logits / self.temperature, targets)
        return self.over_heads(per_head, batch)

    def balanced(self, logits: Tensor) -> Tensor:
        return sinkhorn(logits, self.sinkhorn_epsilon, self.sinkhorn_iterations)

    def over_heads(self, per_head: dict[str, Tensor], batch: Batch) -> Losses:
        """Average each branch's losses, and note them for choosing a head."""
        self.head_losses.mul_(batch.step > 0).add_(per_head["new"].detach())
        terms = {{"new": "cluster", "over": "overcluster"}[name]: losses.mean() for name, losses in per_head.items()}
        return torch.stack(list(terms.values())).mean(), terms

    def combined(self, outputs: Outputs) -> Tensor:
        """Each head's scores for all classes."""
        return joined_logits(outputs["old"], outputs["new"])

    def new_class_scores(self, outputs: Outputs) -> Tensor:
        """Each head's scores for an image that is known to be new."""
        return outputs["new"]

    def _of_each_head(self, scores: Callable[[Outputs], Tensor], features: Tensor) -> list[Tensor]:
        return list(torch.cat([scores(self.outputs(part[None]))[0] for part in features.split(ROWS_AT_ONCE)], dim=1))

    def logits_of_heads(self, features: Tensor) -> list[Tensor]:
        return self._of_each_head(self.combined, features)

    def logits(self, features: Tensor) -> Tensor:
        return self.logits_of_heads(features)[int(self.head_losses.argmin())]

    def new_logits(self, features: Tensor) -> Tensor:
        return self._of_each_head(self.new_class_scores, features)[int(self.head_losses.argmin())]

    def build_classifier(self) -> Classifier:
        name = "largest logit of the head with the lowest loss"
        return Classifier(name, self.temperature, self.new_logits, self.logits_of_heads)
