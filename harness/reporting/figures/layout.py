"""Laying out a panel or a legend as shapes and labels.

Matplotlib's own axes take ten times as long, and a large grid has hundreds of panels, each drawn twice.
"""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from harness.reporting.figures.marks import FAINT, Label, Picture, Raster, Shape
from harness.reporting.figures.model import Forest, Lines, Panel, Photograph, Series, Style
from harness.reporting.figures.scales import Scale, more_even_in_logs
from harness.reporting.grouping import grouped
from harness.reporting.wording import printable

WIDTH = 216
_LEFT, _RIGHT, _BOTTOM, _PLOT_HEIGHT = 44, WIDTH - 12, 34, 112
_TEXT_LINE, _FOREST_ROW, _LETTER_WIDTH = 10, 22, 4.2
_MOST_NOTES, _MOST_MARKED_POINTS = 6, 3


def pictures(panels: Sequence[Panel]) -> list[Picture]:
    """All the panels leave the same room for a title, so that those in a row line up."""
    titles = [_wrapped(panel.title, 38, lines=3) for panel in panels]
    top = 8 + _TEXT_LINE * max(map(len, titles))
    groups = grouped((panel for panel in panels if isinstance(panel, Lines)), lambda panel: panel.y_group)
    found = []
    for panel, title in zip(panels, titles, strict=True):
        if isinstance(panel, Forest):
            picture, left = _forest(panel, top), 2
        elif isinstance(panel, Photograph):
            picture, left = _photograph(panel, top), 2
        else:
            picture, left = _lines(panel, groups[panel.y_group] if panel.y_group else [panel], top), _LEFT
        for above, line in enumerate(reversed(title)):
            picture.labels.append(Label(line, left, top - 6 - above * _TEXT_LINE, "start", size=8))
        found.append(picture)
    return found


