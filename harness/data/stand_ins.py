"""A discovery task made of the visible labels alone, on which a search scores its trials."""

import math
from dataclasses import replace

import numpy as np

from harness.data.split import UNLABELLED, Split, with_label_noise
from harness.errors import InputError, Problem
from harness.randomness import generator
from harness.recipe.schema import HoldOut


def with_stand_ins(split: Split, hold_out: HoldOut) -> Split:
    """Unlabel some known classes, as stand-ins for novel ones, and some images of the others.

    Every image stays, in its place. The split's own `truth` is not read, and the new one has none of it.
    """
    training, known = split.training, split.training.known_classes
    _require_two_classes(training.labels)
    visible = with_label_noise(training.labels, known, hold_out.label_noise, hold_out.seed)
    present = _require_two_classes(visible)
    random = generator(hold_out.seed, "hold out")
    stand_ins = np.sort(random.permutation(present)[: _share_of(len(present), hold_out.classes)])
    held = np.isin(visible, stand_ins)
    for label in np.setdiff1d(present, stand_ins):
        members = np.flatnonzero(visible == label)
        held[random.permutation(members)[: _share_of(len(members), hold_out.images)]] = True
    # Methods take the first classes for the known ones, so the stand-ins move behind those.
    order = np.concatenate([np.setdiff1d(np.arange(known), stand_ins), stand_ins])
    truth = np.where(visible == UNLABELLED, UNLABELLED, order.argsort()[visible])
    task = replace(training, labels=np.where(held, UNLABELLED, truth), known_classes=known - len(stand_ins))
    names = [split.class_names[label] for label in order] + split.class_names[known:]
    return Split(task, truth, split.file_order, names, split.caveats, holds_out=True)


def _share_of(count: int, share: float) -> int:
    """Rounded up, but never all."""
    return min(math.ceil(share * count * (1 - 1e-9)), count - 1)


def _require_two_classes(labels: np.ndarray) -> np.ndarray:
    present = np.unique(labels[labels != UNLABELLED])
    if len(present) < 2:
        message = "holding out a class needs labelled images of at least two known classes"
        raise InputError(Problem(message, "Raise dataset.known_classes, or use objective: oracle.", "search"))
    return present
