import pytest

from harness import InputError
from harness.planning.cohorts import form_cohorts
from harness.planning.plan import recipe_warnings
from harness.recipe import load_recipe

EXAMPLE = """\
name: cub-weights
dataset: {name: cub, root: ~/data/cub, label_noise: 0.0, imbalance: 1}
backbone: {name: vit_base_patch16_224.dino, image_size: 224, trainable_blocks: 1}
method: simgcd
train: {epochs: 200, batch_size: 128, lr: 0.1}
seeds: [0, 1, 2]
grid:
  regularizer: [none, bia, {name: vicreg, variance: 10}]
  regularizer.weight: [1e-3, 4e-3]
"""


def column(recipe, key):
    return [run.settings.get(key) for run in recipe.runs]


def test_an_axis_that_does_not_apply_is_dropped_and_equal_runs_merge(load):
    recipe = load(EXAMPLE)
    assert len(recipe.runs) == len({run.key for run in recipe.runs}) == 15
    assert column(recipe, "regularizer.weight")[::3] == [None, 1e-3, 4e-3, 1e-3, 4e-3]
    assert column(recipe, "regularizer.variance")[::3] == [None, None, None, 10, 10]
    assert [len(cohort.runs) for cohort in form_cohorts(recipe.runs)] == [5, 5, 5]


def test_presets_fill_in_each_methods_own_settings(load):
    recipe = load("grid: {dataset: [cub, cifar100], method: [simgcd, cms, selex]}")
    assert column(recipe, "method.entropy_weight") == [2, None, None, 4, None, None]
    assert column(recipe, "train.lr") == [0.1, 0.05, 0.1, 0.1, 0.01, 0.1]
    assert column(recipe, "backbone.trainable_blocks") == [1, 1, 2] * 2


def test_later_beats_earlier(load, tmp_path):
    (tmp_path / "base.yaml").write_text("dataset: digits\ntrain: {lr: 0.2, epochs: 7, momentum: 0.5}\nseeds: [4]")
    text = "extends: base.yaml\ntrain: {lr: 0.3, epochs: 8}\n"
    grid = "grid:\n  train: [{lr: 0.4}]\n"
    assert [load(text).runs[0].settings[f"train.{key}"] for key in ("lr", "epochs", "momentum")] == [0.3, 8, 0.5]
    assert (load(text).name, load(text).runs[0].seed) == ("recipe", 4)
    assert column(load(text + grid), "train.lr") == [0.4]
    assert column(load(text + grid, "train.lr=0.6"), "train.lr") == [0.6]
    assert load(text).runs[0].overridden_presets == {"train.epochs": 200, "train.lr": 0.1, "train.momentum": 0.9}


def test_an_override_pins_its_axis(load):
    assert len(load(EXAMPLE, "regularizer.weight=0.01", "seeds=[0]").runs) == 3
    assert column(load(EXAMPLE, "regularizer=bia", "seeds=[0]"), "regularizer.weight") == [1e-3, 4e-3]
    assert column(load(EXAMPLE, "regularizer=none", "seeds=[0]"), "regularizer.name") == ["none"]
    assert len(load(EXAMPLE, "grid.train.lr=[0.1, 0.2]").runs) == 30


def test_an_override_may_replace_a_component_whose_own_setting_is_an_axis(load):
    text = "dataset: digits\ngrid: {regularizer: [none, vicreg], regularizer.variance: [10, 40]}"
    assert column(load(text, "regularizer=bia"), "regularizer.name") == ["bia"]


def test_a_new_name_drops_the_old_ones_own_keys_and_root(load):
    recipe = load(
        "dataset: {name: cub, root: /birds, label_noise: 0.3}\n"
        "method: {name: simgcd, entropy_weight: 9, hidden_dim: 64, sup_weight: 0.5}\n"
        "grid: [{}, {dataset: [cars], method: [gcd]}]"
    )
    assert column(recipe, "dataset.root") == ["/birds", None]
    assert column(recipe, "method.sup_weight") == [0.5, 0.35]
    assert (column(recipe, "dataset.label_noise"), column(recipe, "method.hidden_dim")) == ([0.3] * 2, [64] * 2)


def test_grids_extend_axis_by_axis(load):
    assert len(load("extends: quickstart\ngrid: {train.lr: [0.01, 0.02]}").runs) == 12
    assert column(load("extends: quickstart\ngrid: {regularizer: null}"), "regularizer.name") == ["none"] * 3
    assert len(load("extends: quickstart\ngrid: [{train.lr: [0.01, 0.02]}]").runs) == 6


