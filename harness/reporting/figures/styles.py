"""One colour for each regularizer, in every figure of every report."""

from collections.abc import Iterable
from itertools import cycle

from harness.reporting.cells import Cell, Place
from harness.reporting.figures.model import Style
from harness.reporting.grouping import grouped
from harness.reporting.settings import of_regularizer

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
_OF_HOSTS = ("#d55e00", "#44aa99", "#aa4499", "#999933", "#6699cc", "#cc6677", "#8877dd", "#997700")
_DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (8, 2), (2, 2), (4, 1.2, 1, 1.2, 1, 1.2), (1, 3), (8, 1.2, 3, 1.2))
_MARKERS = "o^Dp"


def distinct_styles(names: Iterable[str]) -> dict[str, Style]:
    """For lines that are not regularizers."""
    styles = (Style(colour, dashes) for dashes in _DASHES for colour in (*_OTHERS, "#6699cc", "#808080"))
    return dict(zip(dict.fromkeys(names), cycle(styles)))


def _part(place: Place, own: bool) -> Place:
    return tuple(pair for pair in place if of_regularizer(pair[0]) == own)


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

    def across_hosts(self, places: Iterable[Place]) -> dict[Place, Style]:
        """For lines of several methods in a panel: a colour for each method, and dashes for each regularizer."""
        sides = {place: (_part(place, False), _part(place, True)) for place in places}
        free = [colour for colour in _OF_HOSTS if colour not in self._colours.values()]
        hosts = list(dict.fromkeys(host for host, _ in sides.values()))
        regularizers = list(dict.fromkeys(own for _, own in sides.values()))
        styles = {}
        for place, (host, own) in sides.items():
            rounds, colour = divmod(hosts.index(host), len(free))
            kind = regularizers.index(own) + rounds * len(regularizers)
            styles[place] = Style(free[colour], _DASHES[kind % len(_DASHES)], _MARKERS[kind % len(_MARKERS)])
        return styles

    def among(self, regularizers: Iterable[Place]) -> dict[Place, Style]:
        by_colour = grouped(dict.fromkeys(regularizers), lambda place: self._colours[dict(place)["regularizer"]])
        return {
            place: Style(colour, dashes, marker)
            for colour, places in by_colour.items()
            for place, dashes, marker in zip(places, cycle(_DASHES), cycle(_MARKERS))
        }
