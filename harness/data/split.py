"""Dividing a pool into labelled and unlabelled images, as the reference code does."""

import math
import unicodedata
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harness.data.held_out import HeldOut, held_out_share
from harness.data.images import Images
from harness.data.pool import UNLABELLED, Pool
from harness.errors import InputError, Problem, suggest
from harness.recipe.schema import DatasetSettings
from harness.runtime.randomness import generator
from harness.utils.files import digest

DEFAULT_TEST_FRACTION = 0.2


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """All that training may see. The images are ordered by a hash of their content, which says nothing of class.

    `classes` is 0 where nobody knows how many there are.
    """

    images: Images
    labels: np.ndarray
    known_classes: int
    classes: int
    images_fingerprint: str


@dataclass(frozen=True, eq=False)
class Split:
    """`truth` is for the scorer alone. So is `file_order`, each image's place in the pool, which leaks class.

    A search's split `holds_out` some labels. Those are then all the truth that it has, and the rest is −1.
    Where there is a `test`, it has the images to score.
    """

    training: TrainingSet
    truth: np.ndarray
    file_order: np.ndarray
    class_names: list[str]
    caveats: tuple[str, ...]
    holds_out: bool = False
    test: HeldOut | None = None

    def fingerprint_with(self, split: str) -> str:
        """That of these images and classes, were they labelled as the split with this digest has them."""
        return digest([self.training.images_fingerprint, self.truth.tolist(), split])[:16]

    def summary(self) -> dict[str, Any]:
        """What a run records of its data."""
        training = self.training
        split = digest([training.labels.tolist(), training.known_classes])[:16]
        return {
            "fingerprint": self.fingerprint_with(split),
            "split": split,
            "images": len(self.truth),
            "labelled": int((training.labels != UNLABELLED).sum()),
            "known_classes": training.known_classes,
            "classes": training.classes,
            "caveats": list(self.caveats),
            "levels": training.images.levels(),
        } | ({"test": self.test.description, "test_images": len(self.test.truth)} if self.test else {})


def labelled_positions(count: int, fraction: float, seed: int) -> np.ndarray:
    """Which of `count` known-class images are labelled. Only NumPy's legacy generator gives the field's split."""
    return np.random.RandomState(seed).permutation(count)[: math.floor(fraction * count + 1e-9)]


def make_split(pool: Pool, settings: DatasetSettings, seed: int, test_pool: Pool | None = None) -> Split:
    """A task that is scored on a test split holds out a share of `pool` unless it is given `test_pool`."""
    task = settings.task
    in_order = pool.makers_order if pool.makers_order and task != "gcd" else pool.class_names
    names, known = _known_first(in_order, len(in_order) if task == "supervised" else settings.known_classes)
    pool, test = _first_of_each_class(pool, settings.max_per_class), None
    if settings.is_scored_on_test:
        pool, test = _with_test(pool, test_pool, names, settings, seed)
    place = {name: index for index, name in enumerate(names)}
    kept = _long_tail(pool.labels, len(names), settings.imbalance, seed)
    truth = np.array([place[name] for name in pool.class_names], dtype=np.int64)[pool.labels[kept]]
    labelled = np.flatnonzero(truth < known)
    if task == "gcd":
        labelled = labelled[labelled_positions(len(labelled), settings.labelled_fraction, seed)]
    if task != "supervised" and not 0 < len(labelled) < len(truth):
        message = f"the split leaves {len(labelled)} of {len(truth)} images labelled, and needs some of each kind"
        fix = "Change labelled_fraction or known_classes." if task == "gcd" else "Lower known_classes."
        raise InputError(Problem(message, fix, "dataset"))
    labels = np.full(len(truth), UNLABELLED, dtype=np.int64)
    labels[labelled] = truth[labelled]
    training, order = _by_content(pool.images.subset(kept), labels, known, len(names))
    return Split(training, truth[order], order, names, pool.caveats, test=test)


def split_as_labelled(pool: Pool) -> Split:
    """For data with no ground truth, which is split already."""
    training, order = _by_content(pool.images, pool.labels, len(pool.class_names), pool.total_classes or 0)
    return Split(training, training.labels, order, pool.class_names, pool.caveats)


def images_before_splitting(pool: Pool, most_per_class: int | None) -> Images:
    """Every image that a split of this pool may train on, once, in an order that says nothing of class."""
    images = _first_of_each_class(pool, most_per_class).images
    return images.subset(np.unique(images.identities(), return_index=True)[1])


def _by_content(images: Images, labels: np.ndarray, known: int, classes: int) -> tuple[TrainingSet, np.ndarray]:
    """With each image's place before."""
    digests = np.array(images.digests())
    order = np.lexsort((labels, digests))
    return TrainingSet(images.subset(order), labels[order], known, classes, digest(digests[order].tolist())), order


def _with_test(
    pool: Pool, test_pool: Pool | None, names: list[str], settings: DatasetSettings, seed: int
) -> tuple[Pool, HeldOut]:
    if test_pool:
        test = HeldOut.of(_first_of_each_class(test_pool, settings.max_per_class), names)
        return replace(pool, caveats=tuple(dict.fromkeys(pool.caveats + test_pool.caveats))), test
    share = settings.test_fraction or DEFAULT_TEST_FRACTION
    held = held_out_share(pool.labels, share, seed)
    if not held.any():
        raise InputError(Problem("no class has an image to spare for a test split", "Each needs two.", "dataset"))
    test = HeldOut.of(pool.subset(np.flatnonzero(held)), names, f"held-out {100 * share:g}% of the images")
    return pool.subset(np.flatnonzero(~held)), test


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


def _first_of_each_class(pool: Pool, most: int | None) -> Pool:
    kept = [np.flatnonzero(pool.labels == label)[:most] for label in np.unique(pool.labels)]
    return pool.subset(np.sort(np.concatenate(kept)))


def _long_tail(labels: np.ndarray, classes: int, imbalance: float, seed: int) -> np.ndarray:
    """The images that are left once the classes are thinned at random, in pool order."""
    random = generator(seed, "imbalance")
    kept = []
    for rank, label in enumerate(random.permutation(classes)):
        members = np.flatnonzero(labels == label)
        share = imbalance ** (-rank / max(classes - 1, 1))
        kept.append(random.permutation(members)[: max(2, round(share * len(members)))])
    return np.sort(np.concatenate(kept))
