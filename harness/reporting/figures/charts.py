"""The figures that a recipe asks for, where its results can give them."""

from harness.reporting.analysis import Analysis
from harness.reporting.figures import curves
from harness.reporting.figures.forest import forests
from harness.reporting.figures.model import Chart
from harness.reporting.figures.regions import regions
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
    "phases": curves.phases,
    "regions": regions,
}


def charts(analysis: Analysis) -> list[Chart]:
    styles = Styles(analysis.cells)
    return [
        chart for name in analysis.recipe.report.figures for chart in MAKERS[name](analysis, styles) if chart.has_data
    ]
