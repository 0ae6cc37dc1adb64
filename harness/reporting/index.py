"""A page that lists the reports in a folder. It is made from their own pages, so it keeps no state."""

import html
import os
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from harness.errors import InputError, Problem
from harness.reporting.page.page import templates
from harness.utils.files import replacing

PAGE = "index.html"
DEFAULT_FOLDER = Path("reports")
_MARK = '<meta name="generator" content="bia-harness index">'
_OPENING_BYTES = 65536
_MOST_ROUNDS = 20


@dataclass(frozen=True)
class Listing:
    folder: str
    link: str
    written: datetime
    name: str
    tag: str
    size: str
    verdict: str
    is_alarming: bool
    finding: str


def is_index(page: Path) -> bool:
    return _MARK in _opening(page)[:1000]


def refresh_index(report: Path) -> None:
    """After a report is written. Outside ./reports, only an index that is already there is ours to touch."""
    folder = Path(os.path.abspath(report)).parent  # noqa: PTH100 (a linked report belongs where its link is)
    page = folder / PAGE
    if is_index(page) or (folder.resolve() == DEFAULT_FOLDER.resolve() and not os.path.lexists(page)):
        write_index(folder)


def write_index(folder: Path) -> list[Listing]:
    page = folder / PAGE
    if not folder.is_dir():
        raise InputError(Problem(f"there is no folder {folder}", "Name the folder that holds the reports' folders."))
    if os.path.lexists(page) and not is_index(page):
        fix = "Move it away, or name the folder that holds the reports' folders."
        raise InputError(Problem(f"{page} is not an index of reports, and has been left as it is", fix))
    try:
        listings = _listings(folder)
        # No lock is needed: whoever writes last looks again afterwards, and so sees every other writer's report.
        for _ in range(_MOST_ROUNDS):
            text = templates().get_template("index.html").render(mark=_MARK, reports=listings)
            with replacing(page) as partial:
                partial.write_bytes(text.encode(errors="replace"))
            written, listings = listings, _listings(folder)
            if written == listings:
                break
    except OSError as error:
        raise InputError(Problem(f"cannot write {page}: {error.strerror}")) from None
    return listings


def _listings(folder: Path) -> list[Listing]:
    found = filter(None, map(_listing, sorted(folder.iterdir())))
    return sorted(found, key=lambda listing: listing.written, reverse=True)


def _listing(report: Path) -> Listing | None:
    opening = _opening(report / PAGE)
    if " · bia-harness report</title>" not in opening:
        return None

    def text_after(start: str) -> str:
        found = re.search(f"{start}([^<]*)", opening)
        return html.unescape(found[1]) if found else ""

    return Listing(
        folder=report.name,
        link=f"./{quote(os.fsencode(report.name))}/{PAGE}",
        written=datetime.fromtimestamp((report / PAGE).stat().st_mtime, UTC),
        name=text_after("<h1>"),
        tag=text_after('<b id="tag">'),
        size=text_after(r'<p class="size">(?=\d)'),
        verdict=text_after('<p class="verdict[^>]*>'),
        is_alarming='<p class="verdict worse">' in opening,
        finding=text_after('<p id="finding">(?:<strong>)?') + text_after('<p id="finding"><strong>[^<]*</strong>'),
    )


def _opening(page: Path) -> str:
    try:
        with page.open("rb") as file:
            return file.read(_OPENING_BYTES).decode(errors="replace")
    except OSError:
        return ""