def legend(styles: Mapping[str, Style], width: float) -> Picture:
    labels = ["".join(_wrapped(label, int((width - 40) / _LETTER_WIDTH))) for label in styles]
    each = 36 + _LETTER_WIDTH * max(map(len, labels), default=0)
    across = max(1, min(len(labels), int(width // each)))
    picture = Picture(width, 4 + _TEXT_LINE * -(-len(labels) // across))
    for index, (label, style) in enumerate(zip(labels, styles.values(), strict=True)):
        row, column = divmod(index, across)
        _key(picture, (width - across * each) / 2 + column * each, 5 + row * _TEXT_LINE, style, label)
    return picture


def _wrapped(text: str, width: int, lines: int = 1) -> list[str]:
    """Cut in the middle if too long, since a name's end often tells it from the others."""
    text, room = printable(text), width * lines - 6 * (lines - 1)
    if len(text) > room:
        text = f"{text[: room // 2]}…{text[-(room // 2 - 1) :]}"
    return textwrap.wrap(text, width)


def _stroke(x: ArrayLike, y: ArrayLike, style: Style) -> Shape:
    return Shape(np.column_stack([x, y]), style.colour, 1.3, style.dashes)


def _key(picture: Picture, x: float, y: float, style: Style, text: str) -> None:
    picture.shapes.append(_stroke([x, x + 22], [y, y], style))
    picture.labels.append(Label(text, x + 26, y + 2.6, "start"))


def _x_axis(picture: Picture, scale: Scale, ticks: list[tuple[float, str]], title: str) -> None:
    y = picture.height - _BOTTOM
    picture.line(scale.start, y, scale.end, y)
    for x, label in ticks:
        picture.line(x, y, x, y + 3)
        picture.labels.append(Label(label, x, y + 12))
    picture.labels.append(Label("".join(_wrapped(title, 42)), (scale.start + scale.end) / 2, y + 24))


def _band(series: Series, log: bool) -> tuple[np.ndarray, np.ndarray]:
    mean, sd = np.array(series.mean), np.array(series.sd or 0)
    return np.maximum(mean - sd, mean / 10) if log else mean - sd, mean + sd


def _lines(panel: Lines, same_range: list[Lines], top: float) -> Picture:
    bottom = top + _PLOT_HEIGHT
    picture = Picture(WIDTH, bottom + _BOTTOM)
    drawn = [series for series in panel.series if series.mean]
    if not drawn:
        picture.labels.append(Label(f"{panel.y_label}: not recorded", _LEFT, top + _TEXT_LINE, "start"))
        return picture
    xs = [*panel.x_ticks, *(x for series in drawn for x in series.x)]
    xs += [-0.4, len(panel.x_names) - 0.6] if panel.x_names else []
    ys = np.concatenate([edge for one in same_range for series in one.series for edge in _band(series, panel.log_y)])
    across = Scale(min(xs), max(xs), _LEFT, _RIGHT, panel.log_x or more_even_in_logs(panel.x_ticks))
    up = Scale(ys.min(), ys.max(), bottom, top, panel.log_y)
    for y, label in up.ticks():
        picture.line(_LEFT, y, _RIGHT, y, FAINT)
        picture.labels.append(Label(label, _LEFT - 3, y + 2.6, "end"))
    picture.labels.append(Label(panel.y_label, 9, (top + bottom) / 2, upright=True))
    _x_axis(picture, across, _x_ticks(panel, across), panel.x_label)
    for series in drawn:
        _spread(picture, series, across, up)
    for series in drawn:
        x, y = _positions(series, series.mean, across, up)
        is_scattered = series.drawn_as in ("dots", "rings")
        if not is_scattered:
            picture.shapes.append(_stroke(x, y, series.style))
        has_few_points = series.x and (panel.x_ticks or len(x) <= _MOST_MARKED_POINTS)
        if is_scattered or (series.drawn_as == "curve" and has_few_points):
            for point in zip(x, y, strict=True):
                picture.marker(*point, series.style.corners, series.style.colour, filled=series.drawn_as != "rings")
    noted = [series for series in drawn if series.note]
    for row, series in enumerate(noted if len(noted) <= _MOST_NOTES else ()):
        _key(picture, _RIGHT - 46, top + 6 + row * _TEXT_LINE, series.style, series.note)
    return picture


def _x_ticks(panel: Lines, across: Scale) -> list[tuple[float, str]]:
    if panel.x_names:
        room = max(8, int((_RIGHT - _LEFT) / len(panel.x_names) / _LETTER_WIDTH))
        names = ["".join(_wrapped(name, room)) for name in panel.x_names]
        return across.ticks_at(range(len(names)), names)
    return across.ticks_at(panel.x_ticks) if panel.x_ticks else across.ticks(panel.whole_x)


def _positions(series: Series, values: Sequence[float] | np.ndarray, across: Scale, up: Scale) -> np.ndarray:
    """The x and the y of each point. A level has one at either side of the panel."""
    if series.x:
        return np.array([across(series.x), up(values)])
    return np.array([[across.start, across.end], np.repeat(up(values), 2)])


def _spread(picture: Picture, series: Series, across: Scale, up: Scale) -> None:
    if any(series.sd):
        low, high = (_positions(series, edge, across, up).T for edge in _band(series, up.log))
        outline, colour = np.concatenate([low, high[::-1]]), series.style.colour
        picture.shapes.append(Shape(outline, fill=colour, opacity=0.16) if len(low) > 1 else Shape(outline, colour))


def _photograph(panel: Photograph, top: float) -> Picture:
    height = min((WIDTH - 4) / panel.aspect, (WIDTH - 4) / 2)
    column = height * panel.aspect / len(panel.columns)
    picture = Picture(WIDTH, top + height + 2.6 * _TEXT_LINE)
    picture.rasters.append(Raster(panel.content, 2, top, height * panel.aspect, height))
    for place, name in enumerate(panel.columns):
        for row, line in enumerate(_wrapped(name, 14, lines=2)[:2], 1):
            picture.labels.append(Label(line, 2 + (place + 0.5) * column, top + height + 8 * row, size=6.5))
    return picture


def _forest(panel: Forest, top: float) -> Picture:
    """Each label lies above its interval, so that the panel is as narrow as any other."""
    bottom = top + _FOREST_ROW * len(panel.intervals) + 3
    picture = Picture(WIDTH, bottom + _BOTTOM)
    across = Scale(*panel.x_range, 8, _RIGHT)
    zero = float(across(0))
    _x_axis(picture, across, across.ticks(), panel.x_label)
    picture.line(zero, top, zero, bottom, FAINT)
    for row, interval in enumerate(panel.intervals):
        y, test, colour = top + _FOREST_ROW * row + 14, interval.difference, interval.style.colour
        label = "".join(_wrapped(interval.label + ("" if test else " (no finished pair)"), 56))
        picture.labels.append(Label(label, 2, y - 5.5, "start", size=6.5))
        picture.line(zero, y - 4, zero, y + 4)
        if test and test.low is not None and test.high is not None:
            picture.shapes.append(_stroke(across([test.low, test.high]), [y, y], Style(colour)))
        if test:
            picture.marker(float(across(test.delta)), y, Style.corners, colour, filled=interval.conclusive)
    return picture
