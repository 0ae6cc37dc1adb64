"""Seeds derived from a run's seed and a purpose, so that no draw depends on the draws before it."""

import numpy as np

from harness.utils.files import digest


def derived_seed(seed: int, *purpose: str | int) -> int:
    return int(digest([seed, *purpose])[:8], 16)


def generator(seed: int, *purpose: str | int) -> np.random.Generator:
    return np.random.default_rng(int(digest([seed, *purpose]), 16))
