"""Tables in GitHub's Markdown."""

import html
import re

from harness.reporting.tables.model import Entry, Table
from harness.reporting.wording import printable


def escape(text: str) -> str:
    """For use within a line: no line of ours begins with a user's text."""
    return re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", html.escape(printable(text), quote=False))


def to_markdown(table: Table) -> str:
    headings = [f"{group.title} {column}".strip() for group in table.groups for column in group.columns]
    lines = [[escape(text) for text in (table.corner, *headings)], [":--", *["--:"] * len(headings)]]
    lines += [[escape(row.label), *map(_entry, row.entries)] for block in table.blocks for row in block]
    body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    caption = f"**{escape(table.title)}.** {escape(table.caption)}"
    return "\n\n".join([caption, body, *map(escape, table.notes)]) + "\n"


def _entry(entry: Entry) -> str:
    text = f"**{escape(entry.text)}**" if entry.bold else escape(entry.text)
    detail = entry.detail if entry.detail.startswith("[") else entry.detail and f"({entry.detail})"
    return " ".join(filter(None, (text, *map(escape, (entry.spread, entry.marks, detail)))))
