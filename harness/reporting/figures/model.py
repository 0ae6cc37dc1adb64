"""A figure, before it is drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from harness.reporting.statistics import Difference

# A curve may have marks on it. Steps are a bare line, and dots and rings are marks with no line.
DrawnAs = Literal["curve", "steps", "dots", "rings"]


@dataclass(frozen=True)
class Style:
    """`dashes` are the lengths of alternating strokes and gaps; none gives a solid line. Markers have `corners`."""

    colour: str
    dashes: tuple[float, ...] = ()
    corners: int = 20


@dataclass(frozen=True)
class Series:
    """Means with their standard deviations. Without `x`, its one value is a level across the panel."""

    label: str
    style: Style
    x: Sequence[float]
    mean: Sequence[float]
    sd: Sequence[float] = ()
    note: str = ""
    drawn_as: DrawnAs = "curve"


@dataclass(frozen=True)
class Lines:
    """Panels with the same `y_group` have the same y range. `x_ticks` are for the few values of a swept axis.

    `x_names` label the positions 0, 1, 2 and so on, for an axis that is not a quantity.
    """

    title: str
    x_label: str
    y_label: str
    series: list[Series]
    x_ticks: Sequence[float] = ()
    log_y: bool = False
    y_group: object = None
    log_x: bool = False
    whole_x: bool = True
    x_names: Sequence[str] = ()


@dataclass(frozen=True)
class Interval:
    label: str
    style: Style
    difference: Difference | None
    conclusive: bool


@dataclass(frozen=True)
class Forest:
    title: str
    x_label: str
    intervals: Sequence[Interval]
    x_range: tuple[float, float]


@dataclass(frozen=True)
class Photograph:
    """A JPEG file's content, with a name under each of its equal columns."""

    title: str
    content: bytes
    columns: Sequence[str]
    aspect: float


Panel = Lines | Forest | Photograph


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
        return {one.label: one.style for panel in self.panels if isinstance(panel, Lines) for one in panel.series}
