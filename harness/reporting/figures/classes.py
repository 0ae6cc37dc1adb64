"""The classes that gain and lose most against the reference, with their images."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from matplotlib.axes import Axes
from PIL import Image

from harness.reporting.analysis import Analysis, Scoring, hidden_label_mark
from harness.reporting.cells import Cell
from harness.reporting.diagnosed import class_accuracies, class_titles, confusions, files_of
from harness.reporting.figures.labels import fitted
from harness.reporting.figures.model import Chart, Panel
from harness.reporting.figures.selection import caption, panel_groups
from harness.reporting.figures.styles import Styles
from harness.reporting.settings import scoring
from harness.reporting.wording import rounded, signed
from harness.store.diagnostics import PICTURE_SIDE, PICTURES_OF_A_CLASS, picture_corner

_CLASSES = 5
# A panel is this many pictures wide. Being full of them, it counts as several of a figure's panels.
_WIDTH, _COUNTS_AS = 7.4, 3


@dataclass(frozen=True)
class Change:
    """A class's accuracy in each paired seed."""

    label: int
    before: list[float]
    after: list[float]

    @property
    def delta(self) -> float:
        return round(fmean(self.after) - fmean(self.before), 9)

    def __str__(self) -> str:
        text = f"{signed(self.delta)}: {rounded(fmean(self.before), '.0f')} to {rounded(fmean(self.after), '.0f')}%"
        agreeing = sum((after - before) * self.delta > 0 for before, after in zip(self.before, self.after, strict=True))
        return text + f", {agreeing} of {len(self.after)} seeds" * (len(self.after) > 1)


def changes(cell: Cell, reference: Cell, scoring: Scoring) -> list[Change]:
    """From the largest gain to the largest loss. Cells that differ in their data may not have the same classes."""
    if _numbering(cell) != _numbering(reference):
        return []
    ours, theirs = confusions(cell, scoring), confusions(reference, scoring)
    pairs = [(class_accuracies(theirs[seed]), class_accuracies(ours[seed])) for seed in ours if seed in theirs]
    found = []
    for label in sorted({label for before, after in pairs for label in before.keys() & after.keys()}):
        both = [(before[label], after[label]) for before, after in pairs if label in before and label in after]
        found.append(Change(label, [before for before, _ in both], [after for _, after in both]))
    return sorted(found, key=lambda change: -change.delta)


def _numbering(cell: Cell) -> tuple[object, ...]:
    dataset = cell.run.dataset
    return cell.run.reader.name, dataset.root, dataset.known_classes, *scoring(cell.run).values()


def gains_and_losses(analysis: Analysis, styles: Styles) -> Iterator[Chart]:
    scoring = analysis.scorings[0]
    found = {cell: own for cell, other in scoring.references.items() if (own := changes(cell, other, scoring))}
    groups, left_out = panel_groups(list(found), lambda cell: cell, panels_each=2 * _COUNTS_AS)
    panels = []
    for (cell,) in groups:
        mark = hidden_label_mark([cell, scoring.references[cell]])
        gains, losses = [one for one in found[cell] if one.delta > 0], [one for one in found[cell] if one.delta < 0]
        panels.append(_panel(f"{cell.title()}: gains {mark}".strip(), cell, gains[:_CLASSES]))
        panels.append(_panel(f"{cell.title()}: losses {mark}".strip(), cell, losses[::-1][:_CLASSES]))
    text = (
        f"The classes whose accuracy{scoring.qualifier} changes most against {scoring.reference_title}: the mean Δ in "
        "points, the two accuracies, and how many paired seeds change in that direction. They are the extremes of "
        "many, so some change this much by chance."
    )
    text = caption(list(found), text, left_out) if found else ""
    yield Chart("classes", "Classes that gain and lose most", text, panels, columns=2)


def _pictures(sheet: Path | None, labels: list[int]) -> list[Image.Image]:
    """There are none if the store lacks them."""
    with suppress(OSError):
        if sheet:
            with Image.open(sheet) as whole:
                width, corners = PICTURES_OF_A_CLASS * PICTURE_SIDE, map(picture_corner, labels)
                return [whole.crop((left, top, left + width, top + PICTURE_SIDE)) for left, top in corners]
    return []


def _panel(title: str, cell: Cell, shown: list[Change]) -> Panel:
    files, name = files_of(cell.finished[0]), class_titles(cell.finished[0])

    def plot(axes: Axes) -> None:
        pictures = _pictures(files.class_pictures if files else None, [change.label for change in shown])
        for row, picture in enumerate(pictures):
            axes.imshow(picture, extent=(0, 0.92 * PICTURES_OF_A_CLASS, row + 0.92, row), interpolation="none")
        left = (0.92 * PICTURES_OF_A_CLASS + 0.15) * bool(pictures)
        for row, change in enumerate(shown):
            axes.text(left, row + 0.42, fitted(name(change.label), 28 if pictures else 46), va="baseline")
            axes.text(left, row + 0.8, str(change), va="baseline", size=7.5)
        if not shown:
            axes.text(0, 0.42, "No class", va="baseline")
        axes.set(xlim=(0, _WIDTH), ylim=(_CLASSES, 0), aspect="equal", anchor="NW")
        axes.set_axis_off()

    return Panel(title, plot, height=150)
