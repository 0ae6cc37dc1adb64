"""The score that choices are made by, since it reads no hidden label."""

from torch import Tensor

from harness.metrics.accuracy import matched_accuracy


def labelled_accuracy(labels: Tensor, clusters: Tensor) -> float:
    """Matched accuracy on the rows whose label is not −1."""
    visible = labels.cpu().numpy()
    return matched_accuracy(visible[visible >= 0], clusters.cpu().numpy()[visible >= 0])
