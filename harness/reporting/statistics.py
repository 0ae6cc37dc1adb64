"""Means over seeds, the paired t test and Holm's correction."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

ALPHA = 0.05
POWER = 0.8
BETTER, WORSE, INCONCLUSIVE = "better", "worse", "inconclusive"
BySeed = Mapping[int, float]


@dataclass(frozen=True)
class Summary:
    """`sd` divides by n − 1, and one value has none."""

    n: int
    mean: float
    sd: float | None


@dataclass(frozen=True)
class Difference:
    """A mean difference over n pairs, with its 95% t interval and two-sided p where n is at least 2.

    `detectable` is the true difference that this test would find four times in five, at the spread that it uses.
    `sd` is the spread that was seen.
    """

    n: int
    delta: float
    low: float | None = None
    high: float | None = None
    p: float | None = None
    detectable: float | None = None
    sd: float | None = None

    @property
    def verdict(self) -> str:
        if self.low is None or self.high is None:
            return INCONCLUSIVE
        return BETTER if self.low > 0 else WORSE if self.high < 0 else INCONCLUSIVE


def summarise(values: Collection[float]) -> Summary | None:
    if not (n := len(values)):
        return None
    mean = math.fsum(values) / n
    return Summary(n, mean, math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (n - 1)) if n > 1 else None)


def paired(values: BySeed, reference: BySeed) -> dict[int, float]:
    """The difference in each seed that both have."""
    return {seed: value - reference[seed] for seed, value in values.items() if seed in reference}


def averaged(parts: Sequence[BySeed]) -> dict[int, float]:
    """The mean of the parts within each seed that all of them have."""
    seeds = [seed for seed in parts[0] if all(seed in part for part in parts)] if parts else []
    return {seed: math.fsum(part[seed] for part in parts) / len(parts) for seed in seeds}


def t_test(differences: Collection[float], step: float = 0.0) -> Difference | None:
    """Scores that come in steps can agree by chance, so their spread is taken to be at least one `step`."""
    from scipy.special import stdtr  # slow to import, and `bia plan` needs only the means

    # Gains and losses that cancel leave rounding error, which must not pass for a steady effect.
    summary = summarise([*map(_without_residue, differences)])
    if summary is None:
        return None
    n, delta = summary.n, _without_residue(summary.mean)
    if summary.sd is None:
        return Difference(n, delta)
    error = max(summary.sd, step) / math.sqrt(n)
    critical, noncentrality = _t_points(n - 1)
    p = 2 * float(stdtr(n - 1, -abs(delta) / error)) if error else float(delta == 0)
    return Difference(
        n, delta, delta - critical * error, delta + critical * error, p, noncentrality * error, summary.sd
    )


def _without_residue(value: float) -> float:
    return value if abs(value) > 1e-10 else 0.0


@cache
def _t_points(freedom: int) -> tuple[float, float]:
    from scipy.special import nctdtrinc, stdtrit

    critical = float(stdtrit(freedom, 1 - ALPHA / 2))
    return critical, float(nctdtrinc(freedom, 1 - POWER, critical))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's adjusted p values. What could not be tested stays None and is not counted."""
    tested = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(tested):
        adjusted[index] = highest = max(highest, min(1.0, (len(tested) - rank) * p))
    return adjusted
