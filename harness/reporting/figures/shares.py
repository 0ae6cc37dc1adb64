"""Each regularizer's gradient share over training."""

from collections.abc import Iterator
from dataclasses import replace

from harness.metrics.gradient_share import SHARE
from harness.reporting.analysis import Analysis
from harness.reporting.figures.curves import over_epochs
from harness.reporting.figures.lines import Series, lines_panel
from harness.reporting.figures.model import Chart
from harness.reporting.figures.selection import caption, of_bands, panel_groups, panel_title
from harness.reporting.figures.styles import Styles
from harness.reporting.shares import Share, shares_of

# A log scale has no room for the first epoch of a warm-up.
_SMALLEST_PERCENT = 1e-4


def gradient_shares(analysis: Analysis, styles: Styles) -> Iterator[Chart]:
    found = {cell: own for cell in analysis.cells if (own := shares_of(cell))}
    if not found:
        return

    def series(place: int, share: Share) -> Series:
        line = over_epochs(share.cell, styles, SHARE + share.name, lambda value: max(100 * value, _SMALLEST_PERCENT))
        style = replace(line.style, dashes=(place, 1.5)) if place else line.style
        return replace(line, label=line.label + share.qualifier, style=style)

    groups, left_out = panel_groups(list(found), lambda cell: cell.host)
    lines = [[series(*pair) for cell in group for pair in enumerate(found[cell])] for group in groups]
    panels = [
        lines_panel(panel_title(group), "Epoch", "Gradient share (%)", own, y_scale="log")
        for group, own in zip(groups, lines, strict=True)
    ]
    text = "Each regularizer's weighted gradient at the features, as a share of the method's own."
    yield Chart("shares", "Gradient shares", caption(list(found), text, of_bands(list(found)), left_out), panels)
