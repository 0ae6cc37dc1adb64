"""Matplotlib's SVG files as parts of a page."""

import base64
import html
import io
import re

from PIL import Image

from harness.reporting.figures.model import FAINT, INK, PAPER

# Text has its angle brackets escaped, so these are made within tags alone and never touch it.
_EDITS = {
    INK: "var(--ink)",
    FAINT: "var(--rule)",
    PAPER: "var(--paper)",
    # Every file numbers its groups from one, and the page has its own font.
    r'(?<=<g) id="[^"]*"|font-family: [^;"]*;?': "",
}


def inline(svg: str, name: str) -> str:
    """The element takes the page's colours and width, and is read aloud as `name`."""
    ((view_box, body),) = re.findall(r'viewBox="([^"]*)".*?</defs>(.*)</svg>', svg, re.DOTALL)
    body = re.sub(r"\s*(<[^>]*>)", lambda found: _tag(found[1]), body)
    return f'<svg viewBox="{view_box}" role="img" aria-label="{html.escape(name)}">{body}</svg>'


def _tag(tag: str) -> str:
    if tag.startswith("<image"):
        return re.sub(r'image/png;base64,([^"]*)', lambda found: _as_jpeg(found[1]), tag)
    if tag.startswith("<path"):  # hundredths of a point are finer than a screen, and keep a large page small
        tag = re.sub(r"(?<=\.\d\d)\d+| \n(?=L)", "", tag)
    for old, new in _EDITS.items():
        tag = re.sub(old, new, tag)
    return tag


def _as_jpeg(png: str) -> str:
    """Matplotlib embeds a PNG, which for a photograph is several times as large."""
    content = io.BytesIO()
    Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB").save(content, "JPEG", quality=85)
    return f"image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
