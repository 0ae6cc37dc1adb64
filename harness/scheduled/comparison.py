"""Whether a recipe's runs under one tag are worse than under another."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median_low

from harness.recipe import Run
from harness.reporting.analysis import ESTIMATED_K
from harness.reporting.grouping import grouped
from harness.reporting.statistics import BySeed, averaged
from harness.reporting.steps import accuracy_step
from harness.reporting.tags import ENDED, Edition
from harness.reporting.trend import SECONDS
from harness.scheduled.limits import LEAST_SECONDS, Limits
from harness.scheduled.noise import Pair, p_of_falls, p_of_slowdowns

PASSED, INCOMPLETE, REGRESSED = 0, 1, 3
_ACCURACY_BY_K = {"known": "acc_all", "estimated": f"acc_all{ESTIMATED_K}"}


@dataclass(frozen=True)
class Change:
    """One measure of a `cell` (its `Run.cell`), or with None of all the cells together."""

    cell: str | None
    metric: str
    old: float
    new: float
    seeds: int
    beyond_tolerance: bool
    beyond_noise: bool
    p: float | None = None

    @property
    def has_regressed(self) -> bool:
        return self.beyond_tolerance and self.beyond_noise


@dataclass(frozen=True, eq=False)
class Comparison:
    new: Edition
    old: Edition
    limits: Limits

    @cached_property
    def cells(self) -> dict[str, list[Run]]:
        return grouped(self.new.runs, lambda run: run.cell)

    @cached_property
    def both_finished(self) -> list[Run]:
        return self._runs(new=("finished",), old=("finished",))

    @cached_property
    def broken(self) -> list[Run]:
        return self._runs(new=("failed", "diverged"), old=("finished",))

    @cached_property
    def unfinished(self) -> list[Run]:
        return [run for run, outcome in self.new.outcomes.items() if outcome.status not in ENDED]

    def _runs(self, new: tuple[str, ...], old: tuple[str, ...]) -> list[Run]:
        now, before = self.new.outcomes, self.old.outcomes
        return [run for run in self.new.runs if now[run].status in new and before[run].status in old]

    @cached_property
    def untimed(self) -> dict[Run, tuple[str, str]]:
        """The runs whose two times cannot be compared, each with its new and old conditions."""
        now, before = self.new.outcomes, self.old.outcomes
        both = {run: (now[run].conditions, before[run].conditions) for run in self.both_finished}
        return {run: (new, old) for run, (new, old) in both.items() if new != old}

    @cached_property
    def changes(self) -> list[Change]:
        return [*self._of_accuracy(), *self._of_time()]

    @property
    def status(self) -> int:
        if self.broken or any(change.has_regressed for change in self.changes):
            return REGRESSED
        return INCOMPLETE if self.unfinished or not self.both_finished else PASSED

    def _pair(self, runs: list[Run], metric: str) -> Pair:
        new, old = self.new.values(runs, metric), self.old.values(runs, metric)
        seeds = [seed for seed in new if seed in old]
        return {seed: new[seed] for seed in seeds}, {seed: old[seed] for seed in seeds}

    def _of_accuracy(self) -> Iterator[Change]:
        pairs = {
            (cell, metric): pair
            for cell, runs in self.cells.items()
            for metric in map(_ACCURACY_BY_K.__getitem__, runs[0].scorings())
            if (pair := self._pair(runs, metric))[0]
        }
        p_values, p_overall = p_of_falls(list(pairs.values()), [self._step(*measure) for measure in pairs])
        for ((cell, metric), pair), p in zip(pairs.items(), p_values, strict=True):
            yield self._accuracy(cell, metric, pair, p)
        if len(pairs) > 1 and (overall := _averaged(list(pairs.values())))[0]:
            yield self._accuracy(None, "acc_all", overall, p_overall)

    def _step(self, cell: str, metric: str) -> float:
        runs = [run for run in self.cells[cell] if self.new.outcomes[run].metrics and run in self.new.records]
        if not runs:  # simulated nights have no records
            return 0.0
        scores = [edition.outcomes[run].metrics for edition in (self.new, self.old) for run in runs]
        return accuracy_step(metric, self.new.records[runs[0]].description["data"], scores)

    def _accuracy(self, cell: str | None, metric: str, pair: Pair, p: float | None) -> Change:
        new, old = (fmean(side.values()) for side in pair)
        fallen = round(old - new, 9) > self.limits.tolerance
        return Change(cell, metric, old, new, len(pair[0]), fallen, p is None or p < self.limits.alpha, p)

    def _of_time(self) -> Iterator[Change]:
        timed = {cell: [run for run in runs if run not in self.untimed] for cell, runs in self.cells.items()}
        pairs: dict[str | None, Pair]
        pairs = {cell: pair for cell, runs in timed.items() if (pair := self._pair(runs, SECONDS))[0]}
        if len(pairs) > 1 and (overall := _averaged(list(pairs.values())))[0]:
            new, old = ({seed: mean * len(pairs) for seed, mean in side.items()} for side in overall)
            pairs[None] = new, old
        for (cell, pair), p in zip(pairs.items(), p_of_slowdowns(list(pairs.values())), strict=True):
            yield self._time(cell, *pair, p)

    def _time(self, cell: str | None, new: BySeed, old: BySeed, p: float | None) -> Change:
        """Seeds never share a cohort, so each is its own timing of the same work."""
        now, before = median_low(new.values()), median_low(old.values())
        slower = now > before + max(LEAST_SECONDS, before * self.limits.speed_tolerance / 100)
        return Change(cell, SECONDS, before, now, len(new), slower, p is None or p < self.limits.alpha, p)


def _averaged(pairs: list[Pair]) -> Pair:
    return averaged([new for new, _ in pairs]), averaged([old for _, old in pairs])
