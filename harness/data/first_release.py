"""Reading a run's data as the first release did, so that its runs open as they were trained."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from harness.data.images import ImageArray, ImageFiles
from harness.data.opening import read_pool
from harness.data.pool import Pool
from harness.recipe import Run

# In a folder it passed over every other format.
_ENDINGS = ".jpg .jpeg .jfif .png .gif .bmp .tif .tiff .webp .avif .heic .heif .ppm .pgm"
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP")


def read_pool_as_first_released(run: Run) -> Pool:
    pool = read_pool(run, as_first_released=True)
    images = pool.images
    assert isinstance(images, ImageArray | ImageFiles)
    pool = replace(pool, images=replace(images, as_first_released=True))
    if isinstance(images, ImageFiles) and run.reader.name in ("folder", "partly_labelled"):
        return pool.subset(np.flatnonzero([_was_listed(images.root / path) for path in images.paths]))
    return pool


def _was_listed(path: Path) -> bool:
    if path.suffix.lower() in _ENDINGS.split():
        return True
    try:
        with Image.open(path, formats=_FORMATS):
            return True
    except (OSError, ValueError):
        return False
