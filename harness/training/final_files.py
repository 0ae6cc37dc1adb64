"""The files that a finished run keeps besides its scores, and that loading it needs."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from harness.data.split import Split
from harness.runtime.faults import is_out_of_memory
from harness.scoring.groups import Groups
from harness.store.history import History
from harness.store.record import Record
from harness.training import checkpoints

Content = TypeVar("Content")


def read_if_whole(read: Callable[[Path], Content], path: Path) -> Content | None:
    """None if the file is missing or damaged."""
    try:
        return read(path)
    except FileNotFoundError:
        return None
    except Exception as error:  # a damaged archive can raise anything
        if is_out_of_memory(error) or checkpoints.is_from_the_system(error):
            raise
        return None


def first_predictions(record: Record) -> Path:
    """Those that a loaded run shows."""
    return record.predictions(History.of(record).all("scored")[0]["scoring"])


def has_lost_weights(record: Record) -> bool:
    """This sees a missing or cut file without reading it."""
    return not zipfile.is_zipfile(record.weights) and History.of(record).status() == "finished"


def are_whole(record: Record) -> bool:
    readers: dict[Path, Callable[[Path], object]] = {record.weights: checkpoints.read, record.groups: Groups.read}
    readers[first_predictions(record)] = np.load
    return all(read_if_whole(read, path) is not None for path, read in readers.items())


def rename_groups(record: Record, split: Split) -> None:
    """The classes' names are no part of a run's identity, so a finished run takes on those that the data has now."""
    known = split.class_names[: split.training.known_classes]
    groups = read_if_whole(Groups.read, record.groups)
    if not groups or groups.names_these(known):
        return
    if groups.known:
        groups.renamed(known).save(record.groups)
    elif (clusters := read_if_whole(np.load, first_predictions(record))) is not None:
        groups.matched_again(clusters[split.file_order], split.training.labels, known).save(record.groups)
    else:
        record.groups.unlink()
