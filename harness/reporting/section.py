"""A part of a report that does not come from the recipe's own runs."""

from dataclasses import dataclass, field

from harness.reporting.figures.model import Chart
from harness.reporting.tables.model import Table


@dataclass(frozen=True)
class Section:
    """`name` is its anchor on the page. `texts` are more files for the report's folder, by their names.

    A `verdict` stands at the top of the page and in the index of reports.
    """

    name: str
    title: str
    paragraphs: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    texts: dict[str, str] = field(default_factory=dict)
    verdict: str = ""
    is_alarming: bool = False

    @property
    def has_body(self) -> bool:
        return bool(self.paragraphs or self.tables or self.charts)
