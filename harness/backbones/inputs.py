"""The rows that a cohort's runs all read, and what is computed from them once for all."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import layer_norm

from harness.runtime.precision import at_least_float32

# On a CPU, tokens are worked on this many values at a time, which stay in the processor's cache.
_VALUES_AT_ONCE = 1_250_000


def slices(rows: Tensor, values_in_row: int) -> tuple[Tensor, ...]:
    """Cut at positions that depend on the shape alone. A GPU does best with the whole."""
    if rows.device.type != "cpu":
        return (rows,)
    return rows.split(1 << max((_VALUES_AT_ONCE // values_in_row).bit_length() - 1, 0))


def joined(parts: Sequence[Tensor]) -> Tensor:
    """Autocast is off here, since under bfloat16 it refuses to join the float16 rows of a view bank."""
    if len(parts) == 1:
        return parts[0]
    with torch.autocast(parts[0].device.type, enabled=False):
        return torch.cat(list(parts))


class Inputs:
    """The trunk's tokens; or pixels, from an empty trunk or for a method that asks for them.

    They come in `pieces`, which may be in float16, and are joined only if a run needs more than x̂.
    """

    def __init__(self, *pieces: Tensor) -> None:
        self._pieces = pieces
        self._standardised: dict[tuple[float, torch.dtype | None], list[Tensor]] = {}

    @cached_property
    def values(self) -> Tensor:
        return at_least_float32(joined(self._pieces))

    @cached_property
    def class_tokens(self) -> Tensor:
        return at_least_float32(joined([piece[:, 0] for piece in self._pieces])).contiguous()

    def standardised(self, eps: float) -> Tensor:
        """x̂: after LayerNorm without its gain and bias, in the precision of the products that will read it."""
        return joined(self.standardised_slices(eps))

    def standardised_slices(self, eps: float) -> list[Tensor]:
        """x̂ in slices that fit a processor's cache. A GPU gets it whole."""
        first = self._pieces[0]
        device, width = first.device.type, first.shape[-1:]
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
        if (eps, dtype) not in self._standardised:
            pieces = self._pieces if first.is_cpu else [self.values]
            parts = (at_least_float32(part) for piece in pieces for part in slices(piece, first[0].numel()))
            # Without a gain and a bias, a CPU's kernel is ten times slower.
            gain = at_least_float32(first.new_ones(width))
            self._standardised[eps, dtype] = [
                layer_norm(part, width, gain, gain * 0, eps).to(dtype=dtype) for part in parts
            ]
        return self._standardised[eps, dtype]

    def for_one_run(self) -> "Inputs":
        return _OwnInputs(self)

    def current(self) -> "Inputs":
        """What the harness computes from, without changing it."""
        return self


class _OwnInputs(Inputs):
    """A run's view of the cohort's inputs. Reading them makes a copy, which the run may change in place."""

    def __init__(self, shared: Inputs) -> None:
        self._shared = shared

    @cached_property
    def values(self) -> Tensor:
        return self._shared.values.clone()

    @cached_property
    def class_tokens(self) -> Tensor:
        return self.values[:, 0]

    def standardised_slices(self, eps: float) -> list[Tensor]:
        return [part.clone() for part in self.current().standardised_slices(eps)]

    def current(self) -> Inputs:
        return Inputs(self.values) if "values" in vars(self) else self._shared
