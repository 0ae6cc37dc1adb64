"""The search section of a recipe."""

import pytest

from harness.errors import InputError
from harness.recipe import load_recipe
from harness.recipe.search_space import rung_epochs
from harness.search.study import make_studies
from tests.search.searches import SEARCH

RECIPE = """\
dataset: digits
grid:
  method: [kmeans, simgcd]
  regularizer: [none, bia, vicreg]
search:
  trials: 48
  space:
    regularizer.weight: {low: 1e-4, high: 1e-1, log: true}
    regularizer.variance: [10, 25]
    train.lr: [0.01, 0.05, 0.1]
"""


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, *overrides):
        (tmp_path / "r.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_recipe(tmp_path / "r.yaml", overrides)

    return write_and_load


def keys(recipe):
    return [study.key for study in make_studies(recipe, recipe.search)]


def test_each_cell_has_a_study_of_the_settings_that_apply_to_it(load):
    recipe = load(RECIPE)
    spaces = {one.title: [part.key for part in one.space.dimensions] for one in make_studies(recipe, recipe.search)}
    assert spaces == {
        "Digits, k-means": [],
        "Digits, SimGCD": ["train.lr"],
        "Digits, SimGCD + BIA": ["regularizer.weight", "train.lr"],
        "Digits, SimGCD + VICReg": ["regularizer.weight", "regularizer.variance", "train.lr"],
    }
    assert {run.seed for run in recipe.runs} == {0, 1, 2}


def test_the_search_section_changes_no_run_of_the_grid(load):
    plain = load(RECIPE, "search=null", "seeds=[0, 1, 2]")
    assert plain.search is None
    assert [run.key for run in plain.runs] == [run.key for run in load(RECIPE).runs]


def test_the_trials_never_have_a_seed_that_confirms_them(load):
    assert load(RECIPE, "seeds=[1000, 1001, 7]").search.settings.seed == 1002


def test_every_mistake_is_listed_with_its_line(load):
    text = """\
dataset: digits
grid: {regularizer: [none, bia], train.epochs: [1, 2]}
search:
  trails: 3
  objective: orcale
  round: 0
  seed: 1
  train.lr: [1]
  space:
    train.lr: {low: 0.1, high: 0.01}
    regularizer.weight: {low: 0, high: 1, log: true}
    train.momentum: {low: 0.5, high: 1.5}
    train.weight_decay: {min: 0, high: 1}
    train.batch_size: 64
    train.epochs: [3, 4]
    train.learning_rate: [0.1]
    method.hidden_dim: {low: 8, high: 64, step: 5}
    method.entropy_weight: [1, 1]
    seeds: [0, 1]
"""
    with pytest.raises(InputError) as refused:
        load(text)
    found = {problem.origin.line: str(problem) for problem in refused.value.problems}
    expected = [
        *("Did you mean 'trials'?", "Did you mean 'oracle'?", "greater than or equal to 1", "must be fresh"),
        *("It belongs under 'space'", None, "should be less than high", "cannot start at 0", "less than 1"),
        *("unknown key", "Write a list of choices", "also set by the grid", "Did you mean 'lr'?"),
        *("steps of 5 do not lead", "a choice twice", "outside the grid"),
    ]
    wanted = {line: words for line, words in enumerate(expected, start=4) if words}
    assert found.keys() == wanted.keys()
    assert [line for line in wanted if wanted[line] not in found[line]] == []


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("search.space=null", "search.space: is missing"),
        ("search=3", "should be a mapping"),
        ("search.space.train.batch_size={low: 2.5, high: 8}", "valid integer"),
        ("search.space.train.lr={low: 1, high: 2, step: 0.16666667}", "steps of 0.16666667 do not lead"),
        ("search.space.train.batch_size={low: 2, high: 8, step: 1.5}", "takes whole numbers"),
        ("search.space.train.lr={low: 1, high: .inf}", "finite"),
        ("search.space.backbone.name={low: 1, high: 2}", "is not a number"),
        ("search.space.evaluate.mean_shift=[in_place, synchronous]", "applies to no run"),
        ("search.held_out_classes=1", "less than 1"),
        ("dataset.hold_out.classes=0.5", "not a setting"),
    ],
)
def test_more_mistakes(load, override, message):
    with pytest.raises(InputError, match=message):
        load(RECIPE, override)


