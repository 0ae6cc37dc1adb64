"""Handing the launcher's check of the images to nodes with caches of their own, which would decode them all again."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harness.data.checked_files import memo_folder
from harness.data.images import ImageFiles, Images
from harness.store.store import Store
from harness.utils.files import replacing


def leave_in(store: Store, checked: Iterable[Images]) -> None:
    for memo in {images.memo_path for images in checked if isinstance(images, ImageFiles)}:
        _copy(memo, store.folder / "checked")


def take_from(store: Store) -> None:
    for memo in store.folder.glob("checked/*.json"):
        if not (memo_folder() / memo.name).exists():
            _copy(memo, memo_folder())


def _copy(memo: Path, folder: Path) -> None:
    with suppress(OSError), replacing(folder / memo.name) as partial:  # it only saves time
        shutil.copyfile(memo, partial)
