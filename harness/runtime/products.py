"""Matrix products at an AMD processor's full speed. torch takes MKL's, which leave its AVX-512 units half idle."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from harness.runtime.precision import full_float32
from harness.runtime.processor import processor


@contextmanager
def _through_onednn() -> Iterator[None]:
    """torch has no other switch for this. It allows oneDNN to round to bfloat16, which it does only with AMX."""
    with full_float32():  # which puts the switch back
        torch.set_float32_matmul_precision("medium")
        yield


@cache
def prefers_onednn() -> bool:
    """Only if it is seen to keep every bit of a float32."""
    if "AMD" not in processor():
        return False
    every_bit = torch.full((256, 256), 1 + 2**-23)
    with _through_onednn(), torch.autocast("cpu", enabled=False):
        return torch.equal(every_bit @ torch.eye(256), every_bit)


@contextmanager
def unrounded_products(device: torch.device) -> Iterator[None]:
    """The fastest way that this device has to compute in real float32."""
    with _through_onednn() if device.type == "cpu" and prefers_onednn() else full_float32():
        yield