def test_what_reads_hidden_labels_needs_the_oracle(load):
    text = RECIPE.replace("[kmeans, simgcd]", "[{name: cms, selection: authors}]")
    (obstacle,) = load(text).search.obstacles
    assert (obstacle.origin.line, obstacle.key) == (3, "method.selection")
    assert load(text, "search.objective=oracle").search.obstacles == []


def test_a_searched_setting_cannot_be_pinned_by_accident(load):
    (obstacle,) = load(RECIPE, "train.lr=0.3").search.obstacles
    assert "search.space.train.lr=null" in obstacle.fix
    assert load(RECIPE, "train.lr=0.3", "search.space.train.lr=null").search.obstacles == []


def test_a_study_is_the_same_however_the_file_is_written(load):
    *head, weight, variance, rate = RECIPE.splitlines(keepends=True)
    reordered = "".join([*head, rate, variance, weight])
    nested = RECIPE.replace("train.lr: [0.01, 0.05, 0.1]", "train: {lr: [1e-2, 5e-2, 1e-1]}")
    spellings = [reordered, nested, RECIPE.replace("1e-4", "'0.0001'"), RECIPE.replace("\n", "\r\n").encode("utf-16")]
    expected = keys(load(RECIPE))
    assert [keys(load(text)) for text in spellings] == [expected] * 4
    assert keys(load(RECIPE, "search.trials=5", "seeds=[4]", "name=other", "evaluate.every=1")) == expected


@pytest.mark.parametrize(
    ("override", "changed"),
    [
        ("search.space.regularizer.weight.high=1", [False, False, True, True]),
        ("search.space.regularizer.weight.log=false", [False, False, True, True]),
        ("search.space.train.lr=[0.01, 0.1]", [False, True, True, True]),
        ("train.epochs=7", [False, True, True, True]),
        ("search.objective=oracle", [True] * 4),
        ("search.held_out_images=0.5", [True] * 4),
        ("evaluate.k=estimated", [True] * 4),
    ],
)
def test_a_change_makes_new_studies_of_the_cells_that_it_touches(load, override, changed):
    pairs = zip(keys(load(RECIPE)), keys(load(RECIPE, override)), strict=True)
    assert [before != after for before, after in pairs] == changed


@pytest.mark.parametrize(("epochs", "rungs"), [(1, []), (2, [1]), (3, [1, 2]), (10, [3, 6]), (200, [67, 134])])
def test_rungs_lie_at_thirds(load, epochs, rungs):
    recipe = load(RECIPE, f"train.epochs={epochs}")
    assert rung_epochs(recipe.search.trial(recipe.runs[-1])) == rungs


def test_the_shipped_search_tunes_both_cells():
    recipe = load_recipe("quickstart-search")
    assert [len(space.dimensions) for space in recipe.search.spaces] == [2, 3]
    assert recipe.runs[0].section("dataset") == load_recipe("quickstart").runs[0].section("dataset")


def test_trials_that_are_scored_in_another_way_are_other_runs():
    def key(*overrides):
        recipe = load_recipe(SEARCH, overrides)
        return recipe.search.trial(recipe.runs[0]).key

    estimated = "evaluate.k=estimated"
    assert key() == key("evaluate.k=both")
    assert len({key(), key(estimated), key(estimated, "evaluate.k_max=20"), key("evaluate.restarts=7")}) == 4


@pytest.mark.parametrize(
    ("overrides", "objective"),
    [
        ([], "neighbours"),
        (["evaluate.k=both", "method.k=estimated"], "neighbours"),
        (["evaluate.k=estimated"], "held_out"),
        (["dataset.task=ncd"], "held_out"),
        (["backbone.weights=random"], "held_out"),
        (["search.space.backbone.image_size=[112, 224]"], "held_out"),
        (["search.held_out_classes=0.25"], "held_out"),
    ],
)
def test_the_objective_is_cohesion_wherever_that_can_compare_the_trials(load, overrides, objective):
    assert load(RECIPE, *overrides).search.settings.objective == objective
