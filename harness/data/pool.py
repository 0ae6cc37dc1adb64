"""What a reader finds on disk, before any split."""

from dataclasses import dataclass, field, replace

import numpy as np

from harness.data.images import Images


@dataclass(frozen=True, eq=False)
class Pool:
    """Images in the reference order, on which the labelled draw depends.

    `labels` index `class_names`. Those are in training order: a count of known classes takes the first ones.
    `caveats` are sentences that go beside every result on this copy of the data. Where a GCD benchmark has put the
    classes in an order of its own, `makers_order` has their names as they were, for the other tasks.
    """

    images: Images
    labels: np.ndarray
    class_names: list[str]
    caveats: tuple[str, ...] = ()
    makers_order: list[str] | None = field(default=None, kw_only=True)

    def subset(self, indices: np.ndarray) -> "Pool":
        return replace(self, images=self.images.subset(indices), labels=self.labels[indices])
