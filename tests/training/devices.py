"""Training as a GPU would, on whatever device, and counting what a GPU would wait for and launch."""

import os
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from harness.execution.resources import Resources
from harness.training.loop import CohortLoop

# A rehearsal of `make gpu-check` has the CPU stand in for the GPU.
GPU = os.environ.get("BIA_TEST_GPU", "cuda")
ON_A_GPU = [pytest.mark.cuda, pytest.mark.skipif(GPU == "cuda" and not torch.cuda.is_available(), reason="needs CUDA")]
# On CUDA these read a value, an error code or the size of their result back to the host.
WAITING = (
    *("_local_scalar_dense", "item", "equal", "is_nonzero", "nonzero", "masked_select", "bincount", "unique"),
    *("_unique", "_linalg_eigh", "_linalg_svd", "_linalg_check_errors", "cholesky_inverse", "repeat_interleave"),
)
INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")


def inexact(machine):
    return Resources(replace(machine, exact=False))


def exact(machine):
    return Resources(replace(machine, exact=True))


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.waits, self.launches = Counter(), 0
        # On CUDA torch compiles a kernel for these, and so needs a C compiler.
        self.outer_products = 0
        self._loaders_seed = None  # which a DataLoader draws and reads on the host

    @contextmanager
    def counting(self):
        """Reading a CPU tensor back reaches no operator, so those calls are counted apart."""

        def counted(name):
            function = getattr(torch.Tensor, name)
            return patch.object(torch.Tensor, name, lambda *given: self.waits.update([name]) or function(*given))

        with counted("cpu"), counted("tolist"), self:
            yield

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        name = operator.overloadpacket.__name__
        by_mask = name in INDEXING and any(part is not None and part.dtype == torch.bool for part in arguments[1])
        if name == "random_":
            self._loaders_seed = arguments[0]
        if by_mask or (name.startswith(WAITING) and arguments[0] is not self._loaders_seed):
            self.waits[name] += 1
        self.outer_products += name == "bmm" and arguments[0].shape[2] == 1
        self.launches += not (operator.is_view or name == "_unsafe_view" or operator.namespace == "profiler")
        return operator(*arguments, **keywords or {})


@contextmanager
def during_the_steps(watcher):
    """Enter the context manager that `watcher` gives around each epoch's steps, with their loading and trunk."""
    steps = CohortLoop._steps

    def watched(*arguments):
        with watcher():
            steps(*arguments)

    with patch.object(CohortLoop, "_steps", watched):
        yield
