"""A page that shows each group, so that a person can judge it."""

import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

import pandas as pd
from PIL import ImageOps

from harness.data.decoding import in_rgb, opened
from harness.data.levels import Levels
from harness.reporting.grouping import grouped
from harness.reporting.page.page import templates

_SIDE = 112
# The page holds its pictures, at about 4 kB each.
_ON_THE_PAGE, _LEAST_IN_A_GROUP, _MOST_IN_A_GROUP = 3000, 6, 48
_EXAMPLES = 6


@dataclass(frozen=True)
class Thumbnail:
    content: bytes
    name: str
    confidence: float


@dataclass(frozen=True)
class Shelf:
    """One group. `strips` are rows of pictures under their headings."""

    name: str
    is_new: bool
    size: int
    strips: dict[str, list[Thumbnail]]


def gallery(assigned: pd.DataFrame, labelled: pd.DataFrame, summary: str, run_id: str, levels: Levels) -> bytes:
    """Both frames have the columns `name` (the file), `group`, `is_new`, `confidence` and `fits`. New groups lead."""
    groups = _by_group(assigned.sort_values("confidence", ascending=False, kind="stable"))
    examples = _by_group(labelled)
    names = list(dict.fromkeys([*groups, *examples]))
    room = min(max(_ON_THE_PAGE // len(names), _LEAST_IN_A_GROUP), _MOST_IN_A_GROUP)
    shelves = []
    with ThreadPoolExecutor() as pool:
        for name in names:
            members = groups.get(name, assigned[:0])
            strips = {"Your labelled examples": examples.get(name, labelled[:0])[:_EXAMPLES]} | _shown(members, room)
            pictures = {
                heading: list(pool.map(_thumbnail, rows.name, rows.confidence, repeat(levels)))
                for heading, rows in strips.items()
                if len(rows)
            }
            shelves.append(Shelf(name, name not in examples, len(members), pictures))
    shelves.sort(key=lambda shelf: (not shelf.is_new, -shelf.size, len(shelf.name), shelf.name))
    page = templates().get_template("gallery.html").render(shelves=shelves, summary=summary, run_id=run_id)
    return page.encode(errors="replace")


def _by_group(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    names = rows.group.tolist()
    return {name: rows.iloc[places] for name, places in grouped(range(len(names)), names.__getitem__).items()}


def _shown(members: pd.DataFrame, room: int) -> dict[str, pd.DataFrame]:
    """The doubtful ones are where a group goes wrong, so a large group shows both ends."""
    is_stray = members.fits.eq(False)
    fitting, strays = members[~is_stray], {"Far from every group": members[is_stray][:room]}
    if len(fitting) <= room:
        return {"From the most confident": fitting} | strays
    return {"The most confident": fitting[: room - room // 3], "The least confident": fitting[-(room // 3) :]} | strays


def _thumbnail(file: str, confidence: float, levels: Levels) -> Thumbnail:
    content = io.BytesIO()
    image = in_rgb(opened(Path(file).read_bytes()), upright=True, levels=levels)
    ImageOps.fit(image, (_SIDE, _SIDE)).save(content, "JPEG", quality=75)
    return Thumbnail(content.getvalue(), Path(file).name, confidence)
