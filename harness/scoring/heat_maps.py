"""Where in an image RAPL's strongest regions respond. The authors released no code for this figure."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, interpolate

from harness.backbones.inputs import Inputs
from harness.data.images import Images
from harness.data.views import centre_crops
from harness.methods.regions import region_of_channels

_CLASSES, _REGIONS = 8, 15
_TILE = 160
# A patch whose colours vary less than this, on a scale of 0 to 1, is blank margin.
_BLANK = 0.01


def examples(truth: np.ndarray, known_classes: int) -> dict[int, np.ndarray]:
    """Two images each of the first old and the first new classes, half and half where there are enough."""
    classes, sizes = np.unique(truth[truth >= 0], return_counts=True)
    usable = classes[sizes > 1]
    old, new = usable[usable < known_classes], usable[usable >= known_classes]
    old = old[: max(_CLASSES // 2, _CLASSES - len(new))]
    return {int(label): np.flatnonzero(truth == label)[:2] for label in [*old, *new][:_CLASSES]}


def heat(maps: Tensor, pixels: Tensor) -> Tensor:
    """From one image's map, channels × rows × columns, and its pixels, 3 × height × width, from 0 to 1."""
    channels, rows, columns = maps.shape
    regions, grid = region_of_channels(channels, rows * columns), (rows, columns)
    scores = torch.zeros(rows * columns).scatter_reduce(0, regions, maps.amax((1, 2)), "amax", include_self=False)
    spreads = adaptive_avg_pool2d(pixels.square(), grid) - adaptive_avg_pool2d(pixels, grid).square()
    is_blank = (spreads < _BLANK**2).all(0).flatten()
    ranked = scores.argsort(descending=True, stable=True)
    chosen = ranked[~is_blank[ranked]][:_REGIONS]
    if not len(chosen):
        return torch.zeros(pixels.shape[1:])
    enlarged = interpolate(maps[torch.isin(regions, chosen)].mean(0)[None, None], pixels.shape[1:], mode="bilinear")[
        0, 0
    ]
    return (enlarged - enlarged.min()) / (enlarged.max() - enlarged.min()).clamp_min(1e-12)


def heat_maps(method: Any, images: Images, columns: list[np.ndarray]) -> Image.Image | None:
    """A column for each pair of images, each blended with its heat. None if the map has too few channels."""
    from matplotlib import colormaps

    backbone = method.trunk.backbone
    channels, rows, across = backbone.map_shape
    if not columns or channels < rows * across:
        return None
    sheet = Image.new("RGB", (_TILE * len(columns), 2 * _TILE))
    for column, pair in enumerate(columns):
        crops = centre_crops(map(images.open, pair), backbone.image_size)
        inputs = Inputs(method.trunk(backbone.normalised(crops.to(method.task.labels.device))))
        for row, (maps, crop) in enumerate(zip(method.tail.maps(inputs).cpu(), crops, strict=True)):
            colours = colormaps["turbo"](heat(maps, crop.permute(2, 0, 1) / 255).numpy(), bytes=True)[..., :3]
            blended = Image.blend(Image.fromarray(crop.numpy()), Image.fromarray(colours), 0.5)
            sheet.paste(blended.resize((_TILE, _TILE), Image.Resampling.BICUBIC), (column * _TILE, row * _TILE))
    return sheet
