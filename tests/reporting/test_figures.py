import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.reporting.analysis import analyse
from harness.reporting.figures.charts import charts
from harness.reporting.figures.layout import pictures
from harness.reporting.figures.model import Lines, Series, Style
from tests.reporting.made_up import recipe_of, results_of
from tests.reporting.reading import Written


def charts_of(folder, *accuracy, **entries):
    recipe = recipe_of(**{"report": {}} | entries)
    return {chart.name: chart for chart in charts(analyse(recipe, results_of(recipe, folder, *accuracy)))}


def test_a_sweep_is_drawn_in_order_with_its_band_and_the_baseline(tmp_path):
    grid = {"regularizer": ["none", "bia"], "regularizer.weight": [4, 1, 2]}
    found = charts_of(tmp_path, lambda run: 50.0 + run.seed + sum(term.weight for term in run.terms), grid=grid)
    baseline, bia = found["accuracy-by-regularizer-weight"].panels[0].series
    assert (baseline.x, baseline.mean, baseline.sd) == ([], [51], [1])
    assert (bia.x, bia.mean, bia.sd) == ([1, 2, 4], [52, 53, 55], [1, 1, 1])
    assert [one.difference.delta for one in found["forest"].panels[0].intervals] == [4, 1, 2]


def test_curves_are_the_mean_and_deviation_over_finished_seeds(tmp_path):
    chart = charts_of(tmp_path, lambda run: [40.0, 44.0, "diverged"][run.seed], grid={})["training"]
    ((accuracy,), (loss,)) = (panel.series for panel in chart.panels)
    assert (accuracy.x, loss.x) == ([2, 4], [1, 2, 3, 4])
    assert (accuracy.mean[-1], accuracy.sd[-1]) == pytest.approx((42, np.std([40, 44], ddof=1)))


def test_each_regularizer_keeps_one_colour_of_its_own(tmp_path):
    found = charts_of(tmp_path, grid={"regularizer": ["vicreg", "none", "bia"], "train.batch_size": [32, 64]})
    assert len(found) == 7
    colours = {(label, style.colour) for chart in found.values() for label, style in chart.legend.items()}
    assert len(colours) == len({colour for _, colour in colours}) == 3
    assert [len(panel.series) for panel in found["eigenvalues"].panels] == [10] * 6


def test_figures_can_be_chosen_and_untrained_methods_have_no_curves(tmp_path):
    found = charts_of(tmp_path, method="kmeans", grid={}, report={"figures": ["training", "spectrum"]})
    assert list(found) == ["spectrum"]


def test_a_figure_says_when_it_has_no_room_for_every_setting(tmp_path):
    grid = {"method": ["simgcd", "cms"], "train.batch_size": list(range(2, 22))}
    chart = charts_of(tmp_path, grid=grid, seeds=[0], report={"figures": "training"})["training"]
    assert "room for 18 of 40 settings" in chart.caption
    assert sum("CMS" in panel.title for panel in chart.panels) == 18


@given(st.lists(st.integers(1, 10**6).map(lambda n: n / 10**4), min_size=1, max_size=6), st.booleans())
def test_lines_lie_inside_their_panel_and_agree_with_its_ticks(values, log):
    series = Series("one", Style("#0072b2"), range(1, len(values) + 1), values)
    (picture,) = pictures([Lines("title", "x", "y", [series], log_y=log)])
    assert all(
        ((shape.points >= 0) & (shape.points <= (picture.width, picture.height))).all() for shape in picture.shapes
    )
    ticks = [float(label.text.replace("−", "-")) for label in picture.labels if label.anchor == "end"]
    heights = [shape.points[0, 1] for shape in picture.shapes[: len(ticks)]]
    straighten = np.log if log else np.asarray
    line = next(shape for shape in picture.shapes if shape.stroke == series.style.colour)
    assert np.polyval(np.polyfit(straighten(ticks), heights, 1), straighten(values)) == pytest.approx(
        line.points[:, 1], abs=0.1
    )


def test_pdfs_embed_real_fonts_and_keep_names_as_text(full_report, program):
    folder = full_report.page.parent / "figures"
    assert {"forest", "spectrum", "eigenvalues", "entropy", "frobenius", "training"} < Written(full_report).names(
        "figures"
    )
    assert not any(b"/Type3" in path.read_bytes() for path in folder.iterdir())
    text = subprocess.run([program("pdftotext"), folder / "spectrum.pdf", "-"], capture_output=True, check=True).stdout
    assert "$\\x{ & 50%_#^~" in text.decode()
