"""Keeping runs, and the program around them, out of each other's random numbers."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from harness.runtime.randomness import derived_seed


def reseed(device: torch.device, seed: int, *purpose: str | int) -> None:
    """Seed the global generators, which layers and a user's regularizer may draw from without asking."""
    value = derived_seed(seed, *purpose)
    random.seed(value)
    np.random.seed(value)
    # torch.manual_seed would seed every GPU, and so change the caller's generators on the others.
    torch.default_generator.manual_seed(value)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(value)
    elif device.type == "mps":
        torch.mps.manual_seed(value)


@contextmanager
def restored_afterwards(device: torch.device) -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()
    devices, kind = ([], "cuda") if device.type == "cpu" else ([device], device.type)
    try:
        with torch.random.fork_rng(devices, device_type=kind):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
