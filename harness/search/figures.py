"""The figures of a search: its history, and the effect of each setting."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

from harness.recipe.search_settings import Dimension
from harness.reporting.figures.model import Chart, DrawnAs, Lines, Series, Style
from harness.reporting.figures.selection import panel_groups, panel_title
from harness.reporting.figures.styles import Styles
from harness.reporting.wording import READ_HIDDEN_LABELS, describe
from harness.search.study import Study
from harness.search.tables import ORACLE_NOTE, shown

_DRAWN_AS: dict[str, DrawnAs] = {"pruned": "rings", "finished": "dots"}
_OF_MARKS = (
    "A filled mark is a finished trial. A hollow one was pruned, and has its score from that earlier epoch. "
    "Trials that diverged or failed have no score, and are in trials.csv."
)


def search_charts(studies: list[Study]) -> list[Chart]:
    scored = {study.cell: study for study in studies if study.winner}
    if not scored:
        return []
    search, styles = studies[0].search, Styles([study.cell for study in studies])
    mark, note = (f" {READ_HIDDEN_LABELS}", ORACLE_NOTE) if search.is_oracle else ("", "")
    y_label = f"{'Oracle' if search.is_oracle else 'Held-out'} accuracy (%)"

    def groups(panels_each: int) -> tuple[dict[str, dict[Study, Style]], str]:
        found, left_out = panel_groups(list(scored), lambda cell: cell.host, panels_each)
        return {
            panel_title(group) + mark: {scored[cell]: styles.of(cell) for cell in group} for group in found
        }, left_out

    by_title, left_out = groups(1)
    panels = [Lines(title, "Trial", y_label, _history(group)) for title, group in by_title.items()]
    text = " ".join(filter(None, (_OF_MARKS, "A line is the best finished trial so far.", left_out, note)))
    history = Chart("search-history", f"History of the search{mark}", text, panels)
    by_title, left_out = groups(max(len(search.keys), 1))
    panels = [
        _effect(Lines(title, key, y_label, [], y_group=title), dimension, group)
        for title, group in by_title.items()
        for key, dimension in {one.key: one for study in group for one in study.space.dimensions}.items()
    ]
    text = " ".join(filter(None, (_OF_MARKS, "The other settings vary from mark to mark.", left_out, note)))
    return [history, *([Chart("search-effects", f"The effect of each setting{mark}", text, panels)] if panels else [])]


def _marks(study: Study, style: Style, xs: Mapping[int, float]) -> list[Series]:
    """`xs` places the trials to draw, by their numbers."""
    found = []
    for status, drawn_as in _DRAWN_AS.items():
        if trials := [trial for trial in study.trials if trial.status == status and trial.number in xs]:
            x, y = [xs[trial.number] for trial in trials], [trial.standing[1] for trial in trials]
            found.append(Series(describe(study.cell.regularizer), style, x, y, drawn_as=drawn_as))
    return found


def _shift(place: int, cells: int) -> float:
    """Sets the cells side by side at a whole number, where one's marks would hide another's."""
    return 0.5 * ((place + 0.5) / cells - 0.5)


def _rings_first(series: list[Series]) -> list[Series]:
    return sorted(series, key=lambda one: one.drawn_as != "rings")


def _history(group: dict[Study, Style]) -> list[Series]:
    series = []
    for place, (study, style) in enumerate(group.items()):
        shift = _shift(place, len(group))
        series += _marks(study, style, {trial.number: trial.number + shift for trial in study.trials})
        if finished := [trial for trial in study.trials if trial.status == "finished"]:
            best = itertools.accumulate((trial.standing[1] for trial in finished), max)
            ends = [*(trial.number for trial in finished[1:]), len(study.trials)]
            steps = [
                (x + shift, y) for trial, end, y in zip(finished, ends, best, strict=True) for x in (trial.number, end)
            ]
            x, y = zip(*steps, strict=True)
            series.append(Series(describe(study.cell.regularizer), style, x, y, drawn_as="steps"))
    return _rings_first(series)


def _effect(panel: Lines, dimension: Dimension, group: dict[Study, Style]) -> Lines:
    key, series = dimension.key, []
    for place, (study, style) in enumerate(group.items()):
        shift = 0 if dimension.is_range else _shift(place, len(group))
        xs = {trial.number: trial.point[key] + shift for trial in study.trials if key in study.values(trial)}
        series += _marks(study, style, xs)
    series = _rings_first(series)
    if dimension.is_range:
        return replace(panel, series=series, log_x=dimension.log, whole_x=False)
    return replace(panel, series=series, x_names=[shown(dimension.value_at(at)) for at in range(len(dimension.values))])
