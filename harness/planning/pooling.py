"""How large a pool of shared views will be, and how much of it the runs will draw."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from harness.planning.cohorts import most_views, split_key
from harness.recipe import Run

# The share of the images that an epoch's draws miss, where a quarter of them are labelled.
_NEVER_DRAWN = {"half_labelled": 0.42, "mostly_labelled": 0.45, "shuffled": 0.0, "labelled": 0.75}


class _Demand(NamedTuple):
    split_seed: int
    images: int
    missed: float


def pooled_images(runs: list[Run], images_of: Callable[[Run], int]) -> int:
    """With those that a long tail leaves out."""
    run = min(runs, key=lambda run: run.dataset.imbalance)
    ratio = run.dataset.imbalance
    whole = images_of(run) * (math.log(ratio) / (1 - 1 / ratio) if ratio > 1 else 1)
    return max(round(whole), *map(images_of, runs))


def pooled_views(runs: list[Run], images_of: Callable[[Run], int]) -> float:
    """How many views go through the trunk, in all the epochs of runs that share them."""
    epochs, train, images = max(run.epochs for run in runs), runs[0].train, pooled_images(runs, images_of)
    drawing = {(split_key(run), run.seed, run.batches.sampler): run for run in runs}.values()
    steps = [_Demand(run.split_seed, images_of(run), _NEVER_DRAWN[run.batches.sampler]) for run in drawing]
    views = 0.0
    for view in range(max(map(most_views, runs)) if images else 0):
        passes = [_Demand(run.split_seed, images_of(run), 0) for run in runs if view < _views_of_each_pass(run)]
        own = steps if view < len(runs[0].augmentations) else []
        if images > train.window:  # the passes and the steps each go through all the windows
            views += epochs * (_wanted(passes, images) + _wanted(own, images))
        else:
            until_renewed = [one._replace(missed=one.missed ** (1 / train.refresh)) for one in own]
            views += _wanted(passes + until_renewed, images) * (1 + (epochs - 1) * train.refresh)
    return views


def _views_of_each_pass(run: Run) -> int:
    wanted = run.batches.before_epoch
    return wanted.views if wanted and not wanted.once else 0


def _wanted(demands: list[_Demand], images: int) -> float:
    """How many images some demand is for. The long tails of one split seed lie within each other."""
    unwanted = 1.0
    for split_seed in {one.split_seed for one in demands}:
        own = [one for one in demands if one.split_seed == split_seed]
        shells = pairwise(sorted({0, *(one.images for one in own)}))
        wanted = sum(
            (end - start) * (1 - math.prod(one.missed for one in own if one.images >= end)) for start, end in shells
        )
        unwanted *= 1 - wanted / images
    return images * (1 - unwanted)
