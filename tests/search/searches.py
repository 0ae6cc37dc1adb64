"""Small searches, and studies whose trials are given their scores in place of training."""

import csv
import json
from pathlib import Path

from harness.recipe import load_recipe
from harness.search.ledger import Ledger, Trial
from harness.search.sampling import Sampler
from harness.search.study import make_studies
from tests.tiny import TINY

SPACE = {
    "train.lr": {"low": 1e-3, "high": 0.3, "log": True},
    "regularizer.weight": {"low": 1e-3, "high": 1, "log": True},
}
# Eight trials, so that Optuna's sampler, and not chance alone, chooses the last two.
SEARCH = TINY | {
    "dataset": {"name": "digits", "max_per_class": 12},
    "train": {"epochs": 3, "batch_size": 60, "view_bank": 2},
    "seeds": [0, 1],
    "grid": {"regularizer": ["none", "bia"]},
    "report": {"figures": []},
    "search": {"trials": 8, "round": 6, "objective": "neighbours", "space": SPACE},
}


def write(path, recipe):
    Path(path).write_text(json.dumps(recipe))
    return path


def rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def trials_in(folder):
    """All that trials.csv says, but for the ids, which each store makes up."""
    return [row | {"run_id": None} for row in rows(Path(folder, "trials.csv"))]


def scored_studies(source, score=lambda study, point: 50.0, overrides=()):
    recipe = load_recipe(source, overrides)
    studies = make_studies(recipe, recipe.search)
    for study in studies:
        study.ledger = Ledger(Path("unsaved"), {}, [])
        for number in range(1, recipe.search.settings.trials + 1):
            point = next(Sampler(study).candidates(number))
            study.ledger.trials.append(Trial(number, number, point, "finished", [None, None, score(study, point)]))
    return recipe, studies
