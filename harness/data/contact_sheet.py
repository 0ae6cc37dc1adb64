"""A picture of some images of each class, as the model will see them."""

import math
from collections.abc import Mapping
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from harness.data.cropping import squares
from harness.data.images import Images

MOST_CLASSES = 200
_SIDE, _GAP, _CAPTION, _ACROSS = 96, 3, 22, 12
# Up to this many classes get a whole row each.
_FEW_CLASSES, _PICTURES_OF_MANY = 12, 3


def contact_sheet(images: Images, classes: Mapping[str, np.ndarray], image_size: int) -> Image.Image:
    """`classes` has the indices of each class's images. The pictures are taken from its first to its last."""
    shown = list(classes.items())[:MOST_CLASSES]
    pictures = _ACROSS if len(shown) <= _FEW_CLASSES else _PICTURES_OF_MANY
    across = _ACROSS // pictures
    width, height = pictures * (_SIDE + _GAP) + 4 * _GAP, _SIDE + _CAPTION
    sheet = Image.new("RGB", (across * width + 4 * _GAP, math.ceil(len(shown) / across) * height + 4 * _GAP), "white")
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 13)
    for place, (name, members) in enumerate(shown):
        strip = Image.new("RGB", (width - 4 * _GAP, height), "white")
        draw = ImageDraw.Draw(strip)
        draw.text((0, 5), f"{' '.join(name.split()):.32} ({len(members):,})", "black", font)
        picked = members[np.linspace(0, len(members) - 1, min(pictures, len(members))).round().astype(int)]
        for column, index in enumerate(picked):
            view, left = Image.fromarray(squares(images.open(index), image_size)[0]), column * (_SIDE + _GAP)
            strip.paste(view.resize((_SIDE, _SIDE)), (left, _CAPTION))
            draw.rectangle((left, _CAPTION, left + _SIDE - 1, height - 1), outline="silver")  # a white image must show
        sheet.paste(strip, (place % across * width + 4 * _GAP, place // across * height))
    return sheet
