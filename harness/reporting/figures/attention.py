"""The attention maps that runs have left in the store."""

from collections.abc import Iterator

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from PIL import Image

from harness.reporting.analysis import Analysis
from harness.reporting.diagnosed import side_by_side
from harness.reporting.figures.model import Chart, Panel
from harness.reporting.figures.styles import Styles
from harness.store.arrays import Arrays, read_arrays

_MOST_PANELS, _ACROSS = 12, 4


def attention(analysis: Analysis, styles: Styles) -> Iterator[Chart]:
    shown, columns, left_out = side_by_side(analysis, lambda files: read_arrays(files.attention), _MOST_PANELS)
    text = (
        "The class token's attention to the patches in the last block, averaged over the heads, on one scored image "
        f"from each of up to eight classes. Blue is no weight, and red is that map's largest. {left_out}"
    )
    yield Chart("attention", "Attention maps", text.strip(), [_panel(title, kept) for _, title, kept in shown], columns)


def _blended(picture: np.ndarray, weights: np.ndarray) -> np.ndarray:
    enlarged = np.array(Image.fromarray(weights).resize(picture.shape[1::-1], Image.Resampling.BILINEAR))
    colours = colormaps["turbo"](enlarged / max(enlarged.max(), 1e-12), bytes=True)[..., :3]
    return (0.55 * picture + 0.45 * colours).astype(np.uint8)


def _panel(title: str, kept: Arrays) -> Panel:
    def plot(axes: Axes) -> None:
        for at, (picture, weights, is_new) in enumerate(
            zip(kept["pictures"], kept["maps"], kept["is_new"], strict=True)
        ):
            row, column = divmod(at, _ACROSS)
            top = 1.22 * row
            axes.imshow(
                _blended(picture, weights), extent=(column, column + 0.97, top + 0.97, top), interpolation="none"
            )
            axes.text(column + 0.485, top + 1, "new" if is_new else "old", ha="center", va="top", size=7.5)
        axes.set(xlim=(0, _ACROSS), ylim=(2.44, 0), anchor="NW")
        axes.set_axis_off()

    return Panel(title, plot, height=136)
