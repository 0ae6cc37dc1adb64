"""UNO's swapped prediction: each view learns the balanced pseudo-labels of another.

Logits are views × heads × images × classes, old classes first, before division by the temperature.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad


def joined_logits(old: Tensor, new: Tensor) -> Tensor:
    """`old` is views × images × old classes, and the same for every head."""
    return torch.cat([old[:, None].expand(-1, new.shape[1], -1, -1), new], dim=-1)


def sinkhorn(logits: Tensor, epsilon: float, iterations: int) -> Tensor:
    """Soft labels that spread the images evenly over the classes, without gradient. In logs, so nothing overflows."""
    scores = logits.detach() / epsilon
    for _ in range(iterations):
        scores = scores.log_softmax(-2).log_softmax(-1)
    return scores.exp()


def swap_targets(labels: Tensor, unlabelled: Tensor, soft_labels: Tensor, classes: int) -> Tensor:
    """One-hot for a labelled image. The others' `soft_labels` fill the last columns."""
    hard = (labels[:, None] == torch.arange(classes, device=labels.device)).to(soft_labels.dtype)
    padded = pad(soft_labels, (classes - soft_labels.shape[-1], 0))
    return hard.expand(*soft_labels.shape[:2], -1, -1).index_copy(2, unlabelled, padded)


def swapped_prediction(scores: Tensor, targets: Tensor) -> Tensor:
    """A loss for each head. The first two views give targets; any further ones, small crops, only learn."""
    log_odds = scores.log_softmax(-1)
    of_other_views = (log_odds.sum(0) - log_odds[:2]) / (len(scores) - 1)
    return -(targets[:2] * of_other_views).sum(-1).mean((0, 2))
