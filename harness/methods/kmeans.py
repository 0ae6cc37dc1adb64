from dataclasses import dataclass
from typing import ClassVar

from harness.methods.base import Method


@dataclass(kw_only=True, eq=False, repr=False)
class KMeans(Method):
    """Plain k-means on the frozen features, with no training and no labels."""

    name: ClassVar[str] = "kmeans"
    title: ClassVar[str] = "k-means"
    trains: ClassVar[bool] = False
