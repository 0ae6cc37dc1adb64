"""Which image is drawn at each position of an epoch."""

import numpy as np

from harness.runtime.randomness import generator


def draw_probabilities(labelled: np.ndarray, sampler: str) -> np.ndarray:
    """`half_labelled` gives both kinds of image equal weight in all; SelEx's `mostly_labelled` a little less."""
    divisor = {"half_labelled": (~labelled).sum(), "mostly_labelled": len(labelled)}[sampler]
    weights = np.where(labelled, 1.0, labelled.sum() / divisor)
    return weights / weights.sum()


def epoch_draws(labelled: np.ndarray, sampler: str, seed: int, epoch: int) -> np.ndarray:
    """`shuffled` takes each image once, and `labelled` each labelled one. The others draw with replacement."""
    count, random = len(labelled), generator(seed, "draws", epoch)
    if sampler in ("shuffled", "labelled"):
        return random.permutation(np.flatnonzero(labelled | (sampler == "shuffled")))
    return random.choice(count, count, p=draw_probabilities(labelled, sampler))
