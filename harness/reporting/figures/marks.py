"""What a drawing is made of. Positions are in points, from the top left corner."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

# The page swaps these for its own colours, so that figures follow dark mode.
INK, FAINT, PAPER = "#222222", "#dddddd", "#ffffff"


@dataclass(frozen=True)
class Shape:
    """A line through n × 2 `points`, closed if it has a `fill`."""

    points: np.ndarray
    stroke: str = ""
    width: float = 0.6
    dashes: tuple[float, ...] = ()
    fill: str = ""
    opacity: float = 1.0


@dataclass(frozen=True)
class Label:
    """One line of plain text, whose baseline passes through (x, y). An `upright` one reads from below."""

    text: str
    x: float
    y: float
    anchor: Literal["start", "middle", "end"] = "middle"
    size: float = 7.5
    upright: bool = False


@dataclass(frozen=True)
class Raster:
    """A JPEG file's content, stretched over a rectangle."""

    content: bytes
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Picture:
    width: float
    height: float
    shapes: list[Shape] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    rasters: list[Raster] = field(default_factory=list)

    def line(self, x0: float, y0: float, x1: float, y1: float, colour: str = INK) -> None:
        self.shapes.append(Shape(np.array([[x0, y0], [x1, y1]]), colour))

    def marker(self, x: float, y: float, corners: int, colour: str, filled: bool = True) -> None:
        angles = np.linspace(0, 2 * math.pi, corners, endpoint=False)
        radius = 2.1 if corners > 4 else 2.6
        points = np.column_stack([x + radius * np.sin(angles), y - radius * np.cos(angles)])
        self.shapes.append(Shape(points, colour, width=0.9, fill=colour if filled else PAPER))
