"""Bringing images of more than 8 bits down to 8, by one scale for a whole data set."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

# For each type of number, the values that are shown as black and as white.
Levels = Mapping[str, Sequence[float]]
# The high byte of 16 bits, and other numbers as they stand. A digest or a record that names no levels means these.
PLAIN_LEVELS: Levels = {"uint16": [0, 2**16], "int32": [0, 2**8], "float32": [0, 2**8]}
# Floats up to 1, and 8, 10, 12, 14 and 16 bits.
_USUAL_WHITES = (1, 2**8, 2**10, 2**12, 2**14, 2**16)
# A usual range is kept if the values span this share of it, which leaves 32 shades.
_LEAST_SHARE = 1 / 8


class Span(NamedTuple):
    """The least and the greatest finite value of a deep image."""

    number_type: str
    least: float
    greatest: float


def number_type(image: Image.Image) -> str | None:
    """An image of 8 bits has none."""
    return "uint16" if image.mode.startswith("I;16") else {"I": "int32", "F": "float32"}.get(image.mode)


def span_of(image: Image.Image) -> Span | None:
    if not (kind := number_type(image)):
        return None
    values = np.asarray(image)
    finite = values[np.isfinite(values)]
    return Span(kind, float(finite.min()), float(finite.max())) if finite.size else Span(kind, 0.0, 0.0)


def levels_for(spans: Iterable[Span | None]) -> Levels:
    """The images of one number type share their levels, so that a dim one stays dimmer than the others."""
    found: dict[str, list[float]] = {}
    for span in filter(None, spans):
        found.setdefault(span.number_type, []).extend((span.least, span.greatest))
    return {kind: _black_and_white(min(ends), max(ends)) for kind, ends in found.items()}


def black_and_white(span: Span, levels: Levels) -> Sequence[float]:
    """An image of a type that the data set lacks is scaled by its own values."""
    return levels.get(span.number_type) or _black_and_white(span.least, span.greatest)


def in_8_bits(image: Image.Image, levels: Levels) -> Image.Image:
    """Values beyond the levels are clipped, and NaN is black."""
    if not (span := span_of(image)):
        return image
    black, white = black_and_white(span, levels)
    shades = (np.asarray(image, dtype=np.float64) - black) * (256 / (white - black))
    return Image.fromarray(np.nan_to_num(shades.clip(0, 255, out=shades), copy=False).astype(np.uint8))


def _black_and_white(least: float, greatest: float) -> list[float]:
    white = next((white for white in _USUAL_WHITES if greatest < white or greatest == white == 1), None)
    if white and least >= 0 and (least == greatest or greatest - least >= _LEAST_SHARE * white):
        return [0.0, float(white)]
    return [least, greatest if greatest > least else least + abs(least)]
