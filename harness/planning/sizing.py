"""Cutting cohorts to fit a device's memory and to keep every worker busy. A cut changes only a GPU's rounding."""

import heapq
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise

from harness.planning.cohorts import Cohort
from harness.planning.estimates import Cost

Costing = Callable[[Cohort], Cost]
# The estimate is rough, and an allocator wastes some.
_USABLE_MEMORY = 0.85
# Each piece pays for the trunk again, so with every worker busy a cut must bring the end this much nearer.
_WORTH_A_CUT = 0.9


@dataclass(frozen=True)
class Capacity:
    """`memory_bytes` is one worker's; None where it is not known until the worker starts."""

    workers: int = 1
    memory_bytes: float | None = None

    @classmethod
    def of(cls, memories: list[float], workers: int | None) -> "Capacity":
        """For devices with these memories, which the workers take in turn."""
        workers = workers or len(memories)
        return cls(workers, min(memories) / math.ceil(workers / len(memories)))


def sized(cohorts: list[Cohort], cost: Costing, capacity: Capacity) -> list[Cohort]:
    """In the same order, so still with every run after the one that it starts from."""
    room = capacity.memory_bytes
    fitted = [piece for cohort in cohorts for piece in fitting(cohort, lambda one: cost(one).memory_bytes, room)]
    depths = sorted({len(cohort.leader.stages) for cohort in fitted})
    stages = [[cohort for cohort in fitted if len(cohort.leader.stages) == depth] for depth in depths]
    return [piece for stage in stages for piece in _spread(stage, cost, capacity.workers)]


def fitting(cohort: Cohort, needs: Callable[[Cohort], float], memory_bytes: float | None) -> list[Cohort]:
    """The fewest even pieces that fit. A single run is tried whatever its estimate."""
    for count in range(1, len(cohort.trainings)):
        pieces = cut(cohort, count)
        if not memory_bytes or all(needs(piece) <= _USABLE_MEMORY * memory_bytes for piece in pieces):
            return pieces
    return cut(cohort, len(cohort.trainings))


def cut(cohort: Cohort, count: int) -> list[Cohort]:
    edges = [len(cohort.trainings) * place // count for place in range(count + 1)]
    return [Cohort(cohort.trainings[first:end]) for first, end in pairwise(edges)]


def finishing_time(lengths: Iterable[float], workers: int) -> float:
    """When the last worker ends, if each takes the longest that is left."""
    ends = [0.0] * workers
    for length in sorted(lengths, reverse=True):
        heapq.heapreplace(ends, ends[0] + length)
    return max(ends)


def _spread(cohorts: list[Cohort], cost: Costing, workers: int) -> list[Cohort]:
    """Cut the longest again and again, and keep the best of those plans that give every worker something."""
    if workers == 1 or not cohorts:
        return cohorts
    lengths = [[cost(cohort).flops] for cohort in cohorts]
    best, soonest = [1] * len(cohorts), finishing_time((length for (length,) in lengths), workers)
    for _ in range(2 * workers):
        open_to_cuts = [place for place, cohort in enumerate(cohorts) if len(lengths[place]) < len(cohort.trainings)]
        if not open_to_cuts:
            break
        longest = max(open_to_cuts, key=lambda place: max(lengths[place]))
        lengths[longest] = [cost(piece).flops for piece in cut(cohorts[longest], len(lengths[longest]) + 1)]
        end = finishing_time((length for own in lengths for length in own), workers)
        if sum(best) < workers or end < _WORTH_A_CUT * soonest:
            best, soonest = [len(own) for own in lengths], end
    return [piece for cohort, count in zip(cohorts, best, strict=True) for piece in cut(cohort, count)]
