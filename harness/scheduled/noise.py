"""Whether falls in accuracy are beyond noise, when there are many cells and few seeds."""

import math
from collections.abc import Sequence
from statistics import fmean, variance

from scipy.special import stdtr

from harness.reporting.statistics import BySeed, averaged, holm, paired

# Cells with one seed see the same batches, so a hundred of them know little more about the noise than a few.
_MOST_BORROWED_FREEDOM = 6
_ROUNDING = 1e-9
Pair = tuple[BySeed, BySeed]


def p_of_falls(cells: Sequence[Pair]) -> tuple[list[float | None], float | None]:
    """One-sided p values, corrected together, for each cell's (new, old) accuracies and for their average.

    Both sides of a cell have the same seeds. With one seed there is no p. A cell that has not changed at all, as on
    one CPU, can raise no alarm and says nothing of the noise in those that have, so it is not counted.
    """
    found: list[float | None] = [1.0 if len(new) > 1 else None for new, _ in cells]
    changed = {
        place: (new, old)
        for place, (new, old) in enumerate(cells)
        if len(new) > 1 and any(abs(change) > _ROUNDING for change in paired(new, old).values())
    }
    families = 1 + (len(changed) > 1)
    for place, p in zip(changed, holm(_uncorrected(list(changed.values()))), strict=True):
        found[place] = min(1.0, families * (p or 0.0))
    mean = averaged([new for new, _ in cells]), averaged([old for _, old in cells])
    return found, min(1.0, families * _uncorrected([mean])[0]) if len(mean[0]) > 1 else None


def _uncorrected(cells: list[Pair]) -> list[float]:
    """Noise is measured twice, and the better p is doubled.

    The spread of the paired differences finds a small, steady fall. A bug that hurts some seeds more than others
    inflates that spread, so the fall is also held against what drawing the old seeds anew could do.
    """
    changes = [list(paired(new, old).values()) for new, old in cells]
    by_pairs = _t_tests(changes, [variance(own) for own in changes])
    by_seeds = _t_tests(changes, [2 * variance(old.values()) for _, old in cells])
    return [min(1.0, 2 * min(both)) for both in zip(by_pairs, by_seeds, strict=True)]


def _t_tests(changes: list[list[float]], variances: list[float]) -> list[float]:
    """Each cell is taken to be at least as noisy as the others are on average, and gains freedom from them."""
    freedoms = [len(own) - 1 for own in changes]
    all_freedom, all_variance, others = sum(freedoms), math.fsum(variances), max(len(changes) - 1, 1)
    found = []
    for own, own_variance, freedom in zip(changes, variances, freedoms, strict=True):
        error = math.sqrt(max(own_variance, (all_variance - own_variance) / others) / len(own))
        borrowed = min(all_freedom - freedom, _MOST_BORROWED_FREEDOM)
        found.append(float(stdtr(freedom + borrowed, fmean(own) / max(error, _ROUNDING))))
    return found
