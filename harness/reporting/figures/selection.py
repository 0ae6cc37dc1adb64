"""Which panels a figure has room for, and what its caption must add."""

from collections.abc import Callable
from typing import Any

from harness.reporting.analysis import hidden_label_mark
from harness.reporting.cells import Cell
from harness.reporting.grouping import grouped
from harness.reporting.tables.captions import of_seeds, of_setting, seed_count
from harness.reporting.wording import READ_HIDDEN_LABELS

MOST_PANELS = 36
# A panel with more lines than this counts as two: it takes that much longer to read, and to draw.
_CROWDED = 6


def panel_groups(cells: list[Cell], key: Callable[[Cell], Any], panels_each: int = 1) -> tuple[list[list[Cell]], str]:
    """The groups that fit, and a sentence if some do not. Every data set and method has one before any has two."""
    groups = list(grouped(cells, key).values())
    kinds = grouped(range(len(groups)), lambda at: (groups[at][0].place["dataset"], groups[at][0].place["method"]))
    ranked = sorted((rank, at) for positions in kinds.values() for rank, at in enumerate(positions))
    crowded = any(len({cell.regularizer for cell in group}) > _CROWDED for group in groups)
    kept = sorted(at for _, at in ranked[: max(1, MOST_PANELS // (panels_each * (1 + crowded)))])
    left_out = f"There is room for {len(kept)} of {len(groups)} settings: pin an axis to see the others."
    return [groups[at] for at in kept], left_out * (len(kept) < len(groups))


def panel_title(cells: list[Cell], without: str = "") -> str:
    return (
        f"{cells[0].describe(pair for pair in cells[0].host if pair[0] != without)} {hidden_label_mark(cells)}".strip()
    )


def of_bands(cells: list[Cell]) -> str:
    seeds = seed_count(cells)
    up_to = "up to " * any(len(cell.finished) < seeds for cell in cells)
    return "One seed." if seeds == 1 else f"Means over {up_to}{seeds} seeds; bands and bars are one standard deviation."


def caption(cells: list[Cell], *sentences: str) -> str:
    hidden = f"{READ_HIDDEN_LABELS} Includes results selected on hidden or test labels." * bool(
        hidden_label_mark(cells)
    )
    return " ".join(filter(None, (*sentences, of_setting(cells), of_seeds(cells), hidden)))
