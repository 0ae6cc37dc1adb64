"""The heat maps that RAPL's runs have left in the store."""

import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from PIL import Image

from harness.reporting.analysis import Analysis
from harness.reporting.figures.model import Chart, Photograph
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
    panels: list[Photograph] = []
    for (cell,) in groups:
        seed, (path, classes) = first[cell]
        with suppress(OSError):  # the figure is no reason to lose the report
            panels += _panels(f"{cell.title()}, seed {seed}", path, classes)
    text = (
        "Each column has two scored images of one class, blended with the mean map of the 15 regions whose channels "
        "respond most, from blue for the weakest response to red. Regions of blank margin are left out."
    )
    yield Chart("regions", "Region heat maps", f"{text} {left_out}".strip(), panels, columns=2)


def _panels(title: str, path: Path, classes: list[str]) -> Iterator[Photograph]:
    with Image.open(path) as sheet:
        tile = sheet.width // len(classes)
        for columns in even_parts(range(len(classes)), _COLUMNS_IN_A_PANEL):
            part, content = sheet.crop((tile * columns[0], 0, tile * (columns[-1] + 1), sheet.height)), io.BytesIO()
            part.save(content, "JPEG", quality=85)
            yield Photograph(title, content.getvalue(), [classes[at] for at in columns], part.width / part.height)
