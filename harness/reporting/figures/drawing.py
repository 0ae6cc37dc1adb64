"""A chart as a PDF for papers, and as an SVG for each panel, which a page can wrap to any width.

Sizes are in inches. Panels lie on a fixed grid, which is several times quicker than Matplotlib's layout engines.
"""

import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from harness.reporting.figures.model import Chart, Forest, Lines, Panel
from harness.reporting.figures.panels import (
    FAINT,
    INK,
    PAPER,
    draw_forest,
    draw_lines,
    fitted,
    line_style,
    mark_y_axis,
)
from harness.reporting.grouping import grouped

_WIDTH, _PLOT_HEIGHT, _FOREST_ROW = 3.0, 1.55, 0.27
_LEFT, _RIGHT, _BOTTOM, _TITLE_LINE, _LEGEND_LINE = 0.64, 0.14, 0.46, 0.14, 0.17
_TALLEST_PAGE = 14.0
_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 7.5,
    "axes.titlesize": 8,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.linewidth": 0.6,
    "axes.facecolor": "none",
    "figure.facecolor": "none",
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "grid.color": FAINT,
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    # Publishers refuse the default Type 3 fonts.
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    **dict.fromkeys(("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}


@dataclass(frozen=True)
class Drawing:
    chart: Chart
    pdf: bytes
    svgs: list[str]


def draw(chart: Chart) -> Drawing:
    pdf, svgs = io.BytesIO(), []
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        # The browser sets the page's text in its own fonts; the PDF shows a box for a letter that DejaVu lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        with PdfPages(pdf, metadata={"CreationDate": None}) as pages:
            for rows in _pages(chart):
                figure, boxes = _figure(chart, rows)
                pages.savefig(figure)
                for axes, box in boxes.items():
                    svgs.append(_svg(figure, axes, box, salt=f"{chart.name} {len(svgs)}"))
    return Drawing(chart, pdf.getvalue(), svgs)


def _title(panel: Panel) -> str:
    return fitted(panel.title, 38, lines=3)


def _title_height(row: Sequence[Panel]) -> float:
    return 0.12 + _TITLE_LINE * max(_title(panel).count("\n") + 1 for panel in row)


def _plot_height(panel: Panel) -> float:
    return _FOREST_ROW * (len(panel.intervals) + 0.25) if isinstance(panel, Forest) else _PLOT_HEIGHT


def _height(row: Sequence[Panel]) -> float:
    return _title_height(row) + max(map(_plot_height, row)) + _BOTTOM


def _pages(chart: Chart) -> list[list[Sequence[Panel]]]:
    pages: list[list[Sequence[Panel]]] = [[]]
    for start in range(0, len(chart.panels), chart.columns):
        row = chart.panels[start : start + chart.columns]
        if sum(map(_height, [*pages[-1], row])) > _TALLEST_PAGE:
            pages.append([])
        pages[-1].append(row)
    return pages


def _figure(chart: Chart, rows: list[Sequence[Panel]]) -> tuple[Figure, dict[Axes, Bbox]]:
    """Also gives the box that each panel takes up, with its title and labels."""
    width = _WIDTH * len(rows[0])
    labels = [fitted(label, int(width * 14)) for label in chart.legend]
    across = max(1, int(width / (0.65 + 0.062 * max(map(len, labels), default=0))))
    top = height = sum(map(_height, rows)) + _LEGEND_LINE * -(-len(labels) // across) + 0.1 * bool(labels)
    figure = Figure(figsize=(width, height))
    boxes, lines = {}, []
    for row in rows:
        for column, panel in enumerate(row):
            left, tall = _RIGHT if isinstance(panel, Forest) else _LEFT, _plot_height(panel)
            x, y = column * _WIDTH, top - _title_height(row) - tall
            axes = figure.add_axes(((x + left) / width, y / height, (_WIDTH - left - _RIGHT) / width, tall / height))
            axes.set_title(_title(panel), loc="left")
            axes.set_xlabel(fitted(panel.x_label, 42))
            axes.xaxis.set_label_coords(0.5, -0.24 / tall)
            boxes[axes] = Bbox.from_extents(x, y - _BOTTOM, x + _WIDTH, top)
            if isinstance(panel, Forest):
                draw_forest(axes, panel)
            else:
                draw_lines(axes, panel)
                lines.append((panel, axes))
        top -= _height(row)
    _finish_y_axes(lines)
    if labels:
        handles = [Line2D([], [], **line_style(style)) for style in chart.legend.values()]
        # A label that starts with an underscore would be left out.
        figure.legend(handles, [f" {label}" for label in labels], loc="lower center", ncols=across, handlelength=3)
    return figure, boxes


def _finish_y_axes(lines: list[tuple[Lines, Axes]]) -> None:
    for group in grouped(lines, lambda pair: pair[0].y_group or pair[1]).values():
        limits = [limit for _, axes in group for limit in axes.get_ylim()]
        for _, axes in group:
            axes.set_ylim(min(limits), max(limits))
            mark_y_axis(axes)


def _svg(figure: Figure, shown: Axes, box: Bbox, salt: str) -> str:
    """The `salt` keeps each panel's ids apart from the others' on the page, and the same from report to report."""
    for artist in (*figure.axes, *figure.legends):
        artist.set_visible(artist is shown)
    text = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": salt}):
        figure.savefig(
            text, format="svg", bbox_inches=box, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    svg = text.getvalue()
    svg = re.sub(r"<style.*?</style>", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    return re.sub(r">\s+<", "><", re.sub(r"<[^>]*>", _for_the_page, svg))


def _for_the_page(tag: re.Match[str]) -> str:
    text = re.sub(r'(?<=^<g) id="[^"]*"|font-family: [^;"]*;? ?', "", tag[0])
    for colour, name in ((INK, "ink"), (FAINT, "rule"), (PAPER, "paper")):
        text = text.replace(colour, f"var(--{name})")
    # A hundredth of a point is finer than any screen.
    return re.sub(r"(\.\d\d)\d{3,}", r"\1", " ".join(text.split()))
