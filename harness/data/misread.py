"""Telling from a few files whether a data set has images that the first release misread."""

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path

from PIL import Image

from harness.data.decoding import is_transparent
from harness.data.levels import PLAIN_LEVELS, levels_for, span_of

# The other formats are neither deep nor transparent.
_ENDINGS = (".png", ".tif", ".tiff", ".pgm", ".pfm", ".gif", ".webp")
_MOST_FOLDERS, _MOST_OPENED = 200, 24


def sampled_misreadings(root: Path, with_transparent: bool) -> list[str]:
    """The kinds of such images in a sample from under `root`, or from beside it if it is a table."""
    folders = islice(os.walk(root.parent if root.is_file() else root, followlinks=True), _MOST_FOLDERS)
    files = sorted(
        Path(folder, name) for folder, _, names in folders for name in names if name.lower().endswith(_ENDINGS)
    )
    spans, has_transparent = [], False
    for file in files[:: len(files) // _MOST_OPENED + 1]:
        with suppress(OSError, ValueError, Image.DecompressionBombError), Image.open(file) as image:
            spans.append(span_of(image))
            has_transparent |= with_transparent and is_transparent(image)
    has_deep = any(ends != PLAIN_LEVELS[kind] for kind, ends in levels_for(spans).items())
    return ["deep (float, signed or 12-bit)"] * has_deep + ["transparent"] * has_transparent
