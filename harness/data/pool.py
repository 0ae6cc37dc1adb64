"""What a reader finds on disk, before any split."""

from dataclasses import dataclass

import numpy as np

from harness.data.images import Images


@dataclass(frozen=True, eq=False)
class Pool:
    """Images in the reference order, on which the labelled draw depends.

    `labels` index `class_names`. Those are in training order: a count of known classes takes the first ones.
    `caveats` are sentences that go beside every result on this copy of the data.
    """

    images: Images
    labels: np.ndarray
    class_names: list[str]
    caveats: tuple[str, ...] = ()
