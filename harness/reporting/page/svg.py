"""A picture's shapes in the terms of SVG."""

import base64

import numpy as np

from harness.reporting.figures.marks import FAINT, INK, PAPER, Shape

_OF_THE_PAGE = {"": "none", INK: "var(--ink)", FAINT: "var(--rule)", PAPER: "var(--paper)"}


def path_data(shape: Shape) -> str:
    """Steps of whole tenths of a point, which are finer than a screen and keep a large page small."""
    tenths = np.rint(shape.points * 10).astype(int)
    steps = " ".join(map(str, np.diff(tenths, axis=0, prepend=0).ravel().tolist()))
    return f"m{steps.replace(' -', '-')}{'z' if shape.fill else ''}"


def jpeg_address(content: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(content).decode()}"


def paint(colour: str) -> str:
    return _OF_THE_PAGE.get(colour, colour)
