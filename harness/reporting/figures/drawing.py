"""A chart as a PDF for papers, and as an SVG for each panel, which a page can wrap to any width."""

import io
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from harness.reporting.figures.labels import fitted, hide_overlapping_x_labels, plain_log_ticks
from harness.reporting.figures.model import Chart, Panel, Style

_STYLE = Path(__file__).with_name("report.mplstyle")
# Lengths are in points.
_INCH, _PANEL_WIDTH, _TALLEST_PAGE, _TEXT_LINE, _LETTER_WIDTH = 72, 216, 1000, 11, 4.2


@dataclass(frozen=True)
class Drawing:
    chart: Chart
    svgs: list[str]
    pdf: bytes


def draw(chart: Chart) -> Drawing:
    pdf = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The PDF has a box for a letter that its fonts lack, and the page has the letter.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        pages = _plotted(chart)
        with PdfPages(pdf, metadata={"CreationDate": None}) as document:
            for page in pages:
                _lay_out(page)
                document.savefig(page)
        panels = [(page, axes) for page in pages for axes in page.axes]
        svgs = [_svg(page, axes, f"{chart.name} {number}") for number, (page, axes) in enumerate(panels)]
    return Drawing(chart, svgs, pdf.getvalue())


def _plotted(chart: Chart) -> list[Figure]:
    """The panels stand in rows, on as many pages as they need."""
    panels, columns = _with_room_for_titles(chart.panels), min(chart.columns, len(chart.panels))
    on_a_page = columns * max(1, int(_TALLEST_PAGE // max(panel.height for panel in panels)))
    pages = [_page(panels[at : at + on_a_page], columns, chart.legend) for at in range(0, len(panels), on_a_page)]
    first_of_group: dict[object, Axes] = {}
    for panel, axes in zip(panels, (axes for page in pages for axes in page.axes), strict=True):
        if panel.y_group and panel.has_data and first_of_group.setdefault(panel.y_group, axes) is not axes:
            axes.sharey(first_of_group[panel.y_group])
        axes.set_title(panel.title, linespacing=1.15)
        panel.plot(axes)
    return pages


def _with_room_for_titles(panels: Sequence[Panel]) -> list[Panel]:
    """Every title gets as many lines as the longest, so that the panels of a row line up."""
    titles = [fitted(panel.title, 38, lines=3) for panel in panels]
    lines = 1 + max(title.count("\n") for title in titles)
    return [
        replace(panel, title=" \n" * (lines - 1 - title.count("\n")) + title, height=panel.height + lines * _TEXT_LINE)
        for panel, title in zip(panels, titles, strict=True)
    ]


def _page(panels: Sequence[Panel], columns: int, legend: Mapping[str, Style]) -> Figure:
    """Each panel has a subfigure with empty axes, and the legend is under them all."""
    width = columns * _PANEL_WIDTH
    # Older versions of Matplotlib leave out a label that starts with an underscore.
    labels = [f" {fitted(label, int((width - 40) / _LETTER_WIDTH))}" for label in legend]
    across = max(1, int(width // (36 + _LETTER_WIDTH * max(map(len, labels), default=0))))
    heights = [max(panel.height for panel in panels[at : at + columns]) for at in range(0, len(panels), columns)]
    heights.append(4 + _TEXT_LINE * math.ceil(len(labels) / across))
    page = Figure((width / _INCH, sum(heights) / _INCH), dpi=_INCH)
    grid = page.add_gridspec(len(heights), columns, height_ratios=heights)
    for at, panel in enumerate(panels):
        cell = page.add_subfigure(grid[at])
        if spare := heights[at // columns] - panel.height:
            cell = cell.add_subfigure(cell.add_gridspec(2, height_ratios=[panel.height, spare])[0])
        cell.add_subplot()
    if legend:
        keys = [Line2D([], [], **style.line) for style in legend.values()]
        page.add_subfigure(grid[-1, :]).legend(keys, labels, loc="center", ncols=across)
    return page


def _lay_out(page: Figure) -> None:
    """The page does not keep the layout engine, which would run again for each file that is saved."""
    for axes in page.axes:
        axes.minorticks_off()
        plain_log_ticks(axes.xaxis)
        plain_log_ticks(axes.yaxis)
    ConstrainedLayoutEngine().execute(page)
    for axes in page.axes:
        if not axes.images:  # each column of a photograph keeps its name
            hide_overlapping_x_labels(axes)


def _svg(page: Figure, axes: Axes, name: str) -> str:
    """The page is cut down to one panel. Its `name` keeps its ids apart from those of the others."""
    cell, text = axes.figure, io.StringIO()
    for other in page.subfigs:
        other.set_visible(cell in (other, *other.subfigs))
    with matplotlib.rc_context({"svg.hashsalt": name}):
        page.savefig(text, format="svg", bbox_inches=cell.bbox.transformed(page.dpi_scale_trans.inverted()))
    return text.getvalue()
