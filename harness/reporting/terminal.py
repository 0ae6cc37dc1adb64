"""The main table, for a terminal."""

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from harness.reporting.statistics import BETTER, WORSE
from harness.reporting.tables.model import Entry, Table
from harness.reporting.wording import printable

_MOST_ROWS = 300
_STYLES = {BETTER: "dark_cyan", WORSE: "dark_orange3"}


def main_table(tables: list[Table]) -> RenderableType:
    """The main tables, one data set under another so that they fit 80 columns."""
    parts: list[RenderableType] = []
    for table in tables:
        panels = table.panels(most_columns=1)
        rows = sum(len(block) for panel in panels for block in panel.blocks)
        if rows > _MOST_ROWS:
            parts.append(_text(f"{table.title}: its {rows:,} rows are too many for a terminal. See the page."))
            continue
        parts += map(_panel, panels)
        parts += (_text(text, "dim") for text in (table.caption, *table.notes))
    return Group(*parts)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _panel(table: Table) -> RichTable:
    title = _text(": ".join(filter(None, (table.title, *(group.title for group in table.groups)))), "bold")
    panel = RichTable(title=title, title_justify="left", box=box.HORIZONTALS, pad_edge=False, collapse_padding=True)
    panel.add_column(_text(table.corner), overflow="fold")
    for column in table.columns:
        panel.add_column(_text(column), justify="right", overflow="fold", max_width=17)
    for block in table.blocks:
        for row in block:
            label = _text(row.label if row.kind == "main" else f"  {row.label}")
            panel.add_row(label, *map(_entry, row.entries), style="dim" if row.kind == "aside" else "")
        panel.add_section()
    return panel


def _entry(entry: Entry) -> Text:
    text = _text(entry.text, "bold" if entry.bold else _STYLES.get(entry.verdict, ""))
    text.append("".join(f" {part}" for part in (entry.spread, entry.marks) if part))
    return Text("\n").join([text, *(_text(line, "dim") for line in (entry.detail, entry.remark) if line)])
