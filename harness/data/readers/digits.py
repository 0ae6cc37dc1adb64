from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from harness.data.images import ImageArray
from harness.data.pool import Pool
from harness.data.readers.base import Reader


@dataclass(kw_only=True)
class Digits(Reader):
    """Handwritten digits of 8 × 8 pixels (Alpaydin and Kaynak, 1998), shipped with scikit-learn."""

    name: ClassVar[str] = "digits"
    title: ClassVar[str] = "Digits"
    needs_root: ClassVar[bool] = False
    images: ClassVar[int] = 1797
    classes: ClassVar[int] = 10

    def read(self, root: Path) -> Pool:
        from sklearn.datasets import load_digits

        digits = load_digits()
        pixels = np.round(digits.images * 255 / 16).astype(np.uint8)
        return Pool(ImageArray(pixels), digits.target, [str(digit) for digit in digits.target_names])
