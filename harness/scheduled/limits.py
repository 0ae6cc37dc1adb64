"""How far accuracy and speed may fall."""

import math
from dataclasses import dataclass

from harness.errors import InputError, Problem

# Below this, a difference in a run's time is the machine's jitter, whatever share of the time it is.
LEAST_SECONDS = 1.0
PREVIOUS = "previous"


@dataclass(frozen=True)
class Limits:
    """`tolerance` is in points of accuracy, and `speed_tolerance` in percent of the time."""

    tolerance: float = 1.0
    speed_tolerance: float = 25.0
    alpha: float = 0.05

    def __post_init__(self) -> None:
        problems = [
            Problem(f"is {value:g}", "Give 0 or more, or inf to allow any fall.", option)
            for option, value in (("--tolerance", self.tolerance), ("--speed-tolerance", self.speed_tolerance))
            if math.isnan(value) or value < 0
        ]
        if not 0 < self.alpha < 1:
            problems.append(Problem(f"is {self.alpha:g}", "Give a chance between 0 and 1, such as 0.05.", "--alpha"))
        if problems:
            raise InputError(*problems)

    @property
    def of_accuracy(self) -> str:
        return (
            f"Accuracy has fallen if it is down by more than {self.tolerance:g} point{'s' * (self.tolerance != 1)}, "
            f"paired by seed, with p < {self.alpha:g} after correcting for the number of cells."
        )

    @property
    def of_time(self) -> str:
        return (
            f"A cell is slower if its median seed takes over {self.speed_tolerance:g}% and over {LEAST_SECONDS:g} s "
            f"longer, with p < {self.alpha:g} after correcting for the number of cells. All cells together are summed."
        )
