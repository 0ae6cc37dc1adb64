"""GCD that is scored on the test split."""

import numpy as np
import pytest
from PIL import Image

import harness
from harness.errors import InputError
from harness.execution.resources import Resources
from harness.metrics.accuracy import matched_accuracy
from harness.published import published_for, quoted_rows
from harness.recipe import load_recipe
from harness.reporting.analysis import analyse
from harness.reporting.report import write_report
from harness.reporting.settings import of_contest
from harness.runtime.devices import Machine
from harness.store.results import Result
from tests.tiny import TINY, identical, image_tree, method, train, weights


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    image_tree(root / "train", 4, 12), image_tree(root / "test", 4, 5, seed=1)
    for number in range(2):  # so that the test split cannot score as the training images do
        Image.open(root / f"train/class3/{number}.png").rotate(90).save(root / f"test/class0/{number}.png")
    return {"dataset": {"name": "folder", "root": root}, "train.batch_size": 8, "report.figures": []}


def test_a_classifier_trains_as_ever_and_its_answers_on_the_test_images_are_scored(data, tmp_path):
    overrides = data | {"grid.dataset.scored_on": ["unlabelled", "test"]}
    usual, on_test = results = train(tmp_path, overrides)
    assert identical(weights(tmp_path, usual), weights(tmp_path, on_test))
    files = sorted((data["dataset"]["root"] / "test").glob("*/*.png"))
    groups = harness.load(on_test.run_id, store=tmp_path).predict(files).group.factorize()[0]
    expected = 100 * matched_accuracy(np.array([int(file.parent.name[-1]) for file in files]), groups)
    assert on_test.metrics["acc_all"] == pytest.approx(expected) != usual.metrics["acc_all"]
    assert on_test.protocol == "test split, largest logit, known K"
    write_report(load_recipe(TINY, overrides), results, tmp_path / "report")
    assert "dataset.scored_on: test is scored on the test split" in (tmp_path / "report/index.html").read_text()


def test_a_method_that_clusters_groups_the_test_images_without_labels(data, tmp_path):
    (result,) = train(tmp_path, data | {"method": "agglomerative", "dataset.scored_on": "test"})
    assert (result.protocol, result.metrics["acc_all"]) == ("test split, Ward clustering, known K", 90)


@pytest.mark.parametrize(("more", "held"), [({}, 30), ({"dataset.test_fraction": 0.4}, 60)])
def test_data_with_no_test_split_holds_out_a_share(more, held, tmp_path):
    (result,) = train(tmp_path, {"method": "kmeans", "dataset.scored_on": "test"} | more)
    assert (result.data["test_images"], result.data["images"]) == (held, 150 - held)


@pytest.mark.parametrize("objective", ["neighbours", "held_out"])
def test_a_trial_is_not_given_the_test_split(objective, data):
    search = {"search": {"space": {"train.lr": [0.1, 0.01]}, "objective": objective}, "dataset.scored_on": "test"}
    recipe = load_recipe(TINY, data | search)
    resources, trial = Resources(Machine.choose("cpu", 0)), recipe.search.trial(recipe.runs[0])
    assert (resources.held_out(trial), len(resources.held_out(recipe.runs[0]).truth)) == (None, 20)


def test_an_estimated_k_is_refused():
    with pytest.raises(InputError, match="this run is scored on the test split"):
        load_recipe(TINY, {"dataset.scored_on": "test", "evaluate.k": "both"})


def test_a_presets_test_split_is_named_and_neither_averaged_nor_ranked_with_the_others():
    grid = {"method": ["simgcd", "orca", "activegcd"], "regularizer": ["none", "bia"]}
    recipe = load_recipe({"dataset": "cub", "grid": grid})
    (scoring,) = analyse(recipe, [*map(Result, recipe.runs)]).scorings
    assert ["test" in cell.title() for cell in scoring.cells] == [False] * 4 + [True] * 2
    assert [len(effect.planned) for effect in scoring.effects] == [2, 1]
    assert len({cell.where(of_contest) for cell in scoring.cells}) == 2


def test_the_two_kinds_of_score_can_be_compared_on_request():
    grid = {"dataset.scored_on": ["unlabelled", "test"]}
    recipe = load_recipe({"dataset": "cub", "grid": grid, "report": {"against": {"dataset.scored_on": "unlabelled"}}})
    assert len(analyse(recipe, [*map(Result, recipe.runs)]).references) == 1


def test_activegcd_is_scored_there_as_its_authors_score_it(data, tmp_path):
    result = train(tmp_path, data | {"method": method("activegcd")})[-1]
    assert result.protocol.startswith("test split, largest logit, known K, 12 hidden labels asked for")


def test_only_activegcd_has_published_figures_from_the_test_split():
    def run(name, scored_on):
        return load_recipe({"dataset": {"name": "cub", "scored_on": scored_on}, "method": name}).runs[-1]

    assert (published_for(run("activegcd", "test")).all, quoted_rows(run("activegcd", "test"))) == (66.6, [])
    assert published_for(run("activegcd", "unlabelled")) is published_for(run("simgcd", "test")) is None
