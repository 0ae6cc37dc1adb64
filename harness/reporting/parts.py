"""The parts that a grid switches on and off, which make it an ablation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from harness.recipe.report_settings import having_part
from harness.recipe.schema import START
from harness.recipe.selectors import Selector, all_settings
from harness.reporting.cells import Cell
from harness.reporting.grouping import grouped, varying
from harness.reporting.settings import is_tunable
from harness.reporting.wording import capitalised, describe, setting_name

_OFF = (0, "none")  # and False, which equals 0


@dataclass(frozen=True)
class Part:
    title: str
    cells: frozenset[Cell]


@dataclass(frozen=True)
class Ablation:
    """`cells` are the rows of its table, if it has one. `keys` are the settings that switch something on or off."""

    parts: list[Part]
    cells: list[Cell]
    keys: frozenset[str]


def find_ablation(written: Mapping[str, str | Selector], cells: list[Cell]) -> Ablation:
    """Unless the recipe names its parts, they are two or more of: settings with an off value, and terms of a sum."""
    switches = _two_valued(cells, lambda values: any(value in _OFF for value in values))
    if written:
        keys = {key for one in written.values() for key in ([one] if isinstance(one, str) else one)}
        parts = [Part(title, _having(one, cells)) for title, one in written.items()]
        return Ablation(parts, cells, frozenset({*keys, *switches}))
    rows = [
        cell
        for own in grouped(cells, lambda cell: cell.place["method"]).values()
        if switches & {*varying([[cell.place for cell in own]])} or any(len(cell.run.terms) > 1 for cell in own)
        for cell in own
    ]
    choices = _two_valued(rows, lambda values: all(isinstance(value, str) for value in values)) - switches
    in_order = dict.fromkeys(key for cell in rows for key in cell.place)
    parts = [Part(capitalised(_name(key)), _having(key, rows)) for key in in_order if key in switches]
    parts += [_choice(key, rows) for key in in_order if key in choices]
    parts += _terms(rows)
    return (
        Ablation(parts, rows, frozenset(switches | choices))
        if len(parts) > 1
        else Ablation([], [], frozenset(switches))
    )


def _two_valued(cells: list[Cell], fits: Callable[[set[Any]], bool]) -> set[str]:
    """The settings of methods and regularizers that take just two such values, wherever they vary."""
    groups = [[cell.place for cell in group] for group in grouped(cells, _host).values()]
    found = set()
    for key in varying(groups):
        if key.startswith(("method.", "regularizer.")) and not key.startswith(START) and is_tunable(key):
            sets = ({place[key] for place in group if key in place} for group in groups)
            found |= {key} if all(len(values) == 2 and fits(values) for values in sets if len(values) > 1) else set()
    return found


def _host(cell: Cell) -> tuple[str, str]:
    return cell.place["dataset"], cell.place["method"]


def _having(part: str | Selector, cells: list[Cell]) -> frozenset[Cell]:
    if not isinstance(part, str):
        runs = set(having_part(part, [cell.run for cell in cells]))
        return frozenset(cell for cell in cells if cell.run in runs)
    if part == "regularizer":
        return frozenset(cell for cell in cells if cell.run.terms)
    return frozenset(cell for cell in cells if (cell.place | all_settings(cell.run)).get(part) not in (*_OFF, None))


def _name(key: str) -> str:
    return setting_name(key).removesuffix(" weight")


def _choice(key: str, cells: list[Cell]) -> Part:
    """Of two alternatives, the tick is for the one that most rows have."""
    by_value = grouped((cell for cell in cells if key in cell.place), lambda cell: cell.place[key])
    value = max(by_value, key=lambda value: len(by_value[value]))
    return Part(capitalised(describe({key: value})), frozenset(by_value[value]))


def _terms(cells: list[Cell]) -> list[Part]:
    uses = grouped(((term.component, cell) for cell in cells for term in cell.run.terms), lambda use: use[0].name)
    parts = (Part(own[0][0].title, frozenset(cell for _, cell in own)) for own in uses.values())
    return [part for part in parts if len(part.cells) < len(cells)]
