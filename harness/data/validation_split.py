"""A discovery task made of the visible labels alone, on which a search scores its trials."""

import math
from dataclasses import replace

import numpy as np

from harness.data.held_out import HeldOut
from harness.data.pool import Pool
from harness.data.split import UNLABELLED, Split, with_label_noise
from harness.errors import InputError, Problem
from harness.recipe.schema import HoldOut
from harness.runtime.randomness import generator
from harness.utils.files import digest

HELD_OUT_LABELS = "held-out labelled images (a search's trial)"


def with_stand_ins(split: Split, hold_out: HoldOut, task: str = "gcd") -> Split:
    """Unlabel some known classes, as stand-ins for novel ones, and some images of the others.

    Under GCD every image stays, in its place. Under the other tasks a share of every known class leaves, and stands in
    for the test split. The split's own `truth` and `test` are not read, and the new one has none of them.
    """
    training, known = split.training, split.training.known_classes
    if not hold_out.is_empty:
        _require_two_classes(training.labels)
    visible = with_label_noise(training.labels, known, hold_out.label_noise, hold_out.seed)
    if hold_out.is_empty:
        return replace(split, training=replace(training, labels=visible), truth=visible, holds_out=True, test=None)
    present = _require_two_classes(visible)
    random = generator(hold_out.seed, "hold out")
    stand_in_count = 0 if task == "supervised" else _share_of(len(present), hold_out.classes)
    stand_ins = np.sort(random.permutation(present)[:stand_in_count])
    held = np.zeros(len(visible), dtype=bool)
    for label in np.setdiff1d(present, stand_ins) if task == "gcd" else present:
        members = np.flatnonzero(visible == label)
        held[random.permutation(members)[: _share_of(len(members), hold_out.images)]] = True
    # Methods take the first classes for the known ones, so the stand-ins move behind those.
    order = np.concatenate([np.setdiff1d(np.arange(known), stand_ins), stand_ins])
    truth = np.where(visible == UNLABELLED, UNLABELLED, order.argsort()[visible])
    labels = np.where(held | np.isin(visible, stand_ins), UNLABELLED, truth)
    training = replace(training, labels=labels, known_classes=known - len(stand_ins))
    names = [split.class_names[label] for label in order] + split.class_names[known:]
    trial = Split(training, truth, split.file_order, names, split.caveats, holds_out=True)
    return trial if task == "gcd" else _tested_on(trial, held)


def _tested_on(split: Split, held: np.ndarray) -> Split:
    if not held.any():
        message = "no known class has a labelled image to spare for scoring the trials"
        raise InputError(Problem(message, "Use more images, or objective: oracle.", "search"))
    whole, kept = split.training, np.flatnonzero(~held)
    images = whole.images.subset(kept)
    training = replace(whole, images=images, labels=whole.labels[kept], images_fingerprint=digest(images.digests()))
    scored = Pool(whole.images, split.truth, split.class_names).subset(np.flatnonzero(held))
    test = HeldOut.of(scored, split.class_names, HELD_OUT_LABELS)
    file_order = split.file_order[kept].argsort().argsort()
    return replace(split, training=training, truth=split.truth[kept], file_order=file_order, test=test)


def _share_of(count: int, share: float) -> int:
    """Rounded up, but never all."""
    return min(math.ceil(share * count * (1 - 1e-9)), count - 1)


def _require_two_classes(labels: np.ndarray) -> np.ndarray:
    present = np.unique(labels[labels != UNLABELLED])
    if len(present) < 2:
        message = "holding out a class needs labelled images of at least two known classes"
        raise InputError(Problem(message, "Raise dataset.known_classes, or use objective: oracle.", "search"))
    return present
