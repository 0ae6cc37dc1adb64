"""Means over seeds, the paired t test and its power, Holm's correction, and ranks."""

import math
from bisect import bisect_left
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

ALPHA = 0.05
POWER = 0.8
MOST_SEEDS = 1000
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
    `sd` is the spread that was seen, and `spread` the one that the test uses. Under Stein's rule both are those of
    the `first_pairs`.
    """

    n: int
    delta: float
    low: float | None = None
    high: float | None = None
    p: float | None = None
    detectable: float | None = None
    sd: float | None = None
    spread: float | None = None
    first_pairs: int | None = None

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


def t_test(differences: Collection[float], step: float = 0.0, first: Collection[float] = ()) -> Difference | None:
    """Scores that come in steps can agree by chance, so their spread is taken to be at least one `step`.

    Where the spread of the `first` differences has decided how many there are, this is Stein's two-stage test (1945):
    the mean is that of all, and the spread and degrees of freedom are those of the first.
    """
    from scipy.special import stdtr  # slow to import, and `bia plan` needs only the means

    # Gains and losses that cancel leave rounding error, which must not pass for a steady effect.
    summary = summarise([*map(_without_residue, differences)])
    if summary is None:
        return None
    n, delta = summary.n, _without_residue(summary.mean)
    first_pairs = len(first) if len(first) > 1 else None
    seen = summarise([*map(_without_residue, first)]) if first_pairs else summary
    if seen is None or seen.sd is None:
        return Difference(n, delta)
    spread = max(seen.sd, step)
    error = spread / math.sqrt(n)
    critical, noncentrality = _t_points(seen.n - 1)
    p = 2 * float(stdtr(seen.n - 1, -abs(delta) / error)) if error else float(delta == 0)
    low, high = delta - critical * error, delta + critical * error
    return Difference(n, delta, low, high, p, noncentrality * error, seen.sd, spread, first_pairs)


def pairs_for_width(spread: float, first_pairs: int, width: float) -> int:
    """The fewest pairs that make Stein's interval narrower than `width`, or one more than MOST_SEEDS."""
    ratio = min(2 * _t_points(first_pairs - 1)[0] * spread / width, math.sqrt(MOST_SEEDS + 0.5))
    return max(math.floor(ratio**2) + 1, first_pairs)


def seeds_to_detect(
    delta: float, spread: float, least: int, alpha: float = ALPHA, first_pairs: int | None = None
) -> int | None:
    """The fewest pairs, from `least` on, that would find a true `delta` four times in five. None beyond MOST_SEEDS."""

    def suffice(n: int) -> bool:
        return bool(delta) and _t_points((first_pairs or n) - 1, alpha)[1] * spread <= abs(delta) * math.sqrt(n)

    counts = range(max(least, 2), MOST_SEEDS + 1)
    at = bisect_left(counts, True, key=suffice)
    return counts[at] if at < len(counts) else None


def _without_residue(value: float) -> float:
    return value if abs(value) > 1e-10 else 0.0


@cache
def _t_points(freedom: int, alpha: float = ALPHA) -> tuple[float, float]:
    from scipy.special import nctdtrinc, stdtrit

    critical = float(stdtrit(freedom, 1 - alpha / 2))
    return critical, float(nctdtrinc(freedom, 1 - POWER, critical))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's adjusted p values. What could not be tested stays None and is not counted."""
    tested = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(tested):
        adjusted[index] = highest = max(highest, min(1.0, (len(tested) - rank) * p))
    return adjusted


def holm_once_each(tests: Sequence[tuple[Hashable, float | None]]) -> list[float | None]:
    """Holm's adjusted p values, where the entries with one key show the same test and so count once."""
    distinct = {key: p for key, p in tests if p is not None}
    adjusted = dict(zip(distinct, holm(list(distinct.values())), strict=True))
    return [None if p is None else adjusted[key] for key, p in tests]


def ranks(scores: Sequence[float]) -> list[float]:
    """1 is the highest. Equal scores share the mean of their ranks, whichever way their arithmetic erred."""
    from scipy.stats import rankdata

    return [float(rank) for rank in rankdata([-round(score, 9) for score in scores])]


def critical_rank_gap(rivals: int, contests: int) -> float:
    """Nemenyi's test: two average ranks that are further apart than this differ, allowing for every pair."""
    from scipy.stats import studentized_range

    quantile = float(studentized_range.ppf(1 - ALPHA, rivals, math.inf))
    return quantile * math.sqrt(rivals * (rivals + 1) / (12 * contests))
