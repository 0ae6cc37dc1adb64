import re
import subprocess
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

from harness.reporting.analysis import analyse
from harness.reporting.figures.charts import charts
from harness.reporting.figures.drawing import draw
from harness.reporting.figures.lines import Series, lines_panel
from harness.reporting.figures.model import INK, Chart, Panel, Style
from harness.reporting.page.svg import inline
from tests.reporting.made_up import recipe_of, results_of
from tests.reporting.reading import Written


def charts_of(folder, *accuracy, **entries):
    recipe = recipe_of(**{"report": {}} | entries)
    return {chart.name: chart for chart in charts(analyse(recipe, results_of(recipe, folder, *accuracy)))}


def plotted(panel):
    axes = Figure().add_subplot()
    panel.plot(axes)
    return axes


def band(axes, x):
    (outline,) = axes.collections[0].get_paths()
    return sorted({y for at, y in outline.vertices if at == x})


def line_panel(values, title="title", label="one", **options):
    series = Series(label, Style("#0072b2"), options.get("x_ticks") or range(1, len(values) + 1), values)
    return lines_panel(title, "x", "y", [series], **options)


def drawn(*panels):
    return draw(Chart("name", "title", "caption", panels))


def tick_labels(svg, axis):
    groups = ElementTree.fromstring(svg).iter()
    ticks = ("".join(group.itertext()).strip() for group in groups if group.get("id", "").startswith(f"{axis}tick"))
    return list(filter(None, ticks))


def test_a_sweep_is_drawn_in_order_with_its_band_and_the_baseline(tmp_path):
    grid = {"regularizer": ["none", "bia"], "regularizer.weight": [4, 1, 2]}
    found = charts_of(tmp_path, lambda run: 50.0 + run.seed + sum(term.weight for term in run.terms), grid=grid)
    axes = plotted(found["accuracy-by-regularizer-weight"].panels[0])
    baseline, bia = axes.lines
    assert list(baseline.get_ydata()) == [51, 51]
    assert bia.get_xydata().tolist() == [[1, 52], [2, 53], [4, 55]]
    assert band(axes, 4) == [54, 56]
    assert axes.get_xscale() == "log"
    dots = [line for line in plotted(found["forest"].panels[0]).lines if line.get_marker() == "o"]
    assert [dot.get_xdata()[0] for dot in dots] == [4, 1, 2]


def test_curves_are_the_mean_and_deviation_over_finished_seeds(tmp_path):
    chart = charts_of(tmp_path, lambda run: [40.0, 44.0, "diverged"][run.seed], grid={})["training"]
    accuracy, loss = map(plotted, chart.panels)
    assert list(accuracy.lines[0].get_xdata()) == [2, 4]
    assert list(loss.lines[0].get_xdata()) == [1, 2, 3, 4]
    assert accuracy.lines[0].get_ydata()[-1] == pytest.approx(42)
    assert band(accuracy, 4) == pytest.approx(42 + np.std([40, 44], ddof=1) * np.array([-1, 1]))


def test_each_regularizer_keeps_one_colour_of_its_own(tmp_path):
    found = charts_of(tmp_path, grid={"regularizer": ["vicreg", "none", "bia"], "train.batch_size": [32, 64]})
    assert len(found) == 7
    colours = {(label, style.colour) for chart in found.values() for label, style in chart.legend.items()}
    assert len(colours) == len({colour for _, colour in colours}) == 3
    assert [len(plotted(panel).lines) for panel in found["eigenvalues"].panels] == [10] * 6


def test_figures_can_be_chosen_and_untrained_methods_have_no_curves(tmp_path):
    found = charts_of(tmp_path, method="kmeans", grid={}, report={"figures": ["training", "spectrum"]})
    assert list(found) == ["spectrum"]


def test_a_figure_says_when_it_has_no_room_for_every_setting(tmp_path):
    grid = {"method": ["simgcd", "cms"], "train.batch_size": list(range(2, 22))}
    chart = charts_of(tmp_path, grid=grid, seeds=[0], report={"figures": "training"})["training"]
    assert "room for 18 of 20 settings" in chart.caption
    assert len(chart.panels) == 36


