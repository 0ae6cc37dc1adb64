"""The heat maps that RAPL's runs have left in the store."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from matplotlib.axes import Axes
from PIL import Image

from harness.reporting.analysis import Analysis
from harness.reporting.figures.labels import fitted
from harness.reporting.figures.model import Chart, Panel
from harness.reporting.figures.selection import panel_groups
from harness.reporting.figures.styles import Styles
from harness.reporting.grouping import even_parts

_COLUMNS_IN_A_PANEL = 4


def regions(analysis: Analysis, styles: Styles) -> Iterator[Chart]:
    first = {
        cell: (result.run.seed, result.heat_maps)
        for cell in analysis.main_cells
        for result in reversed(cell.finished)
        if result.heat_maps
    }
    groups, left_out = panel_groups(list(first), lambda cell: cell.run.cell, panels_each=2)
    panels: list[Panel] = []
    for (cell,) in groups:
        seed, (path, classes) = first[cell]
        with suppress(OSError):  # the figure is no reason to lose the report
            panels += _panels(f"{cell.title()}, seed {seed}", path, classes)
    text = (
        "Each column has two scored images of one class, blended with the mean map of the 15 regions whose channels "
        "respond most, from blue for the weakest response to red. Regions of blank margin are left out."
    )
    yield Chart("regions", "Region heat maps", f"{text} {left_out}".strip(), panels, columns=2)


def _panels(title: str, path: Path, classes: list[str]) -> Iterator[Panel]:
    with Image.open(path) as sheet:
        tile = sheet.width // len(classes)
        for columns in even_parts(range(len(classes)), _COLUMNS_IN_A_PANEL):
            part = sheet.crop((tile * columns[0], 0, tile * (columns[-1] + 1), sheet.height))
            yield _panel(title, part, [classes[at] for at in columns])


def _panel(title: str, image: Image.Image, names: list[str]) -> Panel:
    def plot(axes: Axes) -> None:
        axes.imshow(image, interpolation="none")
        centres = [(at + 0.5) * image.width / len(names) for at in range(len(names))]
        axes.set_xticks(centres, [fitted(name, 14, lines=2) for name in names], size=7.5, linespacing=1)
        axes.tick_params(length=0)
        axes.set(yticks=[], frame_on=False, anchor="NW")

    return Panel(title, plot)
