"""Filling in the page's template."""

from base64 import b64encode
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from harness.reporting.analysis import Analysis
from harness.reporting.figures.drawing import Drawing
from harness.reporting.formats.labels import label_prefix
from harness.reporting.formats.latex import to_latex
from harness.reporting.page import provenance
from harness.reporting.page.runs import runs_listing
from harness.reporting.page.svg import inline
from harness.reporting.section import Section
from harness.reporting.tables.model import Table
from harness.utils.text import count


def _base64(content: bytes) -> str:
    return b64encode(content).decode()


@cache
def templates() -> Environment:
    loader = FileSystemLoader(Path(__file__).parent)
    found = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    found.filters |= {"latex": to_latex, "counted": count, "inline": inline, "base64": _base64}
    return found


def page(
    analysis: Analysis,
    finding: list[str],
    warnings: list[str],
    leading_tables: list[Table],
    drawings: list[Drawing],
    other_tables: list[Table],
    sections: list[tuple[Section, list[Drawing]]],
) -> str:
    return (
        templates()
        .get_template("page.html")
        .render(
            name=analysis.recipe.name,
            cells=len(analysis.cells),
            tag=analysis.recipe.tag,
            label_prefix=label_prefix(analysis.recipe),
            finding=finding,
            warnings=warnings,
            leading_tables=leading_tables,
            drawings=drawings,
            other_tables=other_tables,
            sections=sections,
            runs=runs_listing(analysis),
            command=provenance.command(analysis.recipe),
            recorded=provenance.recorded(analysis),
            shared_settings=provenance.shared_settings(analysis),
        )
    )
