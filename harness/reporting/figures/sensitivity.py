"""Accuracy against each numeric axis."""

import re
from collections.abc import Iterator

from harness.reporting.analysis import Analysis, Scoring
from harness.reporting.cells import Cell, Place
from harness.reporting.figures.lines import Series, lines_panel
from harness.reporting.figures.model import Chart, Style
from harness.reporting.figures.selection import caption, of_bands, panel_groups, panel_title
from harness.reporting.figures.styles import Styles
from harness.reporting.grouping import grouped
from harness.reporting.wording import capitalised, describe, setting_name

# Beyond this many settings, Old and New are left to the tables.
_MOST_WITH_ALL_METRICS = 4


def sensitivities(analysis: Analysis, styles: Styles) -> Iterator[Chart]:
    for scoring in analysis.scorings:
        scored = [cell for cell in scoring.cells if cell.values(scoring.all)]
        for key in dict.fromkeys(key for cell in scored for key in cell.place if _is_on_axis(cell, key)):
            name = analysis.file_name(f"accuracy-by-{re.sub('[^A-Za-z0-9]+', '-', key)}", scoring)
            yield from _chart(name, key, scored, scoring, styles)


def _is_on_axis(cell: Cell, key: str) -> bool:
    # A seed is a number, but not a quantity.
    return type(cell.place.get(key)) in (int, float) and not key.endswith("seed")


def _chart(name: str, key: str, scored: list[Cell], scoring: Scoring, styles: Styles) -> Iterator[Chart]:
    def rest(place: Place) -> Place:
        return tuple(pair for pair in place if pair[0] != key)

    cells = []
    for members in grouped(scored, lambda cell: rest(cell.host)).values():
        lines = grouped((cell for cell in members if _is_on_axis(cell, key)), lambda cell: rest(cell.regularizer))
        if swept := [cell for line in lines.values() if len(line) > 1 for cell in line]:
            compared = {scoring.references.get(cell) for cell in swept}
            cells += [cell for cell in members if cell in swept or cell in compared or not cell.run.terms]
    groups, left_out = panel_groups(cells, lambda cell: rest(cell.host))
    if not groups:
        return
    metrics = list(scoring.metrics.items())[: None if len(groups) <= _MOST_WITH_ALL_METRICS else 1]
    line_styles = styles.among(rest(cell.regularizer) for cell in cells)
    panels, level = [], False
    for group in groups:
        lines = grouped(group, lambda cell: rest(cell.regularizer))
        ticks = sorted({cell.place[key] for cell in group if _is_on_axis(cell, key)})
        for metric, title in metrics:
            found = (_series(describe(place), line_styles[place], line, key, metric) for place, line in lines.items())
            if series := [one for one in found if one.mean]:
                labels = capitalised(setting_name(key)), f"{title} accuracy (%)"
                panels.append(lines_panel(panel_title(group, without=key), *labels, series, ticks))
                level |= any(not one.x for one in series)
    text = caption(cells, of_bands(cells), "A level line has no value of this setting." * level, left_out)
    columns = 2 if len(metrics) == 4 else 3
    yield Chart(name, f"Accuracy{scoring.qualifier} against {setting_name(key)}", text, panels, columns)


def _series(label: str, style: Style, cells: list[Cell], key: str, metric: str) -> Series:
    on_axis = sorted((cell for cell in cells if _is_on_axis(cell, key)), key=lambda cell: cell.place[key])
    points = {cell: summary for cell in on_axis or cells[:1] if (summary := cell.summary(metric))}
    x = [cell.place[key] for cell in points if on_axis]
    return Series(label, style, x, [one.mean for one in points.values()], [one.sd or 0 for one in points.values()])
