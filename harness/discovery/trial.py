"""Whether training would sort a pile better than the frozen features do, judged on labels that are held out."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.stats import binomtest

from harness.data.split import UNLABELLED, Split
from harness.metrics.accuracy import matched_classes
from harness.recipe import Recipe, Run
from harness.recipe.schema import HOLD_OUT, HoldOut

# More than a search holds out, since few people label enough images for a gain to show on a quarter of them.
_HELD_OUT = HoldOut(classes=0.25, images=0.5, label_noise=0.0, seed=0)
_ALPHA = 0.05


def holding_out(recipe: Recipe) -> Recipe:
    held = {HOLD_OUT + name: value for name, value in vars(_HELD_OUT).items()}

    def changed(run: Run) -> Run:
        return replace(run, settings=run.settings | held, start=run.start and changed(run.start))

    return replace(recipe, runs=[*map(changed, recipe.runs)])


def right_answers(split: Split, predictions: np.ndarray) -> np.ndarray:
    """For each image whose label was held out. `predictions` are in the reader's order."""
    is_held = (split.training.labels == UNLABELLED) & (split.truth != UNLABELLED)
    return matched_classes(split.truth[is_held], predictions[split.file_order][is_held]) == split.truth[is_held]


def judge(frozen: np.ndarray, try_training: Callable[[], np.ndarray]) -> tuple[bool, str]:
    """Whether training gains, by a sign test, and why in words. It is not tried where no result could pass."""
    said = f"Of {len(frozen):,} labelled images that were held out, the frozen features sorted {frozen.sum():,} rightly"
    if not _is_gain(frozen, np.ones_like(frozen)):
        return False, f"{said}. No gain could show on the rest, so nothing was trained."
    trained = try_training()
    verdict = "so the trained model is used" if (gains := _is_gain(frozen, trained)) else "which shows no clear gain"
    return gains, f"{said} and a trained model {trained.sum():,}, {verdict}."


def _is_gain(before: np.ndarray, after: np.ndarray) -> bool:
    changed = int((before != after).sum())
    return bool(changed) and binomtest(int((after & ~before).sum()), changed, alternative="greater").pvalue < _ALPHA
