"""A run's files of named arrays."""

import io
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from harness.utils.files import replacing

Arrays = dict[str, np.ndarray]


def save_arrays(path: Path, arrays: dict[str, Any]) -> None:
    content = io.BytesIO()  # given a file, NumPy would not say why a write failed
    np.savez_compressed(content, **arrays)
    with replacing(path) as partial:
        partial.write_bytes(content.getvalue())


def read_arrays(path: Path) -> Arrays | None:
    """None if the file is missing or damaged."""
    damage = (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)
    with suppress(*damage), path.open("rb") as file, np.load(file) as arrays:
        return dict(arrays)
    return None
