from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from harness.bounds import Count, Fraction, NonNegative, Positive
from harness.methods import (
    Batch,
)
from harness.methods.swapping import joined_logits, swap_targets, swapped_prediction
from harness.methods.uno import UNO, Losses, Outputs, Prototypes


class Queue(nn.Module):
    """The latest unlabelled images' keys and soft labels, for each view and head."""

    def __init__(self, heads: int, size: int, key_width: int, classes: int) -> None:
        super().__init__()
        self.keys: Tensor = nn.Buffer(torch.zeros(2, heads, size, key_width))
        self.targets: Tensor = nn.Buffer(torch.zeros(2, heads, size, classes))
        self.seen: Tensor = nn.Buffer(torch.zeros((), dtype=torch.int64))

    @property
    def is_full(self) -> Tensor:
        return self.seen >= self.keys.shape[2]

    def push(self, keys: Tensor, targets: Tensor) -> None:
        size = self.keys.shape[2]
        self.keys = torch.cat([self.keys, keys.detach()], dim=2)[:, :, -size:].contiguous()
        self.targets = torch.cat([self.targets, targets.detach()], dim=2)[:, :, -size:].contiguous()
        self.seen += keys.shape[2]


class ComEx(UNO):
    """UNO with experts that see all classes, and pseudo-labels mixed with neighbours' (Yang et al., CVPR 2022)."""

    name, title = "comex", "ComEx"
    tasks = ("ncd",)

    reg_weight: NonNegative = 1.0
    """This weights the penalty on an expert's logits for the other kind of class."""
    queue_size: Count = 500
    """Neighbours are chosen from this many recent images."""
    queue_mix: Fraction = 0.5
    """An image gives this share of its own pseudo-label, and its neighbours give the rest."""
    sharpen: Positive = 0.5
    """This temperature sharpens the mixed pseudo-label."""

    def build(self) -> None:
        super().build()
        self.labelled_expert = Prototypes(self.tail.width, self.task.classes)
        self.queues = nn.ModuleDict()
        for name, count in self.branch_sizes().items():
            self.branches[f"{name}_expert"] = self.make_heads(self.task.known_classes + count)
            self.queues[name] = Queue(self.heads, self.queue_size, self.projection_dim, count)

    def outputs(self, features: Tensor) -> Outputs:
        return super().outputs(features) | {"labelled_expert": self.labelled_expert(features)}

    def combined(self, outputs: Outputs) -> Tensor:
        return super().combined(outputs) + outputs["labelled_expert"][:, None] + outputs["new_expert"]

    def new_class_scores(self, outputs: Outputs) -> Tensor:
        return outputs["new"] + outputs["new_expert"][..., self.task.known_classes :]

    def loss(self, outputs: Outputs, batch: Batch) -> Losses:
        known, labelled = self.task.known_classes, batch.labels[:, None] >= 0
        own_expert = outputs["labelled_expert"]
        per_head, of_experts = {}, {}
        # The one expert for labelled images counts once for each head.
        strays = [self.heads**0.5 * torch.linalg.vector_norm(own_expert[..., known:] * labelled)]
        for name in self.branch_sizes():
            logits, expert = joined_logits(outputs["old"], outputs[name]), outputs[f"{name}_expert"]
            width = logits.shape[-1]
            targets = swap_targets(batch.labels, batch.unlabelled, self.soft_labels(outputs, name, batch), width)
            by_kind = torch.where(labelled, pad(own_expert, (0, width - own_expert.shape[-1]))[:, None], expert)
            per_head[name] = swapped_prediction(logits / self.temperature, targets)
            term = {"new": "batch_cluster", "over": "batch_overcluster"}[name]
            of_experts[term] = swapped_prediction(by_kind / self.temperature, targets).mean()
            strays.append(torch.linalg.vector_norm(expert[..., :known] * ~labelled))
        loss, terms = self.over_heads(per_head, batch)
        terms |= of_experts | {"reg": torch.stack(strays).mean()}
        return loss + torch.stack(list(of_experts.values())).mean() + self.reg_weight * terms["reg"], terms

    def soft_labels(self, outputs: Outputs, branch: str, batch: Batch) -> Tensor:
        """Of the unlabelled images. As in the authors' code, the gradient flows through their keys."""
        own, expert, *projections = (
            outputs[f"{branch}{part}"].index_select(2, batch.unlabelled)
            for part in ("", "_expert", "_projections", "_expert_projections")
        )
        plain = (self.balanced(own) + self.balanced(expert[..., self.task.known_classes :])) / 2
        keys = normalize(normalize(projections[0], dim=-1) + normalize(projections[1], dim=-1), dim=-1)
        queue: Any = self.queues[branch]
        queue.push(keys, plain)
        of_neighbours = (keys @ queue.keys.mT / self.temperature).softmax(-1) @ queue.targets
        mixed = (self.queue_mix * plain + (1 - self.queue_mix) * of_neighbours).clamp_min(1e-30)
        return torch.where(queue.is_full, (mixed.log() / self.sharpen).softmax(-1), plain)
