"""What every table must say about how its numbers came about."""

from dataclasses import replace

from harness.reporting.analysis import Scoring
from harness.reporting.cells import Cell
from harness.reporting.tables.model import Table
from harness.reporting.wording import BEST_OF_SWEEP, READ_HIDDEN_LABELS, listed
from harness.text import count

_MARKS = {
    BEST_OF_SWEEP: "The best of its sweep, chosen on hidden labels, so its score is optimistic.",
    READ_HIDDEN_LABELS: "Selected on hidden or test labels, by the authors' rule.",
}


def seed_count(cells: list[Cell]) -> int:
    return max((len(cell.results) for cell in cells), default=0)


def of_means(cells: list[Cell]) -> str:
    if (seeds := seed_count(cells)) == 1:
        return "One seed, so there is no standard deviation and no interval."
    short = any(len(cell.finished) < seeds or any(one.needs_scoring for one in cell.results) for cell in cells)
    return f"Mean ± standard deviation over {count(seeds, 'seed')}{', or as many as stated' if short else ''}."


def of_deltas(scoring: Scoring) -> str:
    if not scoring.references:
        return ""
    text = f"Δ is the difference from {scoring.reference_title} in points, paired by seed"
    if seed_count(scoring.cells) == 1:
        return f"{text}."
    return f"{text}, with its 95% t interval: ▲ better, ▼ worse, otherwise inconclusive."


def of_protocol(cells: list[Cell]) -> str:
    epoch = "Scores are from the last epoch" + (", unless marked" if any(c.uses_hidden_labels for c in cells) else "")
    return f"{epoch}." if any(cell.run.epochs for cell in cells) else ""


def of_seeds(cells: list[Cell]) -> str:
    """What the seeds varied, and the view bank."""
    runs = [cell.run for cell in cells]
    banked = [run for run in runs if run.banked_views]
    varied, fixed = ["initialisation", "batches"], []
    for name, words, relevant in (("split", "the split", runs), ("view_bank", "the view bank", banked)):
        choices = {name in run.settings["vary"] for run in relevant}
        if choices == {False}:
            fixed.append(words)
        elif choices:
            varied.append(words if choices == {True} else f"{words} in some cells")
    text = f"Seeds vary {listed(varied)}"
    if fixed:
        text += f"; {listed(fixed)} {'are' if len(fixed) > 1 else 'is'} fixed"
    return f"{text}. {_of_view_bank(cells)}"


def _of_view_bank(cells: list[Cell]) -> str:
    stages = [run for cell in cells for run in (cell.run.start, cell.run) if run and run.epochs]
    sizes = sorted({run.banked_views for run in stages} - {0})
    if not sizes:
        return "No view bank."
    text = f"Trained on a view bank of {listed(map(str, sizes))} fixed views per image"
    methods = {run.method.title for run in stages if run.banked_views}
    if exempt := [run.method.title for run in stages if run.method.title not in methods]:
        text += f", except {listed(exempt)}"
    return (
        f"{text}, where stated."
        if any(not run.banked_views and run.method.title in methods for run in stages)
        else f"{text}."
    )


def captioned(table: Table, cells: list[Cell], *sentences: str) -> Table:
    """The table with its whole caption, and a note for each mark that it uses."""
    rows = [row for block in table.blocks for row in block]
    marks = {mark for row in rows for entry in row.entries for mark in entry.marks}
    notes = [f"{mark} {meaning}" for mark, meaning in _MARKS.items() if mark in marks]
    caveats = dict.fromkeys(
        cell.place["dataset"] for cell in cells if any(result.data.get("caveats") for result in cell.results)
    )
    if caveats:
        notes.append(f"The report's warnings about the data apply to {listed(caveats)}.")
    caption = " ".join(filter(None, (table.caption, *sentences, of_seeds(cells))))
    return replace(table, caption=caption, notes=[*notes, *table.notes])
