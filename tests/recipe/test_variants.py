"""How messages, `bia status` and MLflow name the runs of a sweep."""

import json

from harness.inference.mlflow_model import save_model
from harness.inference.rebuilding import open_run
from harness.recipe import load_recipe
from tests.tiny import TINY, image_tree, train


def names(grid):
    return [str(run) for run in load_recipe(TINY | {"grid": grid}).runs]


def test_a_name_that_is_already_its_own_gains_nothing():
    grid = [{"method": ["simgcd"], "regularizer": ["none", "bia"]}, {"method": ["cms"], "train.epochs": [5]}]
    assert names(grid) == ["digits simgcd none seed 0", "digits simgcd bia seed 0", "digits cms none seed 0"]


def test_namesakes_have_the_values_that_tell_them_apart():
    assert names({"train.lr": [0.1, 0.003], "train.flip": [True, False]}) == [
        f"digits simgcd none seed 0 with train.lr={lr} train.flip={flip}"
        for lr in (0.1, 0.003)
        for flip in ("true", "false")
    ]


def test_a_value_that_most_of_them_have_is_left_out():
    assert names({"regularizer": ["bia", {"name": "bia", "rows": "all"}, {"name": "bia", "weight": 0.1}]}) == [
        "digits simgcd bia seed 0",
        "digits simgcd bia seed 0 with regularizer.rows=all",
        "digits simgcd bia seed 0 with regularizer.weight=0.1",
    ]


def test_a_name_fits_mlflows_column():
    found = names({"regularizer": [{"name": "bia", "label": letter * 300} for letter in "ab"]})
    assert len(set(found)) == 2
    assert max(map(len, found)) <= 250


def test_a_warning_says_which_run_it_is_about(tmp_path, caplog):
    train(tmp_path, {"regularizer": "bia", "grid.regularizer.gradient_share": [0.001, 3], "train.epochs": 1})
    assert "seed 0 with regularizer.gradient_share=0.001: bia was inert" in caplog.text
    assert "seed 0 with regularizer.gradient_share=3.0: bia was dominant" in caplog.text


def test_a_saved_model_does_not_name_the_path_that_a_sweep_varied(tmp_path):
    roots = [str(image_tree(tmp_path / name, seed=seed)) for seed, name in enumerate(("first", "second"))]
    sweep = {"dataset": {"name": "folder"}, "grid.dataset.root": roots, "train.batch_size": 8, "train.epochs": 1}
    result = train(tmp_path / "runs", sweep)[0]
    assert "dataset.root=" in str(result.run)
    save_model(open_run(result.run_id, tmp_path / "runs", "cpu"), tmp_path / "model")
    (description,) = (tmp_path / "model").rglob("run.json")
    assert json.loads(description.read_text())["title"] == "folder simgcd none seed 0"
