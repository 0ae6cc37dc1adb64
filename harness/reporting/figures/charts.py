"""The figures that a recipe asks for, where its results can give them."""

from harness.reporting.analysis import Analysis
from harness.reporting.figures import curves
from harness.reporting.figures.attention import attention
from harness.reporting.figures.classes import gains_and_losses
from harness.reporting.figures.feature_map import feature_maps
from harness.reporting.figures.forest import forests
from harness.reporting.figures.mistakes import confusion, sizes
from harness.reporting.figures.model import Chart
from harness.reporting.figures.regions import regions
from harness.reporting.figures.sensitivity import sensitivities
from harness.reporting.figures.shares import gradient_shares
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
    "confusion": confusion,
    "sizes": sizes,
    "shares": gradient_shares,
    "map": feature_maps,
    "classes": gains_and_losses,
    "attention": attention,
}


def charts(analysis: Analysis) -> list[Chart]:
    styles = Styles(analysis.cells)
    return [
        chart for name in analysis.recipe.report.figures for chart in MAKERS[name](analysis, styles) if chart.has_data
    ]
