"""The reference cases in tests/vectors, or in the folder that BIA_VECTORS names."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

FOLDER = Path(os.environ.get("BIA_VECTORS") or Path(__file__).parent / "vectors")


def case(file, name):
    """A case's `inputs`, `params` and `expected`."""
    cases = json.loads((FOLDER / f"{file}.json").read_text(encoding="utf-8"))["cases"]
    (found,) = (entry for entry in cases if entry["name"] == name)
    return SimpleNamespace(**found)


def tensor(values, grad=False):
    return torch.tensor(values, dtype=torch.float64, requires_grad=grad)


def assert_matches(actual, expected):
    if isinstance(actual, torch.Tensor):
        actual = actual.detach().numpy()
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-8, equal_nan=False)
