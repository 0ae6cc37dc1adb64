"""Images that are scored and never trained on: the test split, or a share that stands in for it."""

from dataclasses import dataclass

import numpy as np

from harness.data.images import Images
from harness.data.pool import Pool
from harness.errors import InputError, Problem
from harness.runtime.randomness import generator
from harness.utils.files import digest


@dataclass(frozen=True, eq=False)
class HeldOut:
    """`description` names these images in a result's protocol."""

    images: Images
    truth: np.ndarray
    images_fingerprint: str
    description: str

    @classmethod
    def of(cls, pool: Pool, class_names: list[str], description: str = "test split") -> "HeldOut":
        """Numbered like the training set, whose classes are `class_names`."""
        place = {name: index for index, name in enumerate(class_names)}
        if strangers := [name for name in pool.class_names if name not in place]:
            raise InputError(Problem(f"the test split has a class '{strangers[0]}' that the training split lacks"))
        truth = np.array([place[name] for name in pool.class_names])[pool.labels]
        return cls(pool.images, truth, digest(pool.images.digests()), description)

    @property
    def fingerprint(self) -> str:
        return digest([self.images_fingerprint, self.truth.tolist()])[:16]


def held_out_share(labels: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A mask with that share of each class: at least one image, but never all. A label of −1 is no class."""
    random, held = generator(seed, "test share"), np.zeros(len(labels), dtype=bool)
    for label in np.unique(labels[labels >= 0]):
        members = random.permutation(np.flatnonzero(labels == label))
        held[members[: min(max(round(share * len(members)), 1), len(members) - 1)]] = True
    return held
