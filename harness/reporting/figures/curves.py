"""The final spectrum, and what was logged during training."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from harness.reporting.analysis import Analysis, hidden_label_mark
from harness.reporting.cells import Cell
from harness.reporting.figures.lines import Series, lines_panel
from harness.reporting.figures.model import Chart
from harness.reporting.figures.selection import MOST_PANELS, caption, of_bands, panel_groups, panel_title
from harness.reporting.figures.sharing import SharedPanel, shared_panels
from harness.reporting.figures.styles import Styles, distinct_styles
from harness.reporting.grouping import grouped

_SPECTRUM_LENGTH = 200
# Smaller eigenvalues are rounding error, and would stretch a log scale over nothing.
_SMALLEST_EIGENVALUE = 1e-9


@dataclass(frozen=True)
class _Logged:
    metric: str
    label: str
    transform: Callable[[float], float] = float


def spectra(analysis: Analysis, styles: Styles) -> Iterator[Chart]:
    cells = [cell for cell in analysis.main_cells if any(result.eigenvalues for result in cell.finished)]
    groups, left_out = panel_groups(cells, lambda cell: cell.host)
    series = {cell: _spectrum(cell, styles) for group in groups for cell in group}
    panels = [
        lines_panel(panel_title(group), "Rank", "Eigenvalue", [series[cell] for cell in group], y_scale="log")
        for group in groups
    ]
    text = f"The {_SPECTRUM_LENGTH} largest eigenvalues of the final features' second-moment matrix."
    if any(min(one.mean, default=1) <= _SMALLEST_EIGENVALUE for one in series.values()):
        text += f" Those under {_SMALLEST_EIGENVALUE:g} are drawn at that value."
    accuracy = "Numbers are All accuracy (%) with K known."
    yield Chart("spectrum", "Eigenvalue spectrum", caption(cells, text, accuracy, of_bands(cells), left_out), panels)


def _spectrum(cell: Cell, styles: Styles) -> Series:
    seeds = (enumerate(result.eigenvalues[:_SPECTRUM_LENGTH], 1) for result in cell.finished)
    series = _series(cell, styles, ({x: _visible(y) for x, y in seed} for seed in seeds))
    accuracy = cell.summary("acc_all")
    return replace(series, note=f"{accuracy.mean:.1f}" if accuracy else "")


def _visible(eigenvalue: float) -> float:
    return max(eigenvalue, _SMALLEST_EIGENVALUE)


def eigenvalues(analysis: Analysis, styles: Styles) -> Iterator[Chart]:
    cells = _trained(analysis)
    twins = max(map(len, grouped(cells, lambda cell: cell.host).values()), default=1)
    groups, left_out = panel_groups(cells, lambda cell: cell.host, panels_each=min(twins, MOST_PANELS))
    panels = []
    for cell in (cell for group in groups for cell in group[:MOST_PANELS]):
        found = (_over_epochs(cell, styles, _Logged(f"eigenvalue_{rank}", "", _visible)) for rank in range(1, 11))
        series = [replace(one, sd=(), style=replace(one.style, dashes=())) for one in found if one.x]
        series = [replace(one, label=cell.place["regularizer"]) for one in series]
        title = f"{cell.title()} {hidden_label_mark([cell])}".strip()
        panels.append(lines_panel(title, "Epoch", "Eigenvalue", series, y_scale="log", y_group=cell.host))
    text = caption(cells, "Each line is one of the ten largest eigenvalues, averaged over seeds.", left_out)
    yield Chart("eigenvalues", "Largest eigenvalues over training", text, panels, columns=2 if twins in (2, 4) else 3)


def entropy(analysis: Analysis, styles: Styles) -> Iterator[Chart]:
    logged = _Logged("vne", "Von Neumann entropy"), _Logged("rank99", "Log rank", lambda rank: math.log(max(rank, 1)))
    text = "The rank is the number of eigenvalues that reach 99% of their sum."
    yield _chart(analysis, styles, "entropy", "Entropy beside log rank", text, *logged)


def frobenius(analysis: Analysis, styles: Styles) -> Iterator[Chart]:
    text = "The squared Frobenius distance of the features' second-moment matrix from isotropy."
    yield _chart(analysis, styles, "frobenius", "Frobenius distance", text, _Logged("frobenius", "Frobenius distance"))


def training(analysis: Analysis, styles: Styles) -> Iterator[Chart]:
    text = "Accuracy is with K known. A loss is the method's own plus any regularizer, so lower is not better."
    logged = _Logged("acc_all", "All accuracy (%)"), _Logged("loss", "Loss")
    yield _chart(analysis, styles, "training", "Training curves", text, *logged)


def phases(analysis: Analysis, styles: Styles) -> Iterator[Chart]:
    """For a run with two stages, and for one that is only the first, each term of the loss."""
    staged = [cell for cell in _trained(analysis) if cell.run.start or cell.run.batches.sampler == "labelled"]
    groups, left_out = panel_groups(staged, lambda cell: cell.run.cell, panels_each=2)
    shown = [(cell, analysis.cell_of[stage.cell]) for (cell,) in groups for stage in cell.run.stages]
    terms = {stage: _loss_terms(stage) for _, stage in shown}
    term_styles = distinct_styles(term for own in terms.values() for term in own)
    panels = []
    for cell, stage in shown:
        curves = {term: _over_epochs(stage, styles, _Logged(f"loss/{term}", "")) for term in terms[stage]}
        series = [replace(curve, label=term, style=term_styles[term]) for term, curve in curves.items()]
        phase = "second phase" if stage.run.start else "first phase"
        panels.append(lines_panel(f"{cell.title()}: {phase}", "Epoch", "Loss term", series))
    text = caption(staged, "Each term before its weight is applied.", of_bands(staged), left_out)
    yield Chart("phases", "Loss terms by phase", text, panels, columns=2)


def _loss_terms(cell: Cell) -> list[str]:
    logged = (name for result in cell.finished for name in result.curves.get(1, ()))
    return list(dict.fromkeys(name.removeprefix("loss/") for name in logged if name.startswith("loss/")))


def _trained(analysis: Analysis) -> list[Cell]:
    return [cell for cell in analysis.main_cells if cell.run.epochs and cell.finished]


def _chart(analysis: Analysis, styles: Styles, name: str, title: str, text: str, *logged: _Logged) -> Chart:
    cells = _trained(analysis)
    groups, left_out = shared_panels(cells, analysis.scorings[0].contrast, styles, len(logged))

    def series(group: SharedPanel, one: _Logged) -> list[Series]:
        lines = group.lines.items()
        return [replace(_over_epochs(cell, styles, one), label=label, style=style) for cell, (label, style) in lines]

    panels = [lines_panel(group.title, "Epoch", one.label, series(group, one)) for group in groups for one in logged]
    text = caption(cells, text, of_bands(cells), left_out)
    return Chart(name, title, text, panels, columns=len(logged) if len(logged) > 1 else 3)


def over_epochs(cell: Cell, styles: Styles, metric: str, transform: Callable[[float], float]) -> Series:
    return _over_epochs(cell, styles, _Logged(metric, "", transform))


def _over_epochs(cell: Cell, styles: Styles, logged: _Logged) -> Series:
    """Only finished runs count, so that a mean does not jump where one of them stopped."""
    seeds = (
        {
            epoch: logged.transform(found[logged.metric])
            for epoch, found in result.curves.items()
            if logged.metric in found
        }
        for result in cell.finished
    )
    return _series(cell, styles, seeds)


def _series(cell: Cell, styles: Styles, seeds: Iterable[Mapping[int, float]]) -> Series:
    points = [point for seed in seeds for point in seed.items() if math.isfinite(point[1])]
    x, y = np.array(points, dtype=float).reshape(-1, 2).T
    places, at, counts = np.unique(x, return_inverse=True, return_counts=True)
    means = np.bincount(at, y) / counts
    sds = np.sqrt(np.bincount(at, (y - means[at]) ** 2) / np.maximum(counts - 1, 1))
    return Series(cell.describe(cell.regularizer), styles.of(cell), places.tolist(), means.tolist(), sds.tolist())
