"""Reading what runs have kept for the diagnostics, and choosing the cells and seed to show."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from harness.reporting.analysis import Analysis, Scoring, hidden_label_mark
from harness.reporting.cells import Cell
from harness.reporting.grouping import grouped
from harness.store.diagnostics import Confusion, DiagnosticFiles
from harness.store.results import Result

Kept = TypeVar("Kept")


def files_of(result: Result) -> DiagnosticFiles | None:
    return DiagnosticFiles(result.record) if result.record and result.counts else None


def confusion_of(result: Result, scoring: Scoring) -> Confusion | None:
    files, name = files_of(result), result.run.scorings().get("estimated" if scoring.suffix else "known")
    return Confusion.read(files.confusion(name)) if files and name else None


def confusions(cell: Cell, scoring: Scoring) -> dict[int, Confusion]:
    """By seed."""
    return {result.run.seed: found for result in cell.finished if (found := confusion_of(result, scoring))}


def class_accuracies(confusion: Confusion) -> dict[int, float]:
    truth, answers, images = np.array(confusion.counts).T
    right, sizes = np.bincount(truth, images * (truth == answers)), np.bincount(truth, images)
    return {label: 100 * right[label] / sizes[label] for label in np.unique(truth).tolist()}


def class_titles(result: Result) -> Callable[[int], str]:
    """A class goes by its number in a store that lacks the names."""
    files = files_of(result)
    names, known = files.read_class_names() if files else [], result.data["known_classes"]
    return lambda label: (names[label] if label < len(names) else f"Class {label}") + " (new)" * (label >= known)


def side_by_side(
    analysis: Analysis, read: Callable[[DiagnosticFiles], Kept | None], most: int
) -> tuple[list[tuple[Result, str, Kept]], int, str]:
    """Runs with a title and what `read` gives, how many belong in a row, and a sentence if some are left out.

    Each compared cell follows its reference, under the first seed for which both have it. If nothing is compared,
    each cell stands alone.
    """
    pairs = [[reference, cell] for cell, reference in analysis.references.items()]
    for rows in (pairs, [[cell] for cell in analysis.main_cells]):
        room = most // len(rows[0]) if rows else 0
        shown: dict[int, list[tuple[Result, str, Kept]]] = {}
        # Every data set has one row before any has two.
        datasets = [row[0].place["dataset"] for row in rows]
        by_dataset = grouped(range(len(rows)), datasets.__getitem__).values()
        waiting = [at for _, at in sorted((rank, at) for places in by_dataset for rank, at in enumerate(places))]
        while waiting and len(shown) < room:
            if row := _first_seed(rows[at := waiting.pop(0)], read):
                shown[at] = row
        if shown:
            left_out = f"There is room for {room} of {room + len(waiting)}: pin an axis to see the others."
            return (
                [one for at in sorted(shown) for one in shown[at]],
                2 if rows is pairs else 3,
                left_out * bool(waiting),
            )
    return [], 1, ""


def _first_seed(cells: list[Cell], read: Callable[[DiagnosticFiles], Kept | None]) -> list[tuple[Result, str, Kept]]:
    for seed in (result.run.seed for result in cells[0].finished):
        row = [
            (result, f"{cell.title()}, seed {seed} {hidden_label_mark([cell])}".strip(), kept)
            for cell in cells
            for result in cell.finished
            if result.run.seed == seed and (files := files_of(result)) and (kept := read(files))
        ]
        if len(row) == len(cells):
            return row
    return []
