"""Fitting text and ticks into a small panel."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator

from harness.reporting.wording import printable


def fitted(text: str, width: int, lines: int = 1) -> str:
    """A text that is too long is cut in the middle, since a name's end often tells it from the others."""
    text, room = printable(text), width * lines - 6 * (lines - 1)
    if len(text) > room:
        text = f"{text[: room // 2]}…{text[-(room // 2 - 1) :]}"
    return "\n".join(textwrap.wrap(text, width))


def plain_log_ticks(axis: Axis) -> None:
    """Matplotlib's own labels for a log scale are mathematics, which is switched off."""
    if isinstance(axis.get_major_locator(), LogLocator):
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 100 else (1,), numticks=7))
        axis.set_major_formatter(lambda value, _: f"{value:.5g}".replace("e-0", "e−").replace("-", "−"))


def hide_overlapping_x_labels(axes: Axes) -> None:
    taken = 0.0
    for label in axes.get_xticklabels():
        box = label.get_window_extent().padded(1)
        if box.x0 < taken:
            label.set_visible(False)
        else:
            taken = box.x1
