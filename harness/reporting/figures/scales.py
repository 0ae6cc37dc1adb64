"""Axes: where a value falls, and which values get a tick."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.ticker import LogLocator, MaxNLocator
from numpy.typing import ArrayLike

from harness.reporting.wording import setting_value

_MARGIN = 0.05
_DIGIT_WIDTH = 4.8


@dataclass(frozen=True)
class Scale:
    """Maps `low` and `high`, with a margin around them, onto the positions from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float
    log: bool = False

    @cached_property
    def _limits(self) -> np.ndarray:
        low, high = self._straightened([self.low, self.high])
        margin = _MARGIN * (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1)
        return np.array([low - margin, high + margin])

    def _straightened(self, values: ArrayLike) -> np.ndarray:
        return np.log(values) if self.log else np.asarray(values, dtype=float)

    def __call__(self, values: ArrayLike) -> np.ndarray:
        return np.interp(self._straightened(values), self._limits, [self.start, self.end])

    def ticks(self, whole: bool = False) -> list[tuple[float, str]]:
        """Round values, as (position, label)."""
        low, high = np.exp(self._limits) if self.log else self._limits
        if self.log and high / low > 8:
            values = LogLocator(subs=(1, 2, 5) if high / low < 100 else (1,), numticks=7).tick_values(low, high)
        else:
            locator = MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1 if whole else 2)
            values = locator.tick_values(low, high)
        return [(float(self(value)), _label(value)) for value in values if low <= value <= high]

    def ticks_at(self, values: Sequence[float], names: Sequence[str] = ()) -> list[tuple[float, str]]:
        """These values, each labelled unless it would run into the label before."""
        ticks, taken = [], -np.inf
        for position, label in zip(self(values), names or map(setting_value, values), strict=True):
            half = _DIGIT_WIDTH * (len(label) + 0.5) / 2
            fits = position - half >= taken
            ticks.append((position, label if fits else ""))
            taken = position + half if fits else taken
        return ticks


def more_even_in_logs(values: Sequence[float]) -> bool:
    def widest_gap(places: ArrayLike) -> float:
        return float(np.diff(places).max() / np.ptp(places))

    return len(values) > 2 and values[0] > 0 and widest_gap(np.log(values)) < widest_gap(values)


def _label(value: float) -> str:
    return f"{round(value, 12) + 0:.5g}".replace("e-0", "e-").replace("-", "−")
