import gzip
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from harness.data.images import ImageArray
from harness.data.locating import require
from harness.data.readers.benchmark import Benchmark, Copy
from harness.errors import InputError, Problem

_NAMES = ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot")


@dataclass(kw_only=True)
class FashionMnist(Benchmark):
    """Ten kinds of clothing in 28 × 28 grey pixels (Xiao, Rasul and Vollgraf, 2017)."""

    name: ClassVar[str] = "fashion_mnist"
    title: ClassVar[str] = "Fashion-MNIST"
    images: ClassVar[int] = 60000
    classes: ClassVar[int] = 10
    labelled: ClassVar[int] = 15000
    test_images: ClassVar[int] = 10000
    source: ClassVar[str] = "github.com/zalandoresearch/fashion-mnist, or Debian's package dataset-fashion-mnist"
    downloads: ClassVar = (
        (
            "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/train-images-idx3-ubyte.gz",
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-images-idx3-ubyte.gz",
        ),
        (
            "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/train-labels-idx1-ubyte.gz",
            "25c81989df183df01b3e8a0aad5dffbe",
            "train-labels-idx1-ubyte.gz",
        ),
        (
            "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/t10k-images-idx3-ubyte.gz",
            "bef4ecab320f06d8554ea6380940ec79",
            "t10k-images-idx3-ubyte.gz",
        ),
        (
            "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/t10k-labels-idx1-ubyte.gz",
            "bb300cfdad3c16e7a12a480ee83cd310",
            "t10k-labels-idx1-ubyte.gz",
        ),
    )

    def read_part(self, root: Path, test: bool) -> Copy:
        part = "t10k" if test else "train"
        images_file = _file(root, f"{part}-images", 3)
        labels_file = _file(images_file.parent, f"{part}-labels", 1)
        pixels, labels = read_idx(images_file, 3), read_idx(labels_file, 1)
        if len(pixels) != len(labels):
            raise InputError(Problem(f"{images_file} has {len(pixels):,} images for {len(labels):,} labels"))
        return Copy(ImageArray(pixels), labels.astype(np.int64), list(_NAMES), found=(labels_file, images_file))


def _file(root: Path, stem: str, dimensions: int) -> Path:
    names = [f"{stem}{joint}idx{dimensions}-ubyte{ending}" for joint in "-." for ending in (".gz", "")]
    places = [f"{folder}{name}" for folder in ("", "FashionMNIST/raw/", "fashion-mnist/") for name in names]
    return require(root, places, names[0], Path.is_file)


def read_idx(path: Path, dimensions: int) -> np.ndarray:
    """An IDX file of unsigned bytes. Browsers unzip files without renaming them, so the content says if it is."""
    content = path.read_bytes()
    try:
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        magic, *shape = struct.unpack_from(f">{1 + dimensions}I", content)
        if magic != 0x800 + dimensions:
            raise ValueError("it starts with the wrong number")
        return np.frombuffer(content, np.uint8, offset=4 * (1 + dimensions)).reshape(shape)
    except (EOFError, OSError, ValueError, struct.error, zlib.error) as error:
        raise InputError(Problem(f"{path} is damaged or is not an IDX file: {error}")) from None
