"""A user's own metrics. They see the truth, and are computed only once training is over."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from harness.recipe.components import Component
from harness.recipe.schema import OWN_METRIC


@dataclass(frozen=True, eq=False)
class Scored:
    """The unlabelled training images, or all of them under supervised training. Known classes are numbered first."""

    truth: np.ndarray
    clusters: np.ndarray
    features: np.ndarray
    known_classes: int


def values_of(metric: Component, scored: Scored) -> dict[str, float]:
    """A metric gives one number, or several by name."""
    name, result = metric.portable_name, metric.build({})(scored)
    values = (
        {f"{name} {part}": value for part, value in result.items()} if isinstance(result, Mapping) else {name: result}
    )
    try:
        return {OWN_METRIC + key: float(value) for key, value in values.items()}
    except (TypeError, ValueError):
        raise TypeError(f"{name} must return a number or a mapping of numbers, and returned {result!r:.60}") from None
