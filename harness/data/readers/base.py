"""What every reader provides."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from harness.data.pool import Pool


@dataclass(kw_only=True)
class Reader:
    """A reader's fields are its own recipe settings. It raises InputError for what is missing or wrong."""

    revision: ClassVar[int] = 1
    needs_root: ClassVar[bool] = True
    # Whether every image has its class. If not, the labels that there are all go to training, and nothing is scored.
    has_truth: ClassVar[bool] = True
    # Whether it can recognise its data in the parent of a root that does not exist, such as $BIA_DATA/<name>.
    looks_in_parent: ClassVar[bool] = False
    # Sizes of the whole set where they are fixed, so that a plan can be made without the data.
    images: ClassVar[int | None] = None
    classes: ClassVar[int | None] = None

    def read(self, root: Path) -> Pool:
        """The training images."""
        raise NotImplementedError

    def read_test(self, root: Path) -> Pool | None:
        """The test split, if there is one. GCD reads it only on request."""
        return None
