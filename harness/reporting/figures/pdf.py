"""A chart as a PDF, written by Matplotlib."""

import io
import warnings
from collections.abc import Sequence
from functools import cache, lru_cache

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D
from PIL import Image

from harness.reporting.figures.layout import WIDTH, legend
from harness.reporting.figures.marks import INK, Label, Picture, Raster, Shape
from harness.reporting.figures.model import Chart

_POINTS_PER_INCH = 72
_TALLEST_PAGE = 1000
# STIX matches the Times of most papers. It is also narrower than a screen's fonts, so it can be set larger.
_FONTS, _ENLARGEMENT = ["STIXGeneral", "DejaVu Sans"], 1.15
_SHARE_BEFORE_ANCHOR = {"start": 0.0, "middle": 0.5, "end": 1.0}


def to_pdf(chart: Chart, pictures: list[Picture]) -> bytes:
    """The panels in rows, with the legend under them, on as many pages as they need."""
    width = WIDTH * min(chart.columns, len(pictures))
    pages: list[list[Sequence[Picture]]] = [[]]
    for start in range(0, len(pictures), chart.columns):
        row = pictures[start : start + chart.columns]
        if sum(map(_height, [*pages[-1], row])) > _TALLEST_PAGE:
            pages.append([])
        pages[-1].append(row)
    content = io.BytesIO()
    # Publishers refuse the default Type 3 fonts.
    with matplotlib.style.context(["default", {"pdf.fonttype": 42}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        with PdfPages(content, metadata={"CreationDate": None}) as document:
            for rows in pages:
                document.savefig(_page([*rows, [legend(chart.legend, width)]], width))
    return content.getvalue()


@cache
def _font(size: float) -> FontProperties:
    return FontProperties(family=_FONTS, size=size * _ENLARGEMENT)


@lru_cache(maxsize=4096)
def _text_width(text: str, size: float) -> float:
    """In points. Most labels are ticks, which recur in every panel."""
    return text_to_path.get_text_width_height_descent(text, _font(size), ismath=False)[0]


def _height(row: Sequence[Picture]) -> float:
    return max(picture.height for picture in row)


def _page(rows: list[Sequence[Picture]], width: float) -> Figure:
    top = sum(map(_height, rows))
    figure = Figure(figsize=(width / _POINTS_PER_INCH, top / _POINTS_PER_INCH))
    for row in rows:
        for column, picture in enumerate(row):
            figure.add_artist(_Placed(picture, Affine2D().scale(1, -1).translate(column * WIDTH, top)))
        top -= _height(row)
    return figure


class _Placed(Artist):
    """A picture on a page. Its text goes straight to the renderer, so none of it is read as mathematics."""

    def __init__(self, picture: Picture, onto_page: Affine2D) -> None:
        super().__init__()
        self.picture, self.onto_page = picture, onto_page

    def draw(self, renderer: RendererBase) -> None:
        for raster in self.picture.rasters:
            self._draw_raster(renderer, raster)
        for shape in self.picture.shapes:
            self._draw_shape(renderer, shape)
        for label in filter(lambda label: label.text, self.picture.labels):
            self._draw_label(renderer, label)

    def _draw_raster(self, renderer: RendererBase, raster: Raster) -> None:
        from_below = np.asarray(Image.open(io.BytesIO(raster.content)).convert("RGBA"))[::-1]
        x, y = self.onto_page.transform((raster.x, raster.y + raster.height))
        context = renderer.new_gc()
        renderer.draw_image(context, x, y, from_below, Affine2D().scale(raster.width, raster.height))
        context.restore()

    def _draw_shape(self, renderer: RendererBase, shape: Shape) -> None:
        context = renderer.new_gc()
        context.set_foreground(shape.stroke or shape.fill)
        context.set_alpha(shape.opacity)
        context.set_linewidth(shape.width if shape.stroke else 0)
        context.set_dashes(0, shape.dashes or None)
        path = Path(np.vstack([shape.points, shape.points[0]]), closed=True) if shape.fill else Path(shape.points)
        renderer.draw_path(context, path, self.onto_page, to_rgba(shape.fill, shape.opacity) if shape.fill else None)
        context.restore()

    def _draw_label(self, renderer: RendererBase, label: Label) -> None:
        font = _font(label.size)
        x, y = self.onto_page.transform((label.x, label.y))
        if share := _SHARE_BEFORE_ANCHOR[label.anchor]:
            before = share * _text_width(label.text, label.size)
            x, y = (x, y - before) if label.upright else (x - before, y)
        context = renderer.new_gc()
        context.set_foreground(INK)
        renderer.draw_text(context, x, y, label.text, font, 90 * label.upright)
        context.restore()
