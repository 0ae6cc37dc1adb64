"""best.yaml says exactly what won, wherever it is read from."""

import pytest

from harness.recipe import load_recipe
from harness.recipe.report_settings import references
from harness.reporting.report import write_report
from harness.reporting.wording import BEST_OF_SWEEP
from harness.search.winners import best_recipe, write_best
from harness.store.results import Result
from tests.reporting.made_up import DATA
from tests.search.searches import SEARCH, SPACE, scored_studies, write

PLUGIN = """\
import torch

class Own(torch.nn.Module):
    def __init__(self, power: float = 2.0, reduce=torch.mean):
        super().__init__()
"""
RATE = {"train.lr": SPACE["train.lr"]}
CASES = {
    "axes": {
        "grid": {"method": ["kmeans", "cms", "simgcd"], "regularizer": ["none", "bia"], "train.flip": [True, False]}
    },
    "paths": {
        "dataset": {"name": "folder", "root": "my: #data", "known_classes": ["007", "null", "é"]},
        "backbone": {"weights": "weights.pt"},
        "grid": {"regularizer": ["none", "own.py:Own", {"terms": ["own.py:Own", "bia"], "label": "1e3"}]},
        "space": SPACE | {"regularizer.power": [1, 3]},
    },
    "stages": {
        "grid": {"method": ["simgcd", "sptnet"], "regularizer": ["none", "bia"]},
        "space": SPACE | {"method.entropy_weight": {"low": 0.5, "high": 4}},
    },
    "first stage": {"method": "sptnet", "space": SPACE | {"method.start.train.lr": RATE["train.lr"]}},
    "components": {"method": None, "space": {"method": ["gcd", "cms", {"name": "selex", "alpha": 0.3}]}},
    "swept reference": {
        "grid": {"regularizer": ["none", "bia", "vicreg"], "regularizer.warmup_epochs": [0, 2]},
        "report": {"against": "bia", "figures": []},
        "space": RATE,
    },
    "report": {
        "grid": {"regularizer": ["none", "bia", "vicreg"]},
        "report": {"against": "bia", "rows": ["train.batch_size"], "figures": []},
        "vary": ["split"],
    },
}


def favouring_a_different_trial_in_each_cell():
    cells = {}
    return lambda study, _: float(len(study.trials) == cells.setdefault(study, len(cells) % 4))


@pytest.mark.parametrize("case", CASES)
def test_it_loads_as_the_winners_and_pairs_each_with_its_baseline(case, tmp_path, monkeypatch):
    changes = dict(CASES[case])
    source = SEARCH | {"search": {"trials": 4, "space": changes.pop("space", SPACE)}} | changes
    (tmp_path / "own.py").write_text(PLUGIN)
    recipe, studies = scored_studies(write(tmp_path / "r.yaml", source), favouring_a_different_trial_in_each_cell())
    write_best(tmp_path / "out", best_recipe(recipe, studies))
    monkeypatch.chdir(tmp_path / "out")
    loaded = load_recipe("best.yaml")

    def identity(run):
        return run.key, run.location, run.settings.get("regularizer.label"), run.settings["vary"]

    winners = [study.run_at(study.winner.point).seeded(seed) for study in studies for seed in (0, 1)]
    assert [identity(run) for run in loaded.runs if run.tuned] == [*map(identity, winners)]
    assert (loaded.search, loaded.report, loaded.name) == (None, recipe.report, "r-best")
    cells, pairs = {run.cell: run for run in loaded.runs}, references(loaded.report, loaded.runs)
    twins = [(cells[cell], cells[other]) for cell, other in pairs.items() if cells[cell].tuned]
    assert len(twins) == sum(run.regularizer_name not in ("none", loaded.report.against) for run in winners) / 2
    assert any(run.train != other.train or run.method != other.method for run, other in twins)

    results = [Result(run, "finished", metrics={"acc_all": 10.0 + at}, data=DATA) for at, run in enumerate(loaded.runs)]
    (table,) = write_report(loaded, results, tmp_path / "out").main_tables
    shown = [row.entries[0].text for block in table.blocks for row in block if row.kind == "main"]
    assert len(set(shown)) == len(cells)
    assert "tuned by a search that read no hidden label" in table.caption
    if "stage" in case:
        assert BEST_OF_SWEEP not in (tmp_path / "out/index.html").read_text()


def test_cells_that_the_winners_make_one_are_written_once():
    space = {"regularizer": ["none", "bia"]} | RATE
    source = SEARCH | {"grid": {"regularizer.weight": [0.1, 1]}, "search": {"trials": 6, "space": space}}
    recipe, studies = scored_studies(source, lambda _, point: -point["regularizer"])
    assert len({study.title for study in studies}) == len(studies) == 2
    assert [run.regularizer_name for run in best_recipe(recipe, studies).recipe.runs] == ["none", "none"]


def test_an_honest_search_does_not_wash_out_an_oracles_mark():
    recipe, studies = scored_studies(SEARCH | {"tuned_by": "oracle"}, overrides=["search.trials=1"])
    assert all(run.is_tuned_by_oracle for run in best_recipe(recipe, studies).recipe.runs)


def test_an_edited_file_is_kept_and_an_outdated_one_is_not(tmp_path):
    best, path = best_recipe(*scored_studies(SEARCH, overrides=["search.trials=1"])), tmp_path / "best.yaml"
    assert write_best(tmp_path, best) == write_best(tmp_path, best) == []
    path.write_text(edited := best.text.replace("seeds: [0, 1]", "seeds: [5]"))
    assert write_best(tmp_path, None) == []
    assert "best-kept-1.yaml" in write_best(tmp_path, best)[0]
    assert (path.read_text(), (tmp_path / "best-kept-1.yaml").read_text()) == (best.text, edited)
    write_best(tmp_path, None)
    assert not path.exists()


def test_tuned_settings_must_leave_the_cells_apart():
    with pytest.raises(ValueError, match="differ only in tuned settings"):
        load_recipe({"dataset": "digits", "tuned": ["train.lr"], "grid": {"train.lr": [0.1, 0.2]}})
    with pytest.raises(ValueError, match=r"Did you mean 'train\.lr'"):
        load_recipe({"dataset": "digits", "tuned": ["train.lt"]})
