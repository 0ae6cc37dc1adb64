"""The page, in real Chromium."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.reporting.report import write_report
from harness.reporting.wording import printable
from tests.reporting.made_up import HOSTILE, recipe_of, results_of
from tests.reporting.reading import written
from tests.reporting.test_layout import study

FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser(program):
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def visit(browser):
    """Opens a report. Whatever the test then does must raise no error or dialog, and ask for nothing."""
    context, noise = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"]), []

    def open_page(report):
        page = context.new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happening: noise.append(happening))
        page.on("request", lambda request: request.url == report.page.as_uri() or noise.append(request))
        page.goto(report.page.as_uri())
        return page

    yield open_page
    context.close()
    assert noise == []


@pytest.fixture
def page(visit, full_report):
    return visit(full_report)


def column(page, heading):
    index = page.locator("#runs th").all_inner_texts().index(heading)
    return page.locator(f"#runs tbody tr:visible td:nth-child({index + 1})").all_inner_texts()


def test_the_page_opens_with_the_finding_and_the_main_table(page, full_report):
    assert page.inner_text("#finding").split() == full_report.finding.split()
    assert "the baseline on birds" in page.inner_text("#finding strong")
    parts = ["#finding", "#warnings", "#table-main", "#figure-forest", "#runs", "#reproduce"]
    tops = [page.locator(part).bounding_box()["y"] for part in parts]
    assert tops == sorted(tops)


def test_names_stay_text(page):
    assert page.locator("script").count() == 1
    assert page.text_content("h1") == HOSTILE
    assert printable(HOSTILE) in page.text_content("#warnings")
    for part in ("#table-main", "#figure-forest .panels", "#figure-spectrum .legend", "#runs"):
        assert "<script>alert(1)" in page.text_content(part)


def test_runs_sort_by_number_with_gaps_last(page):
    for descending in (False, True):
        page.get_by_role("button", name="Entropy").click()
        assert page.locator("#runs [aria-sort]").get_attribute("aria-sort") == (
            "descending" if descending else "ascending"
        )
        *numbers, gap = (float(text or "nan") for text in column(page, "Entropy"))
        assert numbers == sorted(numbers, reverse=descending)
        assert str(gap) == "nan"


def test_runs_filter_by_every_word(page):
    page.fill("#filter", "sptnet FAILED")
    assert column(page, "Seed") == ["2"]
    assert page.inner_text("#shown") == "1 of 24"
    page.fill("#filter", "")
    assert len(column(page, "Seed")) == 24


@pytest.mark.parametrize("clipboard_api", [True, False])
def test_each_table_copies_its_latex_file(page, full_report, clipboard_api):
    if not clipboard_api:
        page.evaluate("() => { navigator.clipboard.writeText = undefined }")
    files = sorted(full_report.page.parent.glob("tables/*.tex"))
    assert page.locator("figure.table").count() == len(files)
    for file in files if clipboard_api else files[:1]:
        button = page.locator(f"#table-{file.stem} .copy")
        button.click()
        expect(button).to_have_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == file.read_text()


def test_the_runs_copy_as_latex_too(page):
    page.click("#runs .copy")
    expect(page.locator("#runs .copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()").count("& finished") == 23


def test_a_phone_needs_no_sideways_scrolling_and_figures_stay_legible(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("Math.min(...[...document.querySelectorAll('.panels svg')].map(s => s.clientWidth))") > 300


@pytest.mark.parametrize(
    ("media", "scheme", "dark"), [("screen", "light", False), ("screen", "dark", True), ("print", "dark", False)]
)
def test_page_and_figures_follow_dark_mode_except_in_print(page, media, scheme, dark):
    page.emulate_media(media=media, color_scheme=scheme)

    def is_dark(selector, style):
        return page.eval_on_selector(selector, f"one => getComputedStyle(one).{style}.match(/\\d+/)[0] < 128")

    assert is_dark("body", "backgroundColor") == dark
    assert is_dark(".panels text", "fill") != dark
    assert page.locator("#filter").is_visible() == (media == "screen")


@pytest.mark.slow
def test_the_studys_main_table_fills_one_laptop_screen(visit, tmp_path, monkeypatch):
    monkeypatch.setenv("BIA_DATA", "/data")
    page = visit(written(study(), tmp_path).report)
    page.set_viewport_size({"width": 1366, "height": 768})
    table, room = (page.locator(part).bounding_box() for part in ("#table-main table", "#summary"))
    assert table["height"] < 700
    assert table["width"] == room["width"]


@pytest.mark.slow
def test_runs_link_to_the_server_without_its_password(visit, tmp_path):
    recipe = recipe_of()
    url = "http://{}localhost:5000/#/experiments/1/runs/abc"
    results = [replace(result, url=url.format("ann:secret@")) for result in results_of(recipe, tmp_path / "runs")]
    recipe = replace(recipe, source=str(tmp_path / "my recipe.yaml"), overrides=["seeds=[0, 1]"])
    page = visit(write_report(recipe, results, tmp_path))
    assert page.locator("#runs a").first.get_attribute("href") == url.format("")
    assert page.inner_text("#reproduce pre") == "bia run 'my recipe.yaml' 'seeds=[0, 1]'"
