"""The report and the search of runs under NCD."""

import base64
import io
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import harness
from harness.execution.options import Options
from harness.recipe import load_recipe
from harness.reporting.analysis import analyse
from harness.search.report import publish_search
from harness.search.searching import run_search
from harness.store.results import Result
from harness.store.store import Store
from tests.programs import program
from tests.tiny import RESNET, TINY, image_tree, method

NCD = RESNET | {"dataset.task": "ncd", "train.epochs": 2}


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ncd")
    root = image_tree(folder / "images", per_class=10)
    (root / "class0").rename(root / "<b>&")
    overrides = NCD | {"dataset": {"name": "folder", "root": root}, "train.batch_size": 8, "seeds": [0, 1]}
    overrides["grid"] = {"method": ["kmeans", method("rapl")], "regularizer": ["none", "bia"]}
    return folder, overrides, harness.run(TINY, overrides, store=folder / "store", out=folder / "out")


@pytest.mark.slow
def test_the_main_table_names_the_protocol_and_shows_pre_training_under_its_method(reported):
    folder, _, results = reported
    table = (folder / "out/tables/main.md").read_text(encoding="utf-8")
    labels = [line.split("|")[1].strip(" *_") for line in table.splitlines() if line.startswith("|")]
    started = "started from RAPL pre-training"
    assert labels[2:] == ["k-means", "RAPL", started, "+ BIA", "Δ", started]
    assert "Task-aware" in table
    assert "task-agnostic (All, Old, New) on the held-out 20% of the images" in table.replace("\\", "")
    assert results.method.value_counts().to_dict() == {"rapl": 4, "kmeans": 2, "rapl_pretrain": 2}
    assert "acc_new_task_aware" in set(pd.read_csv(folder / "out/comparisons.csv").metric)


@pytest.mark.slow
def test_the_page_has_each_phases_terms_and_the_heat_maps(reported):
    page = (reported[0] / "out/index.html").read_text(encoding="utf-8")
    phases, regions = (
        re.search(rf'id="figure-{name}".*?</figure>', page, re.DOTALL)[0] for name in ("phases", "regions")
    )
    assert re.findall(r"</svg>(\w+)</li>", phases) == ["pc", "reg", "cra", "pcl", "bia"]
    assert (phases.count('first phase"'), phases.count('second phase"')) == (2, 2)
    pictures = [Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall(r'base64,([^"]+)', regions)]
    assert [picture.size for picture in pictures] == [(640, 320)] * 2
    assert re.findall(r">([^<>]+)</text>", regions)[:4] == ["&lt;b&gt;&amp;", "class1", "class2 (new)", "class3 (new)"]


@pytest.mark.slow
def test_the_pdf_shows_the_heat_maps_the_right_way_up(reported, tmp_path):
    folder, overrides, _ = reported
    for path in folder.glob("store/records/*/heat-maps.jpg"):
        Image.fromarray(np.repeat([[(255, 0, 0)], [(0, 0, 255)]], 160, 0).repeat(640, 1).astype(np.uint8)).save(path)
    harness.run(TINY, overrides, store=folder / "store", out=tmp_path)
    subprocess.run(
        [program("pdftoppm"), "-png", "-singlefile", "figures/regions.pdf", "page"], cwd=tmp_path, check=True
    )
    red, _, blue = np.asarray(Image.open(tmp_path / "page.png").convert("RGB")).astype(int).transpose(2, 0, 1)
    assert np.nonzero(red - blue > 200)[0].mean() < np.nonzero(blue - red > 200)[0].mean()


def analysed(grid):
    recipe = load_recipe({"dataset": "soyageing_r1", "grid": grid | {"regularizer": ["none", "bia"]}})
    return analyse(recipe, [*map(Result, recipe.runs)])


def test_a_pre_training_that_the_grid_compares_keeps_its_row():
    analysis = analysed({"method": ["rapl_pretrain", "rapl"]})
    assert (len(analysis.main_cells), len(analysis.references), analysis.without_reference) == (4, 2, [])


def test_effects_are_not_averaged_over_tasks():
    (scoring,) = analysed({"method": ["rapl"], "dataset.task": ["ncd", "gcd"]}).scorings
    assert [effect.title for effect in scoring.effects] == ["BIA, task ncd", "BIA, task gcd"]


@pytest.mark.slow
def test_a_search_never_reads_the_test_split(tmp_path):
    def trials(test_seed):
        root = tmp_path / str(test_seed)
        image_tree(root / "train", classes=6), image_tree(root / "test", classes=6, seed=test_seed)
        overrides = NCD | {"dataset": {"name": "folder", "root": root}, "method": method("rapl"), "seeds": [0]}
        overrides |= {"train.batch_size": 8, "report.figures": [], "search": {"space": {"method.pc_weight": [0.5, 2]}}}
        recipe, store = load_recipe(TINY, overrides), Store(tmp_path / "store")
        assert publish_search(
            recipe, run_search(recipe, store, Options(), root / "out"), store, root / "out"
        ).is_complete
        return pd.read_csv(root / "out/trials.csv")

    first, second = trials(1), trials(2)
    assert first.status.tolist() == ["finished"] * 2
    assert first.run_id.tolist() == second.run_id.tolist()
    assert not (
        pd.read_csv(tmp_path / "1/out/results.csv").run_id == pd.read_csv(tmp_path / "2/out/results.csv").run_id
    ).any()
