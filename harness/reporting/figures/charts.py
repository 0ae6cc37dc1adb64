"""The figures that a recipe asks for, where its results can give them."""

from harness.reporting.analysis import Analysis
from harness.reporting.figures import curves
from harness.reporting.figures.forest import forests
from harness.reporting.figures.model import Chart, Forest
from harness.reporting.figures.sensitivity import sensitivities
from harness.reporting.figures.styles import Styles

MAKERS = {
    "forest": forests,
    "sensitivity": sensitivities,
    "spectrum": curves.spectra,
    "eigenvalues": curves.eigenvalues,
    "entropy": curves.entropy,
    "frobenius": curves.frobenius,
    "training": curves.training,
}


def charts(analysis: Analysis) -> list[Chart]:
    styles = Styles(analysis.cells)
    return [
        chart
        for name in analysis.recipe.report.figures
        for chart in MAKERS[name](analysis, styles)
        if any(isinstance(panel, Forest) or any(series.mean for series in panel.series) for panel in chart.panels)
    ]
