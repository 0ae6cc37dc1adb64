"""Accuracy and time from tag to tag."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from statistics import fmean

import pandas as pd

from harness.reporting.analysis import Analysis, hidden_label_mark
from harness.reporting.cells import Cell
from harness.reporting.figures.lines import Series, lines_panel
from harness.reporting.figures.model import Chart, Style
from harness.reporting.figures.selection import caption, panel_groups, panel_title
from harness.reporting.figures.styles import Styles
from harness.reporting.formats.spreadsheet import to_csv
from harness.reporting.section import Section
from harness.reporting.statistics import summarise
from harness.reporting.tables.captions import captioned, seed_count
from harness.reporting.tables.entries import mean_entry
from harness.reporting.tables.model import Entry, Group, Row, Table
from harness.reporting.tags import Edition
from harness.reporting.wording import MISSING, describe, listed
from harness.utils.text import count, tally

SECONDS = "seconds"
# Each tag's journals must be read, so a large recipe looks less far back.
_MOST_TAGS, _LEAST_TAGS, _MOST_RUNS = 30, 3, 6000
_TAGS_BY_CELL = 4
_OF_TIME = "A run's time is its own work and its share of its cohort's, and compares only on one machine."


@dataclass(frozen=True, eq=False)
class _Trend:
    """`numbered` are the editions shown, by their place among all of them."""

    cells: list[Cell]
    accuracy: str
    qualifier: str
    numbered: dict[int, Edition]

    def values(self, edition: Edition, cell: Cell, metric: str) -> list[float]:
        return list(edition.values([result.run for result in cell.results], metric).values())


def trend_section(analysis: Analysis, editions: Sequence[Edition]) -> Section:
    room = max(_LEAST_TAGS, min(_MOST_TAGS, _MOST_RUNS // len(analysis.results)))
    scoring = analysis.scorings[0]
    trend = _Trend(scoring.cells, scoring.all, scoring.qualifier, dict([*enumerate(editions, start=1)][-room:]))
    text = f"The store has {len(editions):,} sets of these runs"
    text += f", and these are the latest {room}." if room < len(editions) else "."
    text += " Each is shown as it ran, even if the code has changed since."
    charts = _chart(trend, Styles(analysis.cells)) if analysis.recipe.report.figures else []
    tables = [_by_tag(trend, analysis.recipe.tag), _by_cell(trend)]
    return Section("trend", "Trend", [text], tables, charts, {"trend.csv": to_csv(_frame(trend))})


def _started(edition: Edition) -> datetime:
    return datetime.fromtimestamp(edition.started, UTC)


def _by_tag(trend: _Trend, shown: str) -> Table:
    editions = trend.numbered.values()
    scored = [cell for cell in trend.cells if any(trend.values(one, cell, trend.accuracy) for one in editions)]

    def average(edition: Edition, metric: str) -> Entry:
        values = [trend.values(edition, cell, metric) for cell in scored]
        if not values or not all(values):
            return Entry(MISSING)
        marks = hidden_label_mark(scored) * (metric != SECONDS)
        return Entry(f"{fmean(map(fmean, values)):,.1f}", marks=marks)

    rows, above = [], ""
    for number, edition in reversed(trend.numbered.items()):
        outcomes = edition.outcomes.values()
        machine = listed(filter(None, (outcome.machine for outcome in outcomes)), most=2)
        entries = [
            average(edition, trend.accuracy),
            average(edition, SECONDS),
            Entry(tally(outcome.status for outcome in outcomes)),
            Entry(f"{_started(edition):%Y-%m-%d %H:%M}"),
            Entry(MISSING if not machine else "as above" if machine == above else machine),
        ]
        above = machine
        rows.append(Row(f"{number}. {edition.name}{' (this report)' * (edition.tag == shown)}", entries))
    columns = [Group("", ["All", "Seconds a run", "Runs", "Started (UTC)", "Machine"])]
    text = f"All accuracy{trend.qualifier} and time, averaged over {count(len(scored), 'cell')}."
    text += f" A tag that lacks one of them has no average. {_OF_TIME}"
    return captioned(Table("trend", "By tag", text, "Tag", columns, [rows]), trend.cells)


def _by_cell(trend: _Trend) -> Table:
    latest, seeds = list(trend.numbered.items())[-_TAGS_BY_CELL:], seed_count(trend.cells)

    def entries(edition: Edition, cell: Cell) -> list[Entry]:
        values = trend.values(edition, cell, trend.accuracy)
        detail = count(len(values), "seed") * (0 < len(values) < seeds)
        accuracy = replace(mean_entry(values), detail=detail, marks=hidden_label_mark([cell]) * bool(values))
        return [accuracy, mean_entry(trend.values(edition, cell, SECONDS), ",.1f")]

    rows = [Row(cell.title(), [one for _, tag in latest for one in entries(tag, cell)]) for cell in trend.cells]
    groups = [Group(f"{number}. {edition.name}", ["All", "Seconds"]) for number, edition in latest]
    text = "One seed." if seeds == 1 else f"Mean ± standard deviation over {seeds} seeds, or as many as stated."
    title = f"By cell, in the latest {len(latest)} sets"
    return captioned(Table("trend-by-cell", title, text, "Cell", groups, [rows]), trend.cells)


def _chart(trend: _Trend, styles: Styles) -> list[Chart]:
    groups, left_out = panel_groups(trend.cells, lambda cell: cell.host, panels_each=2)
    axes = {trend.accuracy: "All accuracy (%)", SECONDS: "Seconds a run"}
    panels = [
        lines_panel(
            panel_title(group),
            "Tag, by its number in the table",
            label,
            [_series(trend, cell, metric, styles.of(cell)) for cell in group],
            list(trend.numbered),
        )
        for group in groups
        for metric, label in axes.items()
    ]
    if not any(panel.has_data for panel in panels):
        return []
    bands = "Means over the finished seeds; bands are one standard deviation." * (seed_count(trend.cells) > 1)
    text = caption(trend.cells, bands or "One seed.", _OF_TIME, left_out)
    return [Chart("trend", f"Accuracy{trend.qualifier} and time by tag", text, panels, columns=2)]


def _series(trend: _Trend, cell: Cell, metric: str, style: Style) -> Series:
    found = {number: summarise(trend.values(edition, cell, metric)) for number, edition in trend.numbered.items()}
    points = {number: summary for number, summary in found.items() if summary}
    means, spreads = [one.mean for one in points.values()], [one.sd or 0 for one in points.values()]
    return Series(describe(cell.regularizer), style, list(points), means, spreads)


def _frame(trend: _Trend) -> pd.DataFrame:
    metrics = [trend.accuracy.replace("all", part) for part in ("all", "old", "new")] + [SECONDS]
    titles = {cell: Cell(cell.results, cell.place).title() for cell in trend.cells}  # a CSV file has no caption
    rows = []
    for edition in trend.numbered.values():
        started = _started(edition).isoformat(timespec="seconds")
        for cell, title in titles.items():
            for result in cell.results:
                outcome = edition.outcomes[result.run]
                scores = map(outcome.metrics.get, metrics)
                rows.append([edition.tag, started, title, result.run.seed, outcome.status, *scores, outcome.machine])
    return pd.DataFrame(rows, columns=["tag", "started", "cell", "seed", "status", *metrics, "machine"])
