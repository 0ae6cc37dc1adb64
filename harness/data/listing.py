"""Finding the images in folders, past the files that systems and people leave there."""

from pathlib import Path

from PIL import Image

from harness.data import decoding  # noqa: F401 - it teaches Pillow HEIC
from harness.data.warning import warn_once
from harness.utils.text import tally

_CLUTTER = {"__macosx", "@eadir", "thumbs.db", "desktop.ini", "$recycle.bin", "system volume information"}
# A file with one of these endings is meant as an image: if it cannot be read, that is an error.
IMAGE_ENDINGS = {
    *(".jpg", ".jpeg", ".jfif", ".png", ".gif", ".bmp", ".tif", ".tiff"),
    *(".webp", ".avif", ".heic", ".heif", ".hif", ".tga", ".qoi"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".pfm", ".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx"),
}


def entries(folder: Path) -> list[Path]:
    """What is in a folder, sorted by name, without hidden files and system clutter."""
    found = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted((path for path in found if path.name.lower() not in _CLUTTER), key=lambda path: path.name)


def subfolders(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.is_dir()]


def image_files(folder: Path) -> list[Path]:
    """The images at any depth, in order of name."""
    return [path for path in files_under(folder) if is_image(path)]


def images_to_sort(folder: Path) -> list[Path]:
    """The same, for someone who expects an answer for every file."""
    images = {path: is_image(path) for path in files_under(folder)}
    warn_of_other_files(folder, [path for path, found in images.items() if not found])
    return [path for path, found in images.items() if found]


def warn_of_other_files(folder: Path, files: list[Path]) -> None:
    if files:
        warn_once(f"Passing over files in {folder} that are in no usual image format: {by_ending(files)}")


def by_ending(files: list[Path]) -> str:
    return tally(path.suffix.lower() or "with no ending" for path in files)


def files_under(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    if folder.resolve() in above:  # a link back to a folder that is being listed
        return []
    found = []
    for path in entries(folder):
        found += files_under(path, (*above, folder.resolve())) if path.is_dir() else [path]
    return found


def is_image(path: Path) -> bool:
    return not path.is_dir() and (path.suffix.lower() in IMAGE_ENDINGS or _opens_as_image(path))


def _opens_as_image(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with Image.open(path, formats=("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "JPEG2000", "HEIF")):
            return True
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False
