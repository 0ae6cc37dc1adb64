"""A method that has other labels than the rest is no rival of theirs."""

import pytest

from tests.reporting.made_up import recipe_of
from tests.reporting.reading import written

METHODS = ["orca", "protogcd", "simgcd", "activegcd"]


def accuracy(run):
    """ActiveGCD scores highest, and BIA helps it most."""
    place = METHODS.index(run.method.name.removesuffix("_base"))
    return 50.0 + place + bool(run.terms) * (place + 0.1 * run.seed)


@pytest.mark.parametrize("dataset", [{}, {"labelled_fraction": 0.5}], ids=str)
def test_it_takes_neither_the_bold_nor_a_rank_nor_the_lead(dataset, tmp_path):
    grid = {"dataset": ["digits", "cifar10"], "method": METHODS}
    report = written(recipe_of(dataset=dataset | {"scored_on": "unlabelled"}, grid=grid), tmp_path, accuracy)
    *_, simgcd, activegcd = (row for row in report.rows() if not row[0].startswith("started"))
    assert ("**" in simgcd[1], "**" in activegcd[1]) == (True, False)
    assert activegcd[0] == "ActiveGCD" + ", labelled fraction 0.2" * (not dataset)
    assert report.labels("ranks") == ["SimGCD", "ProtoGCD", "ORCA"]
    assert "SimGCD reaches 52.0 ± 0.0% All accuracy over 3 seeds, the highest of 3 cells" in report.text("index.html")


def test_the_finding_states_the_budget_and_rests_on_the_other_methods(tmp_path):
    recipe = recipe_of(grid={"method": METHODS, "regularizer": ["none", "bia"]})
    finding = written(recipe, tmp_path, accuracy).report.finding
    assert "+1.1 points of All accuracy, averaged over 3 cells" in finding
    assert "asks for up to 500 hidden labels" in finding
    assert "on hidden" not in finding
