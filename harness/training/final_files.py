"""The files that a finished run keeps besides its scores, and that loading it needs."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from harness.data.split import Split
from harness.recipe import Run
from harness.runtime.faults import is_out_of_memory
from harness.scoring.groups import Groups
from harness.scoring.heat_maps import examples
from harness.scoring.protocols import protocol_of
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


def rename_classes(record: Record, run: Run, split: Split) -> None:
    """The classes' names are no part of a run's identity, so a finished run takes on those that the data has now."""
    known = split.training.known_classes
    groups = read_if_whole(Groups.read, record.groups)
    if groups and not groups.names_these(split.class_names[:known]):
        if renamed := renamed_groups(groups, record, split):
            renamed.save(record.groups)
        else:
            record.groups.unlink()
    if record.heat_maps.exists():
        _, truth = protocol_of(run.dataset.task, split).scored
        names = [split.class_names[label] + " (new)" * (label >= known) for label in examples(truth, known)]
        record.describe(record.description | {"heat_map_classes": names})


def renamed_groups(groups: Groups, record: Record, split: Split) -> Groups | None:
    """None for an older file of groups, if the run has lost its predictions."""
    known = split.class_names[: split.training.known_classes]
    if groups.known:
        return groups.renamed(known)
    clusters = read_if_whole(np.load, first_predictions(record))
    return None if clusters is None else groups.matched_again(clusters[split.file_order], split.training.labels, known)
