from itertools import combinations

import torch
from torch import Tensor

from harness.bounds import NonNegative
from harness.methods import (
    Batch,
)
from harness.methods.uno import UNO, Losses, Outputs


class IIC(UNO):
    """UNO with old and new classes pushed apart, and an image's views pulled together (Li et al., CVPR 2023)."""

    name, title = "iic", "IIC"
    tasks = ("ncd",)

    inter_weight: NonNegative = 0.05
    """This weights the divergence between images of old classes and of new classes."""
    intra_weight: NonNegative = 0.01
    """This weights the divergence between an image's views."""

    def loss(self, outputs: Outputs, batch: Batch) -> Losses:
        loss, terms = super().loss(outputs, batch)
        labelled = batch.labels >= 0
        old, new = outputs["old"] / self.temperature, outputs["new"] / self.temperature
        terms["inter"] = -divergence_between(self.combined(outputs) / self.temperature, labelled)
        terms["intra"] = divergence_of_views(old, labelled) + divergence_of_views(new, ~labelled)
        return loss + self.inter_weight * terms["inter"] + self.intra_weight * terms["intra"], terms


def _mean_over(values: Tensor, chosen: Tensor) -> Tensor:
    """Over the chosen images, which are the last axis but one; 0 if there is none."""
    return (values * chosen[:, None]).sum(-2) / chosen.sum().clamp_min(1)


def divergence_between(scores: Tensor, labelled: Tensor) -> Tensor:
    """The mean symmetric KL divergence of a labelled image from an unlabelled one.

    It is ½ Σ (p − q)(log p − log q), whose mean over all pairs needs only means over each side.
    """
    logs = scores.log_softmax(-1)
    (p, log_p, p_log_p), (q, log_q, q_log_q) = (
        [_mean_over(values, side) for values in (logs.exp(), logs, logs.exp() * logs)] for side in (labelled, ~labelled)
    )
    return (p_log_p + q_log_q - p * log_q - q * log_p).sum(-1).mean() / 2 * (labelled.any() & ~labelled.all())


def divergence_of_views(scores: Tensor, chosen: Tensor) -> Tensor:
    """The symmetric KL divergence between two views of a chosen image, divided by the number of classes."""
    pairs = [(one.exp() - other.exp()) * (one - other) / 2 for one, other in combinations(scores.log_softmax(-1), 2)]
    return _mean_over(torch.stack(pairs), chosen).mean()
