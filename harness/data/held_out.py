"""The test split, which only the authors' selection rules read."""

from dataclasses import dataclass

import numpy as np

from harness.data.images import Images
from harness.data.pool import Pool
from harness.errors import InputError, Problem
from harness.files import digest


@dataclass(frozen=True, eq=False)
class HeldOut:
    images: Images
    truth: np.ndarray
    images_fingerprint: str

    @classmethod
    def of(cls, pool: Pool, class_names: list[str]) -> "HeldOut":
        """Numbered like the training set, whose classes are `class_names`."""
        place = {name: index for index, name in enumerate(class_names)}
        if strangers := [name for name in pool.class_names if name not in place]:
            raise InputError(Problem(f"the test split has a class '{strangers[0]}' that the training split lacks"))
        truth = np.array([place[name] for name in pool.class_names])[pool.labels]
        return cls(pool.images, truth, digest(pool.images.digests()))

    @property
    def fingerprint(self) -> str:
        return digest([self.images_fingerprint, self.truth.tolist()])[:16]
