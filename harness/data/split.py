"""Dividing a pool into labelled and unlabelled images, as the reference code does."""

import math
import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.data.images import Images
from harness.data.pool import Pool
from harness.errors import InputError, Problem, suggest
from harness.files import digest
from harness.randomness import generator
from harness.recipe.schema import DatasetSettings

UNLABELLED = -1


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """All that training may see. The images are ordered by a hash of their content, which says nothing of class."""

    images: Images
    labels: np.ndarray
    known_classes: int
    classes: int
    images_fingerprint: str


@dataclass(frozen=True, eq=False)
class Split:
    """`truth` is for the scorer alone. So is `file_order`, each image's place in the pool, which leaks class.

    A search's split `holds_out` some labels. Those are then all the truth that it has, and the rest is −1.
    """

    training: TrainingSet
    truth: np.ndarray
    file_order: np.ndarray
    class_names: list[str]
    caveats: tuple[str, ...]
    holds_out: bool = False

    def summary(self) -> dict[str, Any]:
        """What a run records of its data."""
        training = self.training
        split = digest([training.labels.tolist(), training.known_classes])[:16]
        return {
            "fingerprint": digest([training.images_fingerprint, self.truth.tolist(), split])[:16],
            "split": split,
            "images": len(self.truth),
            "labelled": int((training.labels != UNLABELLED).sum()),
            "known_classes": training.known_classes,
            "classes": training.classes,
            "caveats": list(self.caveats),
        }


def labelled_positions(count: int, fraction: float, seed: int) -> np.ndarray:
    """Which of `count` known-class images are labelled. Only NumPy's legacy generator gives the field's split."""
    return np.random.RandomState(seed).permutation(count)[: math.floor(fraction * count + 1e-9)]


def make_split(pool: Pool, settings: DatasetSettings, seed: int) -> Split:
    names, known = _known_first(pool.class_names, settings.known_classes)
    place = {name: index for index, name in enumerate(names)}
    kept = _kept_images(pool.labels, len(names), settings, seed)
    truth = np.array([place[name] for name in pool.class_names], dtype=np.int64)[pool.labels[kept]]
    candidates = np.flatnonzero(truth < known)
    labelled = candidates[labelled_positions(len(candidates), settings.labelled_fraction, seed)]
    if not 0 < len(labelled) < len(truth):
        message = f"the split leaves {len(labelled)} of {len(truth)} images labelled, and needs some of each kind"
        raise InputError(Problem(message, "Change labelled_fraction or known_classes.", "dataset"))
    labels = np.full(len(truth), UNLABELLED, dtype=np.int64)
    labels[labelled] = truth[labelled]
    images = pool.images.subset(kept)
    digests = np.array(images.digests())
    order = np.lexsort((labels, digests))
    training = TrainingSet(images.subset(order), labels[order], known, len(names), digest(digests[order].tolist()))
    return Split(training, truth[order], order, names, pool.caveats)


def with_label_noise(labels: np.ndarray, known_classes: int, share: float, seed: int) -> np.ndarray:
    """A copy in which `share` of the labelled images have another known class's label."""
    labelled = np.flatnonzero(labels != UNLABELLED)
    noisy = labels.copy()
    if wrong := round(share * len(labelled)):
        random = generator(seed, "label noise")
        picked = random.permutation(labelled)[:wrong]
        noisy[picked] = (labels[picked] + random.integers(1, known_classes, wrong)) % known_classes
    return noisy


def _known_first(names: list[str], known: int | list[str] | None) -> tuple[list[str], int]:
    key = "dataset.known_classes"
    if not isinstance(known, list):
        count = len(names) // 2 if known is None else known
        if count > len(names):
            raise InputError(Problem(f"is {count}, but the data has {len(names)} classes", key=key))
        return names, count
    # macOS stores accented folder names decomposed; people type them composed.
    on_disk = {unicodedata.normalize("NFC", name): name for name in names}
    typed = [unicodedata.normalize("NFC", name) for name in known]
    if unknown := [name for name in typed if name not in on_disk]:
        raise InputError(*(Problem(f"the data has no class '{name}'", suggest(name, names), key) for name in unknown))
    first = [on_disk[name] for name in typed]
    return first + [name for name in names if name not in first], len(first)


def _kept_images(labels: np.ndarray, classes: int, settings: DatasetSettings, seed: int) -> np.ndarray:
    """The first `max_per_class` of each class, then thinned at random to a long tail; in pool order."""
    random = generator(seed, "imbalance")
    kept = []
    for rank, label in enumerate(random.permutation(classes)):
        members = np.flatnonzero(labels == label)[: settings.max_per_class]
        share = settings.imbalance ** (-rank / max(classes - 1, 1))
        kept.append(random.permutation(members)[: max(2, round(share * len(members)))])
    return np.sort(np.concatenate(kept))
