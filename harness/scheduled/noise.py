"""Whether falls in accuracy and speed are beyond noise, when there are many cells and few seeds."""

import math
from collections.abc import Sequence
from statistics import fmean, variance
from typing import NamedTuple

from scipy.special import stdtr

from harness.reporting.statistics import BySeed, averaged, holm, paired

# Cells with one seed see the same batches, so a hundred of them know little more about the noise than a few.
_MOST_BORROWED_FREEDOM = 6
_ROUNDING = 1e-9
Pair = tuple[BySeed, BySeed]


class _Estimate(NamedTuple):
    change: float
    squared_error: float
    freedom: int


def p_of_falls(cells: Sequence[Pair], steps: Sequence[float] = ()) -> tuple[list[float | None], float | None]:
    """One-sided p values, corrected together, for each cell's (new, old) accuracies and for their average.

    Both sides of a cell have the same seeds. With one seed there is no p. A cell that has not changed at all, as on
    one CPU, can raise no alarm and says nothing of the noise in those that have, so it is not counted. `steps`
    has what one image is worth in each cell: seeds can agree by chance, so no spread is taken to be less than that.
    """
    steps = steps or [0.0] * len(cells)
    found: list[float | None] = [1.0 if len(new) > 1 else None for new, _ in cells]
    changed = {
        place: (new, old)
        for place, (new, old) in enumerate(cells)
        if len(new) > 1 and any(abs(change) > _ROUNDING for change in paired(new, old).values())
    }
    families = 1 + (len(changed) > 1)
    uncorrected = _uncorrected(list(changed.values()), [steps[place] for place in changed])
    for place, p in zip(changed, holm(uncorrected), strict=True):
        found[place] = min(1.0, families * (p or 0.0))
    mean = averaged([new for new, _ in cells]), averaged([old for _, old in cells])
    return found, min(1.0, families * _uncorrected([mean], [fmean(steps)])[0]) if len(mean[0]) > 1 else None


def p_of_slowdowns(cells: Sequence[Pair]) -> list[float | None]:
    """One-sided p values, corrected together, for each cell's (new, old) seconds. With one seed there is no p."""
    tested = {place: _speed_up(*pair) for place, pair in enumerate(cells) if len(pair[0]) > 1}
    found = dict(zip(tested, _t_tests(list(tested.values())), strict=True))
    return holm([found.get(place) for place in range(len(cells))])


def _speed_up(*sides: BySeed) -> _Estimate:
    """In logs. Each side's slowest seed is left out: it may have filled a cache, which takes many times as long."""
    new, old = ([math.log(max(seconds, _ROUNDING)) for seconds in sorted(side.values())] for side in sides)
    if len(new) == 2:  # which leaves no spread, so the steadier side's stands in
        return _Estimate(old[0] - new[0], 2 * min(variance(new), variance(old)), 1)
    new, old = new[:-1], old[:-1]
    return _Estimate(fmean(old) - fmean(new), (variance(new) + variance(old)) / len(new), 2 * (len(new) - 1))


def _uncorrected(cells: list[Pair], steps: list[float]) -> list[float]:
    """Noise is measured twice, and the better p is doubled.

    The spread of the paired differences finds a small, steady fall. A bug that hurts some seeds more than others
    inflates that spread, so the fall is also held against what drawing the old seeds anew could do.
    """
    changes = [list(paired(new, old).values()) for new, old in cells]

    def tested(variances: list[float]) -> list[float]:
        spreads = zip(changes, map(max, variances, (step**2 for step in steps)), strict=True)
        return _t_tests([_Estimate(fmean(own), spread / len(own), len(own) - 1) for own, spread in spreads])

    by_pairs, by_seeds = tested([*map(variance, changes)]), tested([2 * variance(old.values()) for _, old in cells])
    return [min(1.0, 2 * min(both)) for both in zip(by_pairs, by_seeds, strict=True)]


def _t_tests(cells: list[_Estimate]) -> list[float]:
    """Each cell is taken to be at least as noisy as the others are on average, and gains freedom from them."""
    all_freedom, all_errors = sum(cell.freedom for cell in cells), math.fsum(cell.squared_error for cell in cells)
    found = []
    for change, own, freedom in cells:
        error = math.sqrt(max(own, (all_errors - own) / max(len(cells) - 1, 1)))
        borrowed = min(all_freedom - freedom, _MOST_BORROWED_FREEDOM)
        found.append(float(stdtr(freedom + borrowed, change / max(error, _ROUNDING))))
    return found
