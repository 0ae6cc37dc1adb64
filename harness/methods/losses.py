"""Losses that methods share. A contrastive one takes scores between a batch's rows: first views, then second views."""

import math

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy


def mean_or_zero(values: Tensor) -> Tensor:
    return values.sum() / max(values.numel(), 1)


def labelled_cross_entropy(scores: Tensor, labels: Tensor) -> Tensor:
    """The mean over the rows whose label is not −1; 0 if there is none."""
    return cross_entropy(scores, labels, ignore_index=-1, reduction="sum") / (labels >= 0).sum().clamp_min(1)


def other_rows(scores: Tensor) -> Tensor:
    return ~torch.eye(len(scores), dtype=torch.bool, device=scores.device)


def other_view(scores: Tensor) -> Tensor:
    return (~other_rows(scores)).roll(len(scores) // 2, dims=1)


def log_odds(scores: Tensor, candidates: Tensor) -> Tensor:
    """Each score less the log-sum-exp of its row's candidates."""
    excluded = -1e30  # not −inf, which would give NaN gradients in a row with no candidate
    return scores - scores.masked_fill(~candidates, excluded).logsumexp(1, keepdim=True)


def contrast(scores: Tensor, positives: Tensor, candidates: Tensor) -> Tensor:
    """The mean, over the rows that have positives, of their mean −log odds; 0 if no row has one."""
    counts = positives.sum(1)
    per_row = -log_odds(scores, candidates).where(positives, 0).sum(1) / counts.clamp_min(1)
    return per_row.sum() / (counts > 0).sum().clamp_min(1)


def info_nce(scores: Tensor) -> Tensor:
    return contrast(scores, other_view(scores), other_rows(scores))


def sup_con(scores: Tensor, labels: Tensor) -> Tensor:
    """Supervised contrast among the labelled rows alone. `labels` has one entry for each image."""
    labels = labels.repeat(2)
    candidates = other_rows(scores) & (labels >= 0)
    return contrast(scores, candidates & (labels[:, None] == labels), candidates)


def entropy_shortfall(scores: Tensor) -> Tensor:
    """log K less the entropy of the mean prediction."""
    log_mean = scores.log_softmax(1).logsumexp(0) - math.log(len(scores))
    return math.log(scores.shape[1]) + (log_mean.exp() * log_mean).sum()
