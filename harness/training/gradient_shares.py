"""Measuring each regularizer's gradient against the method's, and weighting it by that where the recipe asks."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from harness.metrics.gradient_share import ADVICE, SHARE, as_percent, imbalance
from harness.training.feature_gradients import FeatureGradients

log = logging.getLogger(__name__)
# Shares are logged from an epoch's first regularised step, and from one in this many after it.
MEASURED_EVERY = 16
# A step's lengths wait under these names until the epoch's means are read.
_OF_METHOD, _OF_TERM = "method's gradient", "gradient of "


@dataclass(frozen=True)
class Lengths:
    """Of the method's gradient at the features, and of each unweighted term's. Stacked runs have a value each."""

    method: Tensor
    terms: list[Tensor]

    @classmethod
    def of(cls, gradients: FeatureGradients, loss: Tensor, scale: Tensor, values: Sequence[Tensor]) -> "Lengths":
        """A step whose gradient overflows in float16 is skipped, so it counts as having none."""
        method = gradients.length(loss, scale)
        terms = [gradients.length(value).where(method.isfinite(), 0).nan_to_num(0, 0, 0) for value in values]
        return cls(method.nan_to_num(0, 0, 0), terms)

    def weight_for(self, place: int, share: float | Tensor) -> Tensor:
        """It is a constant to autograd, and 0 for a term that has no gradient."""
        return (share * self.method / self.terms[place]).nan_to_num(0, 0, 0)


def to_log(method: Tensor, weighted: dict[str, Tensor]) -> dict[str, Tensor]:
    return {_OF_METHOD: method} | {_OF_TERM + name: length for name, length in weighted.items()}


def with_shares(means: dict[str, float]) -> dict[str, float]:
    """An epoch's means, with shares in place of the lengths. A ratio of means bears a step with no gradient."""
    method = means.get(_OF_METHOD)
    lengths = {name.removeprefix(_OF_TERM): value for name, value in means.items() if name.startswith(_OF_TERM)}
    others = {name: value for name, value in means.items() if not name.startswith((_OF_METHOD, _OF_TERM))}
    return others | ({SHARE + name: length / method for name, length in lengths.items()} if method else {})


def warn_of_imbalance(title: str, name: str, share: float, epoch: int) -> None:
    if kind := imbalance(share):
        message = "%s: %s was %s in epoch %d. Its gradient was %s of the method's. %s"
        log.warning(message, title, name, kind, epoch + 1, as_percent(share), ADVICE)
