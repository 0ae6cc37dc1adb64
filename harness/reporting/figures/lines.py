"""A panel of means over seeds, each with a band of one standard deviation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from harness.reporting.figures.labels import fitted
from harness.reporting.figures.model import Panel, Style
from harness.reporting.wording import setting_value

_MOST_NOTES, _MOST_MARKED_POINTS = 6, 3
_BAND_OPACITY = 0.16


@dataclass(frozen=True)
class Series:
    """A series without `x` has one value, which is a level across the panel."""

    label: str
    style: Style
    x: Sequence[float]
    mean: Sequence[float]
    sd: Sequence[float] = ()
    note: str = ""


def lines_panel(
    title: str,
    x_label: str,
    y_label: str,
    series: list[Series],
    x_ticks: Sequence[float] = (),
    y_scale: str = "linear",
    y_group: object = None,
) -> Panel:
    """`x_ticks` are for the few values of a swept axis. Without them, x is a count."""
    drawn = [one for one in series if one.mean]

    def plot(axes: Axes) -> None:
        if not drawn:
            axes.set_axis_off()
            axes.text(0, 1, f"{y_label}: not recorded", va="top", transform=axes.transAxes)
            return
        axes.set(xlabel=fitted(x_label, 42), ylabel=y_label, yscale=y_scale)
        if x_ticks:
            axes.set_xscale("log" if _more_even_in_logs(x_ticks) else "linear")
            axes.set_xticks(x_ticks, map(setting_value, x_ticks))
            axes.update_datalim([(x, 1) for x in x_ticks], updatey=False)  # a value without a result keeps its place
        else:
            axes.locator_params("x", integer=True, min_n_ticks=1)
        lines = [_line(axes, one, marked=bool(x_ticks) or len(one.x) <= _MOST_MARKED_POINTS) for one in drawn]
        notes = {line: one.note for line, one in zip(lines, drawn, strict=True) if one.note}
        if 0 < len(notes) <= _MOST_NOTES:
            axes.legend(notes.keys(), notes.values(), loc="upper right")

    return Panel(title, plot, {one.label: one.style for one in series}, y_group=y_group, has_data=bool(drawn))


def _line(axes: Axes, series: Series, marked: bool) -> Line2D:
    style, mean, sd = series.style, np.array(series.mean), np.array(series.sd or 0)
    low, high = np.maximum(mean - sd, mean / 10) if axes.get_yscale() == "log" else mean - sd, mean + sd
    if not series.x:
        axes.axhspan(low[0], high[0], color=style.colour, alpha=_BAND_OPACITY, linewidth=0)
        return axes.axhline(mean[0], **style.line)
    if sd.any() and len(series.x) == 1:
        axes.vlines(series.x, low, high, color=style.colour, linewidth=0.6)
    elif sd.any():
        axes.fill_between(series.x, low, high, color=style.colour, alpha=_BAND_OPACITY, linewidth=0)
    return axes.plot(series.x, mean, marker=style.marker if marked else "", **style.line)[0]


def _more_even_in_logs(values: Sequence[float]) -> bool:
    def widest_gap(places: np.ndarray) -> float:
        return float(np.diff(places).max() / np.ptp(places))

    return len(values) > 2 and values[0] > 0 and widest_gap(np.log(values)) < widest_gap(np.array(values))
