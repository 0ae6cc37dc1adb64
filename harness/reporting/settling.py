"""How many more seeds would settle an inconclusive comparison, and how long they would take."""

from dataclasses import dataclass

from harness.reporting.analysis import Analysis, Effect, Scoring
from harness.reporting.cells import Cell
from harness.reporting.statistics import ALPHA, INCONCLUSIVE, Difference, seeds_to_detect


@dataclass(frozen=True)
class Settling:
    """`seeds` is None if Δ is too small for any affordable number. `seconds` is None unless every time is known."""

    seeds: int | None
    seconds: float | None


def settling_cell(analysis: Analysis, cell: Cell, difference: Difference | None) -> Settling | None:
    """None if there is a verdict, or no spread to go by."""
    return _settling(analysis, [cell], difference, ALPHA) if difference and difference.verdict == INCONCLUSIVE else None


def settling_effect(analysis: Analysis, scoring: Scoring, effect: Effect) -> Settling | None:
    """Its verdict must survive Holm's correction, whose strictest level is taken."""
    if effect.verdict != INCONCLUSIVE or not effect.on_all or effect.p_holm is None:
        return None
    tests = {scoring.tests_of(one.cells) for one in scoring.effects if one.p_holm is not None}
    return _settling(analysis, effect.cells, effect.on_all, ALPHA / len(tests))


def _settling(analysis: Analysis, cells: list[Cell], difference: Difference, alpha: float) -> Settling | None:
    if difference.spread is None:
        return None
    total = seeds_to_detect(difference.delta, difference.spread, difference.n + 1, alpha, difference.first_pairs)
    if total is None:
        return Settling(None, None)
    each = _seconds_a_seed(analysis, [*cells, *(analysis.references[cell] for cell in cells)])
    return Settling(total - difference.n, each and each * (total - difference.n))


def _seconds_a_seed(analysis: Analysis, cells: list[Cell]) -> float | None:
    """Earlier stages count too, and a run that several comparisons share counts once."""
    stages = [analysis.cell_of.get(stage.cell) for cell in cells for stage in cell.run.stages]
    times = {stage.training: stage.summary("seconds") for stage in stages if stage}
    return sum(time.mean for time in times.values() if time) if all(stages) and all(times.values()) else None
