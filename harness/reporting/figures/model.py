"""A figure before it is drawn: its words, and a function for each panel that plots on Matplotlib's axes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from matplotlib.axes import Axes

# The page swaps these for its own colours, so that figures follow dark mode.
INK, FAINT, PAPER = "#222222", "#dddddd", "#ffffff"


@dataclass(frozen=True)
class Style:
    """`dashes` are the lengths of alternating strokes and gaps; none gives a solid line."""

    colour: str
    dashes: tuple[float, ...] = ()
    marker: str = "o"

    @property
    def line(self) -> dict[str, Any]:
        return {"color": self.colour, "linestyle": (0, self.dashes) if self.dashes else "-"}


@dataclass(frozen=True)
class Panel:
    """`height` is in points, without the title. Panels with the same `y_group` share their y axis."""

    title: str
    plot: Callable[[Axes], None]
    legend: Mapping[str, Style] = field(default_factory=dict)
    height: float = 146
    y_group: object = None
    has_data: bool = True


@dataclass(frozen=True)
class Chart:
    """`name` is the stem of its file. `columns` keeps panels that belong together in one row."""

    name: str
    title: str
    caption: str
    panels: Sequence[Panel]
    columns: int = 3

    @property
    def legend(self) -> dict[str, Style]:
        return {label: style for panel in self.panels for label, style in panel.legend.items()}

    @property
    def has_data(self) -> bool:
        return any(panel.has_data for panel in self.panels)
