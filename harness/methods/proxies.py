"""RAPL's losses between unit embeddings, views × images × D, and unit proxies, one for each class."""

import math

import torch
from torch import Tensor

from harness.methods.losses import info_nce


def kept_count(classes: int, keep_fraction: float) -> int:
    """Counting the true class. With no rival at all, the loss would teach nothing."""
    return min(max(math.ceil(keep_fraction * classes - 1e-9), 2), classes)


def kept_classes(similarities: Tensor, is_true: Tensor, keep_fraction: float) -> Tensor:
    """A mask of each image's own class and its nearest rivals."""
    count = kept_count(similarities.shape[-1], keep_fraction)
    nearest = similarities.detach().masked_fill(is_true, torch.inf).topk(count).indices
    return torch.zeros_like(similarities, dtype=torch.bool).scatter(-1, nearest, True)


def proxy_classification(similarities: Tensor, labels: Tensor, keep_fraction: float) -> Tensor:
    """Over the labelled images; 0 if there is none. The two small constants are the authors'."""
    is_true = labels[:, None] == torch.arange(similarities.shape[-1], device=labels.device)
    odds = similarities.exp()
    total = (odds * kept_classes(similarities, is_true, keep_fraction)).sum(-1)
    losses = -((odds * is_true).sum(-1) / (total + 1e-8) + 1e-20).log()
    return losses.where(labels >= 0, 0).mean(0).sum() / (labels >= 0).sum().clamp_min(1)


def proxy_regularisation(proxies: Tensor) -> Tensor:
    return -(proxies @ proxies.T).log_softmax(1).diagonal().mean()


def proxy_contrast(embeddings: Tensor, proxies: list[Tensor], temperature: float) -> Tensor:
    """Each proxy joins both views as one more image. With none, this is the plain contrastive loss."""
    rows = torch.cat([part for view in embeddings for part in (view, *proxies)])
    return info_nce(rows @ rows.T / temperature)
