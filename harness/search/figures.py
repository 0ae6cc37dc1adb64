"""The figures of a search: its history, and the effect of each setting."""

import itertools
from collections.abc import Mapping

from matplotlib.axes import Axes

from harness.recipe.search_settings import Dimension
from harness.reporting.figures.labels import fitted
from harness.reporting.figures.model import PAPER, Chart, Panel, Style
from harness.reporting.figures.selection import panel_groups, panel_title
from harness.reporting.figures.styles import Styles
from harness.reporting.wording import READ_HIDDEN_LABELS, describe
from harness.search.study import Study
from harness.search.tables import ORACLE_NOTE, shown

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
    y_label = f"{search.measure.capitalize()} (%)"

    def groups(panels_each: int) -> tuple[dict[str, dict[Study, Style]], str]:
        found, left_out = panel_groups(list(scored), lambda cell: cell.host, panels_each)
        return {
            panel_title(group) + mark: {scored[cell]: styles.of(cell) for cell in group} for group in found
        }, left_out

    by_title, left_out = groups(1)
    panels = [_history(title, y_label, group) for title, group in by_title.items()]
    text = " ".join(filter(None, (_OF_MARKS, "A line is the best finished trial so far.", left_out, note)))
    history = Chart("search-history", f"History of the search{mark}", text, panels)
    by_title, left_out = groups(max(len(search.keys), 1))
    panels = [
        _effect(title, y_label, dimension, group)
        for title, group in by_title.items()
        for dimension in {one.key: one for study in group for one in study.space.dimensions}.values()
    ]
    text = " ".join(filter(None, (_OF_MARKS, "The other settings vary from mark to mark.", left_out, note)))
    return [history, *([Chart("search-effects", f"The effect of each setting{mark}", text, panels)] if panels else [])]


def _history(title: str, y_label: str, group: dict[Study, Style]) -> Panel:
    def plot(axes: Axes) -> None:
        axes.set(xlabel="Trial", ylabel=y_label)
        axes.locator_params("x", integer=True, min_n_ticks=1)
        for place, (study, style) in enumerate(group.items()):
            shift = _shift(place, len(group))
            _mark(axes, study, style, {trial.number: trial.number + shift for trial in study.trials})
            if finished := [trial for trial in study.trials if trial.status == "finished"]:
                best = list(itertools.accumulate((trial.standing[1] for trial in finished), max))
                x = [*(trial.number + shift for trial in finished), len(study.trials) + shift]
                axes.step(x, [*best, best[-1]], where="post", **style.line)

    return Panel(title, plot, _legend(group))


def _effect(title: str, y_label: str, dimension: Dimension, group: dict[Study, Style]) -> Panel:
    def plot(axes: Axes) -> None:
        key = dimension.key
        axes.set(xlabel=fitted(key, 42), ylabel=y_label)
        if not dimension.is_range:
            places = range(len(dimension.values))
            axes.set_xticks(places, [fitted(shown(dimension.value_at(at)), max(8, 38 // len(places))) for at in places])
            axes.set_xlim(-0.5, len(places) - 0.5)
        elif dimension.log:
            axes.set_xscale("log")
        for place, (study, style) in enumerate(group.items()):
            shift = 0 if dimension.is_range else _shift(place, len(group))
            xs = {trial.number: trial.point[key] + shift for trial in study.trials if key in study.values(trial)}
            _mark(axes, study, style, xs)

    return Panel(title, plot, _legend(group), y_group=title)


def _mark(axes: Axes, study: Study, style: Style, xs: Mapping[int, float]) -> None:
    """`xs` places the trials to draw, by their numbers. Pruned ones lie under the others."""
    for status, fill, layer in (("pruned", PAPER, 1), ("finished", style.colour, 2)):
        if trials := [trial for trial in study.trials if trial.status == status and trial.number in xs]:
            x, y = [xs[trial.number] for trial in trials], [trial.standing[1] for trial in trials]
            axes.plot(x, y, style.marker, color=style.colour, markerfacecolor=fill, zorder=layer)


def _shift(place: int, cells: int) -> float:
    """The cells stand side by side at a whole number, where one's marks would hide another's."""
    return 0.5 * ((place + 0.5) / cells - 0.5)


def _legend(group: dict[Study, Style]) -> dict[str, Style]:
    return {describe(study.cell.regularizer): style for study, style in group.items()}
