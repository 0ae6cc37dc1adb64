"""What a caption says of runs that drew from one pool of views."""

from typing import Any

from harness.recipe import Run
from harness.reporting.cells import Cell
from harness.reporting.wording import listed


def of_shared_views(cells: list[Cell]) -> str:
    """Empty if none did."""
    stages = [run for cell in cells for run in cell.run.stages if run.epochs]
    if not (sharing := [run for run in stages if run.shares_views]):
        return ""
    where = "" if len(sharing) == len(stages) else " where train.shared_views applies"
    text = f"Views are shared{where}: all seeds have the same crops, and an image drawn twice in an epoch repeats them."
    if shares := sorted({run.train.refresh for run in sharing} - {1}):
        text += f" Only {listed(f'{100 * share:g}%' for share in shares)} of the images get new views in each epoch."
    windows = {
        run.train.window
        for cell in cells
        for run in cell.run.stages
        if run.shares_views and any(_most_pooled(run, one.data) > run.train.window for one in cell.results)
    }
    if windows:
        text += f" An epoch goes through the images in windows of at most {listed(f'{n:,}' for n in sorted(windows))}."
    return text


def _most_pooled(run: Run, data: dict[str, Any]) -> float:
    """The pool also has the images that a long tail or a held-out test split takes away. A run records none of them."""
    held_out = data.get("test_images", 0) if data.get("test", "").startswith("held-out") else 0
    most = (data.get("images", 0) + 1) * run.dataset.imbalance - 1 + held_out
    return min(most, run.reader.facts["images"] or most)
