import pytest

from harness.reporting.report import write_report
from tests import programs
from tests.reporting.made_up import DATA, HOSTILE, noisy_accuracy, recipe_of, results_of


@pytest.fixture(scope="session")
def program():
    return programs.program


@pytest.fixture(scope="session")
def full_report(tmp_path_factory):
    """Every table and figure, with a failure, and with hostile text wherever a user can put some."""
    folder = tmp_path_factory.mktemp("full")
    sweep = {"regularizer.variance": [10, 25], "regularizer.covariance": [1, 5]}
    recipe = recipe_of(
        name=HOSTILE,
        report={},
        dataset={"name": "folder", "root": str(folder / "birds & <b>bees_$")},
        train={"epochs": 4, "profile": True, "view_bank": 4},
        evaluate={"every": 2, "k": "both"},
        grid=[
            {"method": ["kmeans", {"name": "sptnet", "selection": "authors"}], "regularizer": ["none", "bia"]},
            {"regularizer": [{"name": "vicreg", "label": HOSTILE}]} | sweep,
        ],
    )
    results = results_of(
        recipe,
        folder / "runs",
        lambda run: "failed" if run.start and run.terms and run.seed == 2 else noisy_accuracy(run),
        message=lambda run: f"{HOSTILE} in {folder}/image.png",
        data=lambda run: DATA | {"caveats": [HOSTILE]},
    )
    return write_report(recipe, results, folder / "report")
