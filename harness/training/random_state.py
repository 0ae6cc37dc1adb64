"""Keeping runs, and the program around them, out of each other's random numbers."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from harness.randomness import derived_seed


def reseed(device: torch.device, seed: int, *purpose: str | int) -> None:
    """Seed the global generators, which layers and a user's regularizer may draw from without asking."""
    value = derived_seed(seed, *purpose)
    random.seed(value)
    np.random.seed(value)
    if device.type == "cpu":
        torch.default_generator.manual_seed(value)
    else:
        torch.manual_seed(value)


@contextmanager
def restored_afterwards(device: torch.device) -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
