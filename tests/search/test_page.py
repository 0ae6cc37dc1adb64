"""The search's part of the report, in real Chromium and pdflatex."""

import math
import subprocess

import pytest
from playwright.sync_api import sync_playwright

from harness.search.report import publish_search
from harness.store.store import Store
from tests.programs import program
from tests.reporting.made_up import HOSTILE
from tests.reporting.test_page import FLAGS
from tests.search.searches import SEARCH, SPACE, scored_studies


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    source = SEARCH | {
        "name": HOSTILE,
        "grid": {"regularizer": ["none", {"name": "bia", "label": HOSTILE}]},
        "report": {"figures": ["forest"]},
        "search": {"trials": 8, "objective": "oracle", "space": SPACE | {"train.flip": [True, False]}},
    }
    recipe, studies = scored_studies(source, lambda _, point: 50 + math.log(point["train.lr"]))
    for study in studies:
        study.trials[0].status = "diverged"
        study.trials[1].status, study.trials[1].scores = "pruned", [20.0]
    publish_search(recipe, studies, Store(folder / "runs"), folder)
    return folder


def test_the_page_shows_the_history_each_effect_and_the_importances(folder):
    with sync_playwright() as playwright:
        path = program("chromium", "chromium-browser", "google-chrome")
        page = playwright.chromium.launch(executable_path=path, args=FLAGS).new_context(offline=True).new_page()
        page.goto((folder / "index.html").as_uri())
        assert page.locator("script").count() == 1
        assert page.locator("#search h2, #search h3").all_inner_texts() == [
            *("Oracle search ‡", "Winners of the oracle search", "Importances of the oracle search"),
            *("History of the search ‡", "The effect of each setting ‡"),
        ]
        assert "1 diverged, 1 pruned" in page.inner_text("#table-search-winners")
        assert page.locator("#figure-search-history .panels use[style*='fill: var(--paper)']").count() == 2
        assert page.locator("#figure-search-history .panels use[style*='fill: #0072b2']").count() == 6
        panels = page.locator("#figure-search-effects .panels svg")
        labels = [set(panel.locator("text").all_text_contents()) for panel in panels.all()]
        wanted = [{"train.lr", "0.01", "0.1"}, {"train.flip", "on", "off"}, {"regularizer.weight"}]
        assert [one <= found for one, found in zip(wanted, labels, strict=True)] == [True] * 3
    assert all((folder / "figures" / f"search-{name}.pdf").exists() for name in ("history", "effects"))


def test_its_tables_compile(folder):
    tables = r"\input{tables/search-winners}\input{tables/search-importances}"
    document = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{tables}\end{{document}}"
    (folder / "paper.tex").write_text(document)
    command = [program("pdflatex"), "-halt-on-error", "-no-shell-escape", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
