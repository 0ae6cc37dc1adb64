"""Data and comparisons that the clustering tests share."""

from contextlib import contextmanager
from dataclasses import asdict

import numpy as np
import torch
from hypothesis import strategies as st
from torch.nn.functional import normalize

from harness.utils.progress import shown_on
from tests.parity import assert_matches, tensor

seeds = st.integers(0, 2**32 - 1)


def blobs(classes=8, known=4, per_class=12, spread=0.02, seed=0, width=16):
    """Shuffled unit float32 rows, their visible labels (half of each known class) and their classes."""
    random = np.random.default_rng(seed)
    rows = random.permutation(classes * per_class)
    truth = rows // per_class
    x = random.normal(size=(classes, width))[truth] + spread * random.normal(size=(len(rows), width))
    labels = np.where((truth < known) & (rows % 2 == 0), truth, -1)
    return normalize(torch.from_numpy(x).float(), dim=1), torch.from_numpy(labels), truth


def shuffle_unlabelled(labels, seed):
    order = torch.arange(len(labels))
    order[labels < 0] = torch.from_numpy(np.random.default_rng(seed).permutation(order[labels < 0].numpy()))
    return order


def unit(values):
    return normalize(tensor(values), dim=1)


def stacked(labelled, labels, unlabelled):
    """A case's rows, labelled first, with its classes renumbered from 0."""
    classes = np.unique(labels, return_inverse=True)[1].tolist()
    return tensor(labelled + unlabelled), torch.tensor(classes + [-1] * len(unlabelled))


def assert_fields_match(result, expected):
    assert asdict(result).keys() == expected.keys()
    for name, value in expected.items():
        assert_matches(getattr(result, name), value)


@contextmanager
def recorded_progress():
    """Yields a list that gains (description, total, the units of each advance) for every task."""
    tasks = []

    @contextmanager
    def display(description, total):
        tasks.append((description, total, []))
        yield tasks[-1][2].append

    with shown_on(display):
        yield tasks
