"""One colour for each regularizer, in every figure of every report."""

from collections.abc import Iterable
from itertools import cycle

from harness.reporting.cells import Cell, Place
from harness.reporting.figures.model import Style
from harness.reporting.grouping import grouped

# Okabe and Ito's palette, then Paul Tol's: both are safe for colour-blind readers. These also show on a dark page.
_BUILT_IN = {
    "none": "#808080",
    "bia": "#0072b2",
    "vicreg": "#e69f00",
    "corinfomax": "#009e73",
    "iso_frob": "#cc79a7",
    "iso_ent": "#56b4e9",
}
_OTHERS = ("#d55e00", "#aa4499", "#999933", "#44aa99", "#cc6677")
_DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (8, 2), (2, 2), (4, 1.2, 1, 1.2, 1, 1.2), (1, 3), (8, 1.2, 3, 1.2))
_MARKERS = "o^Dp"


def distinct_styles(names: Iterable[str]) -> dict[str, Style]:
    """For lines that are not regularizers."""
    styles = (Style(colour, dashes) for dashes in _DASHES for colour in (*_OTHERS, "#6699cc", "#808080"))
    return dict(zip(dict.fromkeys(names), cycle(styles)))


class Styles:
    """Dashes and markers tell apart the settings that share a colour."""

    def __init__(self, cells: list[Cell]) -> None:
        spare = cycle(_OTHERS)
        by_name = grouped(cells, lambda cell: cell.run.settings["regularizer.name"])
        colours = {name: _BUILT_IN.get(name) or next(spare) for name in by_name}
        self._colours = {cell.place["regularizer"]: colours[name] for name in by_name for cell in by_name[name]}
        self._settings = self.among(cell.regularizer for cell in cells)

    def of(self, cell: Cell) -> Style:
        return self._settings[cell.regularizer]

    def among(self, regularizers: Iterable[Place]) -> dict[Place, Style]:
        by_colour = grouped(dict.fromkeys(regularizers), lambda place: self._colours[dict(place)["regularizer"]])
        return {
            place: Style(colour, dashes, marker)
            for colour, places in by_colour.items()
            for place, dashes, marker in zip(places, cycle(_DASHES), cycle(_MARKERS))
        }
