"""What a caption says of runs that drew from one pool of views."""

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
        cell.run.train.window
        for cell in cells
        if cell.run.shares_views and any(one.data.get("images", 0) > cell.run.train.window for one in cell.results)
    }
    if windows:
        text += f" An epoch goes through the images in windows of at most {listed(f'{n:,}' for n in sorted(windows))}."
    return text
