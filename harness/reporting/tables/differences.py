"""The tests: one for each regularizer setting, and one for each cell."""

from dataclasses import replace

from harness.reporting.analysis import Analysis, Effect, Scoring, are_rivals, hidden_label_mark
from harness.reporting.cells import Cell
from harness.reporting.grouping import grouped
from harness.reporting.settling import Settling, settling_cell, settling_effect
from harness.reporting.statistics import INCONCLUSIVE, MOST_SEEDS, POWER
from harness.reporting.tables import captions
from harness.reporting.tables.entries import ARROWS, delta_entry, interval, verdict_in_words
from harness.reporting.tables.model import Entry, Group, Row, Table
from harness.reporting.wording import BEST_OF_SWEEP, MISSING, capitalised, p_value, signed
from harness.utils.text import count, duration

_DETECTABLE = f"“Could detect” is the true Δ that these seeds would find {POWER:.0%} of the time, before correction."
_SETTLING = (
    f"“More seeds” would give a verdict {POWER:.0%} of the time if Δ and its spread are as seen, in that run time."
)


def effects_table(name: str, scoring: Scoring, analysis: Analysis) -> Table:
    seeds = captions.seed_count(scoring.cells)
    measured = {effect: effect.on_all.delta for effect in scoring.effects if effect.on_all}
    sweeps = grouped(measured, lambda one: scoring.sweep_of(one.subject))
    best = [max(sweep, key=measured.__getitem__) for sweep in sweeps.values() if len(sweep) > 1 and are_rivals(sweep)]
    rows = [_effect_row(effect, scoring, seeds, BEST_OF_SWEEP * (effect in best)) for effect in scoring.effects]
    columns = [*(f"Δ {title}" for title in scoring.metrics.values()), "Cells", "Seeds", "Holm p", "Verdict on All"]
    caption = (
        "Each row's Δ is averaged over its cells within each seed, then tested across seeds. "
        "Only All is tested, and its verdict needs a p below 0.05 after Holm's correction over these rows."
    )
    title, corner = f"Overall effect{scoring.qualifier}", capitalised(scoring.contrast.noun)
    table = Table(name, title, caption, corner, [Group("", columns)], [rows])
    table, of_more = _with_more_seeds(table, [settling_effect(analysis, scoring, one) for one in scoring.effects])
    return captions.captioned(table, scoring.cells, captions.of_deltas(scoring), _DETECTABLE * (seeds > 1), of_more)


def _effect_row(effect: Effect, scoring: Scoring, seeds: int, mark: str) -> Row:
    first, *others = (delta_entry(difference, seeds) for difference in effect.differences.values())
    difference = effect.on_all
    verdict = verdict_in_words(difference) if difference else "no finished pair"
    if difference and difference.verdict != effect.verdict:
        verdict = f"{INCONCLUSIVE} after correction"
    mark += hidden_label_mark([*effect.cells, *(scoring.references[cell] for cell in effect.cells)])
    cells = len(effect.cells)
    entries = [
        replace(first, marks=ARROWS[effect.verdict] + mark, verdict=effect.verdict),
        *(replace(entry, marks="", verdict="") for entry in others),
        Entry(str(cells) if cells == len(effect.planned) else f"{cells} of {len(effect.planned)}"),
        Entry(str(difference.n if difference else 0)),
        Entry(p_value(effect.p_holm)),
        Entry(verdict, verdict=effect.verdict),
    ]
    return Row(effect.title, entries)


def comparisons_table(name: str, scoring: Scoring, analysis: Analysis) -> Table | None:
    """With one compared cell, this would repeat the overall effect."""
    if len(scoring.references) < 2:
        return None
    by_dataset = grouped(scoring.references, lambda cell: cell.place["dataset"]).values()
    blocks = [[_comparison_row(cell, scoring) for cell in cells] for cells in by_dataset]
    groups = [Group("", ["Seeds", "Δ All", "95% interval", "p", "Holm p", "Verdict"])]
    caption = f"The verdict is the interval's. Holm's p allows for {count(scoring.tests, 'test')}. {_DETECTABLE}"
    more = [settling_cell(analysis, cell, scoring.difference(cell, scoring.all)) for own in by_dataset for cell in own]
    table, of_more = _with_more_seeds(
        Table(name, f"Every comparison{scoring.qualifier}", "", "Cell", groups, blocks), more
    )
    return captions.captioned(table, scoring.cells, captions.of_deltas(scoring), caption * bool(scoring.tests), of_more)


def _comparison_row(cell: Cell, scoring: Scoring) -> Row:
    difference = scoring.difference(cell, scoring.all)
    if difference is None:
        return Row(cell.title(), [Entry("0"), *[Entry(MISSING)] * 4, Entry("no finished pair")])
    entries = [
        Entry(str(difference.n)),
        Entry(signed(difference.delta), marks=ARROWS[difference.verdict] + scoring.marks(cell)),
        Entry(interval(difference) or MISSING),
        Entry(p_value(difference.p)),
        Entry(p_value(scoring.p_holm[cell])),
        Entry(verdict_in_words(difference), verdict=difference.verdict),
    ]
    return Row(cell.title(), entries)


def _with_more_seeds(table: Table, by_row: list[Settling | None]) -> tuple[Table, str]:
    """The table with one more column, and the sentence that explains it, if any row is inconclusive."""
    if not any(by_row):
        return table, ""
    entries = map(_settling_entry, by_row)
    blocks = [[replace(row, entries=[*row.entries, next(entries)]) for row in block] for block in table.blocks]
    return replace(table, groups=[Group("", [*table.columns, "More seeds"])], blocks=blocks), _SETTLING


def _settling_entry(more: Settling | None) -> Entry:
    if more is None:
        return Entry()
    if more.seeds is None:
        return Entry(f"over {MOST_SEEDS:,} in all")
    return Entry(str(more.seeds), "" if more.seconds is None else f"({duration(more.seconds)})")
