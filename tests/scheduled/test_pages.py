"""The trend and the index of reports, in real Chromium."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from harness.recipe import load_recipe
from harness.reporting.publishing import publish
from harness.scheduled import choosing
from harness.scheduled.limits import PREVIOUS, Limits
from harness.store.store import Store
from tests.programs import program
from tests.reporting.made_up import HOSTILE, noisy_accuracy
from tests.reporting.test_page import FLAGS
from tests.scheduled.nights import RECIPE, in_bia, night, write_recipe

TAGS = ["v1.9", "a@b/c+d:é_1", "v1.10"]


@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def page(browser):
    """On a phone. It must raise no error or dialog."""
    opened, noise = browser.new_page(offline=True, viewport={"width": 360, "height": 700}), []
    for event in ("console", "pageerror", "dialog"):
        opened.on(event, lambda happening: noise.append(happening))
    yield opened
    assert opened.evaluate("document.documentElement.scrollWidth") == 360
    opened.close()
    assert noise == []


def three_nights(**entries):
    write_recipe(**entries)
    night(TAGS[0], in_bia("failed", seed=0))
    night(TAGS[1])
    night(TAGS[2], in_bia(-10), seconds=lambda run: 90)


def column(page, table, number):
    return page.locator(f"#table-{table} tbody tr > :nth-child({number})").all_inner_texts()


def test_the_report_shows_the_verdict_and_the_trend(project, page):
    three_nights(name=HOSTILE, report={}, grid={"regularizer": ["none", {"name": "bia", "label": HOSTILE}]})
    recipe, store = load_recipe(RECIPE).tagged(TAGS[2]), Store("runs")
    verdict = choosing.compare(recipe, store, TAGS[2], PREVIOUS, Limits())
    page.goto(publish(recipe, store, project / "out", [verdict.section])[1].page.as_uri())

    assert page.text_content(".verdict.worse") == verdict.sentence
    assert "<script>alert(1)" in verdict.sentence
    assert page.locator("script").count() == 1
    assert column(page, "compared-accuracy", 4) == ["0.0", "−10.0", "−5.0"]
    assert column(page, "trend", 1) == [f"3. {TAGS[2]} (this report)", f"2. {TAGS[1]}", f"1. {TAGS[0]}"]
    usual = sum(map(noisy_accuracy, recipe.runs)) / 6
    assert column(page, "trend", 2)[:2] == [f"{usual - 5:.1f}", f"{usual:.1f}"]
    assert column(page, "trend", 3)[:2] == ["90.0", "61.0"]
    assert column(page, "trend", 4)[2] == "5 finished, 1 failed"
    assert column(page, "trend", 6) == ["cpu, 1 thread", "as above", "as above"]
    assert page.locator("#figure-trend .panels svg").count() == 2
    rows = pd.read_csv("out/trend.csv")
    assert (len(rows), rows[rows.tag == TAGS[1]].acc_all.mean()) == (18, pytest.approx(usual))


def test_the_index_leads_to_every_report(bia, project, page):
    three_nights(name=HOSTILE)
    assert bia("report", RECIPE, "--out", "reports/javascript:#?% <b>").status == 0
    assert bia("report", RECIPE, "name=plain", "--tag", TAGS[1]).status == 0
    Path("reports/notes").mkdir()
    Path("reports/notes/index.html").write_text("<h1>Not a report</h1>")
    assert "Index of 2 reports" in bia("index").out

    for place, (name, tag) in enumerate([("plain", TAGS[1]), (HOSTILE, TAGS[2])]):
        page.goto((project / "reports/index.html").as_uri())
        assert page.locator("script, li b").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        entry = page.locator(".reports li").nth(place)
        said = entry.text_content()
        assert entry.locator("a").text_content() == name
        entry.locator("a").click()
        assert (page.text_content("h1"), page.text_content("#tag")) == (name, tag)
        assert all(part in said for part in (tag, "6 runs in 2 cells", page.text_content("#finding")))


def test_an_index_is_kept_up_to_date_only_where_it_is_ours(bia):
    write_recipe()
    night("one")
    bia("report", RECIPE, "--out", "site/a")
    assert not Path("site/index.html").exists()
    bia("index", "site")
    shutil.rmtree("site/a")
    bia("report", RECIPE, "--out", "site/b")
    assert [f"./{name}/" in Path("site/index.html").read_text() for name in "ab"] == [False, True]

    Path("reports").mkdir()
    Path("reports/index.html").write_text("mine")
    assert [bia("report", RECIPE).status, bia("index").status, bia("index", "nowhere").status] == [0, 2, 2]
    assert Path("reports/index.html").read_text() == "mine"


def test_a_mistyped_tag_does_not_replace_the_report(bia):
    write_recipe()
    night("one")
    bia("report", RECIPE)
    before = Path("reports/nightly/index.html").read_text()
    assert ('id="trend"' in before, bia("report", RECIPE, "--tag", "eno").status) == (False, 2)
    assert Path("reports/nightly/index.html").read_text() == before