def test_the_curves_of_different_methods_share_a_panel(tmp_path):
    grid = {"dataset.label_noise": [0, 0.3], "method": ["simgcd", "cms"], "regularizer": ["none", "bia"]}
    found = charts_of(tmp_path, lambda run: len(run.method.name) + len(run.terms), grid=grid, seeds=[0])["training"]
    assert [panel.title for panel in found.panels[::2]] == ["Digits, label noise 0", "Digits, label noise 0.3"]
    assert list(found.legend) == ["SimGCD", "SimGCD + BIA", "CMS", "CMS + BIA"]
    assert len(set(found.legend.values())) == 4
    assert [line.get_ydata()[-1] for line in plotted(found.panels[0]).lines] == [6, 7, 3, 4]


def test_crowded_methods_share_a_panel_of_their_baselines(tmp_path):
    grid = {"method": ["simgcd", "cms"], "regularizer": ["bia", "none"], "regularizer.weight": [1, 2, 3, 4]}
    shared, *own = charts_of(tmp_path, grid=grid, seeds=[0], report={"figures": "training"})["training"].panels[::2]
    assert list(shared.legend) == ["SimGCD", "CMS"]
    assert [(panel.title, len(panel.legend)) for panel in own] == [("Digits, SimGCD", 5), ("Digits, CMS", 5)]


@pytest.mark.parametrize(
    ("values", "labels"), [([1e-6, 2e-4], ["1e−6", "1e−5", "0.0001"]), ([0.1, 1], ["0.1", "0.2", "0.5", "1"])]
)
def test_a_log_scale_has_plain_numbers(values, labels):
    assert tick_labels(drawn(line_panel(values, y_scale="log")).svgs[0], "y") == labels


def test_swept_values_that_would_run_together_lose_their_labels():
    (svg,) = drawn(line_panel([1, 2, 3, 4], x_ticks=[0, 0.001, 0.5, 1])).svgs
    assert tick_labels(svg, "x") == ["0", "0.5", "1"]


def test_a_swept_value_without_a_result_keeps_its_tick():
    panel = lines_panel("title", "x", "y", [Series("one", Style("#0072b2"), [1, 2], [5, 6])], x_ticks=[1, 2, 3])
    assert tick_labels(drawn(panel).svgs[0], "x") == ["1", "2", "3"]


def test_a_group_shares_its_y_axis_from_page_to_page():
    low, high, alone = (line_panel([at, at + 1], y_group=group) for at, group in ((1, "a"), (90, "a"), (1, None)))
    drawing = draw(Chart("name", "title", "caption", [low, alone, Panel("tall", lambda _: None, height=400), high], 1))
    first, second, _, last = (tick_labels(svg, "y") for svg in drawing.svgs)
    assert first == last != second
    assert len(re.findall(rb"/Type /Page\b", drawing.pdf)) == 2


def test_a_panel_says_that_nothing_was_recorded():
    with_line, without = drawn(line_panel([1]), line_panel([])).svgs
    assert "y: not recorded" in without
    assert "not recorded" not in with_line


def test_the_page_takes_its_colours_without_touching_text():
    title = f'<g id="a"> {INK} 1.23456 $x$'
    element = ElementTree.fromstring(inline(drawn(line_panel([1, 2], title)).svgs[0], '"<').replace("xlink:", ""))
    assert element.get("aria-label") == '"<'
    assert "var(--ink)" in next(text for text in element.iter("text") if text.text == title).get("style")


def test_a_drawing_neither_reads_nor_changes_matplotlibs_settings():
    usual = drawn(line_panel([1, 2]))
    with matplotlib.rc_context({"text.usetex": True, "lines.linewidth": 9, "savefig.bbox": "tight"}):
        before = matplotlib.rcParams.copy()
        again = drawn(line_panel([1, 2]))
        assert dict.items(matplotlib.rcParams) == dict.items(before)
    assert (again.pdf, inline(again.svgs[0], "")) == (usual.pdf, inline(usual.svgs[0], ""))


def test_a_label_may_start_with_an_underscore(program):
    pdf = drawn(line_panel([1, 2], label="_mine")).pdf
    assert b"_mine" in subprocess.check_output([program("pdftotext"), "-", "-"], input=pdf)


@pytest.mark.slow
def test_pdfs_embed_real_fonts_and_keep_names_as_text(full_report, program):
    folder = full_report.page.parent / "figures"
    assert {"forest", "spectrum", "eigenvalues", "entropy", "frobenius", "training"} < Written(full_report).names(
        "figures"
    )
    assert not any(b"/Type3" in path.read_bytes() for path in folder.iterdir())
    text = subprocess.run([program("pdftotext"), folder / "spectrum.pdf", "-"], capture_output=True, check=True).stdout
    assert "$\\x{ & 50%_#^~" in text.decode()
