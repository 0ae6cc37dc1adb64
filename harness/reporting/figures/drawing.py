"""A chart as a PDF for papers, and as a picture for each panel, which a page can wrap to any width."""

from dataclasses import dataclass

from harness.reporting.figures.layout import pictures
from harness.reporting.figures.marks import Picture
from harness.reporting.figures.model import Chart
from harness.reporting.figures.pdf import to_pdf


@dataclass(frozen=True)
class Drawing:
    chart: Chart
    pictures: list[Picture]
    pdf: bytes


def draw(chart: Chart) -> Drawing:
    panels = pictures(chart.panels)
    return Drawing(chart, panels, to_pdf(chart, panels))
