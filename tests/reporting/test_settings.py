import pytest

from harness.recipe.report_settings import FIGURES, ReportSettings, report_problems, runs_without_reference
from harness.reporting.figures.charts import MAKERS
from tests.reporting.made_up import recipe_of
from tests.reporting.reading import written

PLUGIN = "import torch\n\nclass Mine(torch.nn.Module):\n    def forward(self, features, context): ...\n"


def problems(regularizers, **settings):
    return report_problems(ReportSettings(**settings), recipe_of(grid={"regularizer": regularizers}).runs)


@pytest.mark.parametrize("against", [None, "None", "iso_frob", "Iso-Frob", "ISO FROB", "our best"])
def test_against_takes_any_spelling_or_a_label(against):
    assert problems(["none", "iso_frob", {"name": "bia", "label": "Our best"}], against=against) == []


@pytest.mark.parametrize(
    ("settings", "key", "fix"),
    [
        ({"against": "bai"}, "against", "Did you mean 'bia'?"),
        ({"against": "vicreg"}, "against", "Choose from: bia, none."),
        ({"figures": "spectrom"}, "figures", "Did you mean 'spectrum'?"),
        ({"rows": ["batch_size"]}, "rows", "Did you mean 'train.batch_size'?"),
        ({"rows": "method", "columns": "method.name"}, "columns", "Keep it in one of them."),
    ],
)
def test_mistakes_come_with_a_fix(settings, key, fix):
    assert [(found[0].removeprefix("report."), found[2]) for found in problems(["none", "bia"], **settings)] == [
        (key, fix)
    ]


def test_several_settings_of_the_reference_need_a_label():
    light, heavy = {"name": "bia", "weight": 1}, {"name": "bia", "weight": 2}
    ((_, message, _),) = problems([light, heavy, "vicreg"], against="bia")
    assert "2 settings of 'bia'" in message
    assert problems([light, heavy | {"label": "heavy"}, "vicreg"], against="heavy") == []


def test_runs_without_a_baseline_are_found_and_warned_of(tmp_path):
    recipe = recipe_of(grid=[{"regularizer": ["none", "bia"]}, {"method": ["cms"], "regularizer": ["bia"]}])
    assert [str(run) for run in runs_without_reference(recipe.report, recipe.runs)] == [
        f"digits cms bia seed {seed}" for seed in range(3)
    ]
    report = written(recipe, tmp_path)
    assert report.labels()[-1] == "CMS + BIA"
    assert report.report.warnings == ["The grid has nothing to compare with Digits, CMS + BIA."]


def test_plug_ins_are_named_and_told_apart_without_their_folders(tmp_path):
    for version in ("v1", "v2"):
        (tmp_path / version).mkdir()
        (tmp_path / version / "mine.py").write_text(f"{PLUGIN}# {version}\n")
    first, second = (f"{tmp_path}/{version}/mine.py:Mine" for version in ("v1", "v2"))
    assert [problems([first, "bia"], against=name) for name in ("Mine", "mine.py:Mine", first)] == [[], [], []]
    grid = {"regularizer": [first, second, {"terms": ["bia", first]}]}
    report = written(recipe_of(["report.against=./v1/mine.py:Mine"], grid=grid), tmp_path)
    assert report.labels("effects") == ["Mine (v2/mine.py:Mine)", "BIA + Mine"]
    assert all(str(tmp_path) not in report.text(name) for name in ("index.html", "results.csv", "comparisons.csv"))


def test_every_figure_that_a_recipe_may_name_has_a_maker():
    assert tuple(MAKERS) == FIGURES
