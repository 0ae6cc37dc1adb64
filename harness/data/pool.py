"""What a reader finds on disk, before any split."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from harness.data.images import Images

UNLABELLED = -1


@dataclass(frozen=True, eq=False)
class Pool:
    """Images in the reference order, on which the labelled draw depends.

    `labels` index `class_names`. Those are in training order: a count of known classes takes the first ones.
    `caveats` are sentences that go beside every result on this copy of the data. Where a GCD benchmark has put the
    classes in an order of its own, `makers_order` has their names as they were, for the other tasks.
    Data with no ground truth has the label −1 for some images, and may be told its `total_classes`.
    """

    images: Images
    labels: np.ndarray
    class_names: list[str]
    caveats: tuple[str, ...] = ()
    makers_order: list[str] | None = field(default=None, kw_only=True)
    total_classes: int | None = field(default=None, kw_only=True)

    def subset(self, indices: np.ndarray) -> "Pool":
        return replace(self, images=self.images.subset(indices), labels=self.labels[indices])


def in_class_order(names: Iterable[str]) -> list[str]:
    """Each once, by name, or by number if all are numbers."""
    distinct = sorted(set(names))
    return sorted(distinct, key=int) if all(name.isdecimal() for name in distinct) else distinct