def test_paths_start_at_the_file_that_holds_them(load, tmp_path, monkeypatch):
    monkeypatch.setenv("BIA_DATA", "/sets")
    monkeypatch.setenv("HOME", "/home/me")
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared" / "base.yaml").write_text("dataset: {name: folder, root: images}")
    assert column(load("extends: shared/base"), "dataset.root") == [str(tmp_path / "shared" / "images")]
    recipe = load("dataset: folder\ngrid: [{}, {dataset.root: [~/a, '${BIA_DATA}/b']}]")
    assert column(recipe, "dataset.root") == ["/sets/folder", "/home/me/a", "/sets/b"]


def test_untrained_methods_have_no_training_settings_or_regularizer(load):
    recipe = load("dataset: digits\ngrid: {method: [kmeans, gcd], regularizer: [none, bia], train.lr: [0.1, 0.2]}")
    assert column(recipe, "train.lr") == [None, 0.1, 0.2, 0.1, 0.2]


def test_terms_add_up_with_their_own_weights(load):
    (run,) = load("dataset: digits\nregularizer: {terms: [bia, {name: vicreg, weight: 0.1}]}").runs
    assert (run.regularizer_name, [term.weight for term in run.terms]) == ("bia+vicreg", [0.004, 0.1])


def test_sptnet_starts_from_the_simgcd_run_that_the_recipe_would_give(load):
    text = "dataset: cub\nmethod: {name: simgcd, projection_dim: 9}\ngrid: {method: [sptnet], regularizer: [none, bia]}"
    first, plain, regularised = load(text).runs
    assert first.key == plain.start.key == regularised.start.key == load(text, "method=simgcd").runs[0].key
    assert (first.epochs, plain.epochs, plain.settings["method.projection_dim"]) == (200, 1000, 9)
    assert [run.epochs for run in load(text, "method.start.train.epochs=5").runs] == [5, 1000, 1000]
    both = load(text, "method.start_regularizer=same").runs
    assert [str(run).split()[1:3] for run in both] == [[m, r] for r in ("none", "bia") for m in ("simgcd", "sptnet")]
    assert both[1].twin_group == both[3].twin_group


def test_cohorts_join_what_shares_a_stream_and_order_the_stages(load):
    recipe = load(
        "dataset: digits\ngrid: {method: [sptnet, gcd, cms, selex], train.batch_size: [32, 64],"
        " dataset.label_noise: [0, 0.3], backbone.feature_dim: [null, 64]}"
    )
    methods = [{run.method.name for run in cohort.runs} for cohort in form_cohorts(recipe.runs)]
    assert methods == [{"simgcd", "gcd", "cms"}, {"selex"}, {"sptnet"}]
    assert max(len(cohort.runs) for cohort in form_cohorts(recipe.runs, 5)) == 5
    assert len(form_cohorts(load(EXAMPLE, "train.profile=true").runs)) == 15


def test_a_dict_is_a_recipe_too():
    recipe = load_recipe({"dataset": "digits", "seeds": range(2)}, {"train.lr": 0.5})
    assert column(recipe, "train.lr") == [0.5, 0.5]
    with pytest.raises(InputError, match="Did you mean 'quickstart'"):
        load_recipe("quikstart")


@pytest.mark.parametrize("name", ["paper/vicreg-sweep", "paper/bures-vs-nuclear"])
def test_the_baseline_can_be_pinned_although_the_report_section_names_regularizers(name):
    assert set(column(load_recipe(name, ["regularizer=none"]), "regularizer.name")) == {"none"}
    with pytest.raises(InputError, match="no run has the regularizer"):
        load_recipe(name, ["regularizer=none", "report.against=mine"])


def test_what_is_written_for_sptnet_stays_out_of_its_first_stage(load):
    recipe = load("dataset: cub\ngrid: {method: [simgcd, {name: sptnet, entropy_weight: 7}]}")
    assert column(recipe, "method.entropy_weight") == [2, 7]
    recipe = load("dataset: cub\nmethod: {name: sptnet, k: 9, start: {method.entropy_weight: 3}}")
    assert (column(recipe, "method.k"), column(recipe, "method.entropy_weight")) == ([9, 9], [3, 2])


def test_a_key_that_the_inherited_method_lacks_waits_for_one_that_has_it(load):
    recipe = load("extends: quickstart\nmethod: {neighbours: 4}\ngrid: {method: [simgcd, cms]}", "regularizer.name=bia")
    assert column(recipe, "method.neighbours")[::3] == [None, 4]


def test_settings_that_can_have_no_effect_are_warned_of(load):
    assert "applies to no run" in recipe_warnings(load("dataset: digits", "regularizer.weight=0.1"))[0]
    assert "features are fixed" in recipe_warnings(load("extends: quickstart", "backbone.trainable_blocks=0"))[0]
    assert "first stage" in recipe_warnings(load("extends: quickstart", "method=sptnet"))[0]
    assert recipe_warnings(load("extends: quickstart", "train.lr=0.02")) == []
