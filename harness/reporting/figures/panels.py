"""Drawing one panel on Matplotlib's axes."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from harness.reporting.figures.model import Forest, Lines, Series, Style
from harness.reporting.wording import printable, setting_value

# Colours that nothing else uses, which the page swaps for its own so that figures follow dark mode.
INK, FAINT, PAPER = "#222223", "#dddddf", "#fffffe"
_MOST_NOTES = 6
_MOST_MARKED_POINTS = 3


def fitted(text: str, width: int, lines: int = 1) -> str:
    """Wrapped, and cut in the middle if too long, since a name's end often tells it from the others."""
    text, room = printable(text), width * lines - 6 * (lines - 1)
    if len(text) > room:
        text = f"{text[: room // 2]}…{text[-(room // 2 - 1) :]}"
    return "\n".join(textwrap.wrap(text, width))


def line_style(style: Style) -> dict[str, Any]:
    return {"color": style.colour, "linestyle": (0, style.dashes) if style.dashes else "-"}


def draw_lines(axes: Axes, panel: Lines) -> None:
    if panel.log_y:
        axes.set_yscale("log")
    for series in panel.series:
        if series.mean:
            _draw_series(axes, series, panel)
    noted = [series for series in panel.series if series.note]
    for row, series in enumerate(noted if len(noted) <= _MOST_NOTES else ()):
        y = 0.95 - 0.085 * row
        axes.plot([0.7, 0.82], [y, y], transform=axes.transAxes, scalex=False, scaley=False, **line_style(series.style))
        axes.text(0.98, y, series.note, transform=axes.transAxes, ha="right", va="center")
    axes.set_ylabel(panel.y_label)
    axes.yaxis.set_label_coords(-0.2, 0.5)
    axes.grid(axis="y")
    if panel.x_ticks:
        _mark_values(axes, panel.x_ticks)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def _draw_series(axes: Axes, series: Series, panel: Lines) -> None:
    mean, sd, colour = np.array(series.mean), np.array(series.sd), series.style.colour
    band: dict[str, Any] = {"color": colour, "alpha": 0.18, "linewidth": 0}
    if not series.x:
        axes.axhline(mean[0], **line_style(series.style))
        axes.axhspan(mean[0] - sd[0], mean[0] + sd[0], **band)
        return
    marked = panel.x_ticks or len(mean) <= _MOST_MARKED_POINTS
    axes.plot(series.x, mean, marker=series.style.marker if marked else "", **line_style(series.style))
    if sd.any():
        low = np.maximum(mean - sd, mean / 10) if panel.log_y else mean - sd
        if len(mean) > 1:
            axes.fill_between(series.x, low, mean + sd, **band)
        else:
            axes.vlines(series.x, low, mean + sd, color=colour)


def _mark_values(axes: Axes, values: Sequence[float]) -> None:
    """A tick at each value tried, on a log scale if that spaces them more evenly."""
    spread = np.array(values, dtype=float)
    if spread[0] > 0 and len(spread) > 2 and _unevenness(np.log(spread)) < _unevenness(spread):
        axes.set_xscale("log")
        spread = np.log(spread)
    # Each label needs room in proportion to its length.
    places = (spread - spread[0]) / (np.ptp(spread) or 1)
    labels, taken = [], -1.0
    for place, label in zip(places, map(setting_value, values), strict=True):
        half = 0.017 * (len(label) + 1)
        labels.append(label if place - half >= taken else "")
        taken = place + half if labels[-1] else taken
    axes.set_xticks(values, labels)
    axes.xaxis.set_minor_locator(NullLocator())


def _unevenness(values: np.ndarray) -> float:
    return float(np.diff(values).max() / np.ptp(values))


def mark_y_axis(axes: Axes) -> None:
    """Call once the range is final. Labels are plain text, since mathtext is off."""
    if axes.get_yscale() == "log":
        low, high = axes.get_ylim()
        if high / low < 5:
            axes.yaxis.set_major_locator(MaxNLocator(4))
        else:
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 100 else (1,), numticks=7))
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(FuncFormatter(_tick))


def _tick(value: float, _: int) -> str:
    return f"{round(value, 12) + 0:.5g}".replace("e-0", "e-").replace("-", "−")


def draw_forest(axes: Axes, panel: Forest) -> None:
    """Each label lies above its interval, so that the panel is as narrow as any other."""
    axes.axvline(0, color=INK, linewidth=0.6, zorder=1)
    backing = {"facecolor": PAPER, "linewidth": 0, "pad": 0.6}
    for row, interval in enumerate(panel.intervals):
        colour, test = interval.style.colour, interval.difference
        label = fitted(interval.label + ("" if test else " (no finished pair)"), 54)
        axes.text(0, row - 0.24, label, transform=axes.get_yaxis_transform(), fontsize=6.5, bbox=backing, zorder=2)
        if test:
            ends = [] if test.low is None or test.high is None else [test.low, test.high]
            face = colour if interval.conclusive else PAPER
            x = [test.delta, *ends]
            axes.plot(x, [row] * len(x), color=colour, marker="o", markevery=[0], markersize=4.5, mfc=face, zorder=3)
    axes.set(xlim=panel.x_range, ylim=(len(panel.intervals) - 0.55, -0.8), yticks=[])
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.spines["left"].set_visible(False)
