"""A 2-D map of the features of a few classes."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from matplotlib.axes import Axes

from harness.reporting.analysis import Analysis
from harness.reporting.diagnosed import class_titles, side_by_side
from harness.reporting.figures.model import FAINT, Chart, Panel, Style
from harness.reporting.figures.styles import Styles
from harness.reporting.grouping import grouped
from harness.store.arrays import read_arrays
from harness.store.results import Result

_MOST_MAPS = 12
# Cool colours for the old classes and warm ones for the new, which take theirs from the end.
_COLOURS = (
    *("#0072b2", "#56b4e9", "#009e73", "#8877dd", "#808080"),
    *("#cc79a7", "#997700", "#b8246b", "#e69f00", "#d55e00"),
)


def feature_maps(analysis: Analysis, styles: Styles) -> Iterator[Chart]:
    """Each set of classes has a figure, since it has its own legend."""
    shown, columns, left_out = side_by_side(analysis, lambda files: read_arrays(files.feature_sample), _MOST_MAPS)
    samples = {result.run: sample for result, _, sample in shown}
    embedded = cache(lambda run: _embedded(samples[run]["points"]))
    panels: list[tuple[Result, Panel]] = []
    for at, (result, title, sample) in enumerate(shown):
        points, (partner, _, partners) = embedded(result.run), shown[at - at % 2 * (columns == 2)]
        if np.array_equal(sample["classes"], partners["classes"]):
            points = _turned_towards(points, embedded(partner.run))
        panels.append((partner, _panel(title, points, sample["classes"], result)))
    text = (
        "t-SNE of the unit-length features of up to 40 scored images in each of up to 10 classes. Circles are old "
        "classes and triangles new ones. A map is turned to match its reference's. Only neighbourhoods "
        f"mean anything: distances between groups, and their sizes, do not. {left_out}"
    )
    by_legend = grouped(panels, lambda pair: tuple(_legend(samples[pair[0].run]["classes"], pair[0]).values()))
    for number, own in enumerate(by_legend.values(), 1):
        name = "map" if number == 1 else f"map-{number}"
        yield Chart(name, "Map of the features", text.strip(), [panel for _, panel in own], columns)


def _embedded(points: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE  # it takes a second to import

    if len(points) < 4 or points.shape[1] < 2 or not points.any():
        return np.pad(points, ((0, 0), (0, 2)))[:, :2]
    # Collapsed features are so close that their distances would underflow.
    scaled = points / np.abs(points).max()
    return TSNE(perplexity=min(30, (len(points) - 1) / 3), max_iter=500, random_state=0).fit_transform(scaled)


def _turned_towards(points: np.ndarray, target: np.ndarray) -> np.ndarray:
    centred = points - points.mean(0)
    left, _, right = np.linalg.svd(centred.T @ (target - target.mean(0)))
    return centred @ left @ right


def _legend(classes: np.ndarray, result: Result) -> dict[int, tuple[str, Style]]:
    labels, known, title = np.unique(classes).tolist(), result.data["known_classes"], class_titles(result)
    return {
        label: (title(label), Style(_COLOURS[at]) if label < known else Style(_COLOURS[at - len(labels)], (2, 1), "^"))
        for at, label in enumerate(labels)
    }


def _panel(title: str, points: np.ndarray, classes: np.ndarray, result: Result) -> Panel:
    legend = _legend(classes, result)

    def plot(axes: Axes) -> None:
        for label, (_, style) in legend.items():
            own = points[classes == label].T
            axes.plot(*own, linestyle="", marker=style.marker, color=style.colour, markersize=3.2, markeredgewidth=0)
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color=FAINT)

    return Panel(title, plot, dict(legend.values()), height=190)
