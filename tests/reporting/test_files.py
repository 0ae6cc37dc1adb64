import json
import subprocess
import sys

import pytest

from harness.errors import InputError
from harness.reporting.frame import results_frame
from harness.reporting.paths import without_folders
from harness.reporting.report import write_report
from tests.reporting.made_up import noisy_accuracy, recipe_of, results_of
from tests.reporting.reading import Written, written

STANDARD = {"run_id", "seed", "status", "dataset", "method", "regularizer", "acc_all", "acc_old", "acc_new"}
STANDARD |= {"acc_balanced", "protocol", "uses_hidden_labels", "vne", "rank99", "frobenius", "final_loss", "seconds"}


def test_results_csv_is_the_frame_unrounded(tmp_path):
    recipe = recipe_of(grid={"regularizer": ["none", "bia"], "train.batch_size": [32, 64]})
    results = results_of(recipe, tmp_path / "runs")
    frame, saved = results_frame(results), Written(write_report(recipe, results, tmp_path)).csv("results")
    assert list(saved.acc_all) == pytest.approx([noisy_accuracy(run) for run in recipe.runs], abs=1e-12)
    assert STANDARD | {"train.batch_size", "regularizer.weight"} < set(saved)
    assert not {"train.lr", "eigenvalue_1", "regularizer.name"} & set(saved)
    assert (tmp_path / "results.csv").read_text() == frame.to_csv(index=False, lineterminator="\n")


@pytest.mark.parametrize("outcome", ["pending", "failed", None])
def test_a_grid_with_no_results_still_has_a_report(tmp_path, outcome):
    recipe = recipe_of(report={}, evaluate={"k": "both"})
    results = results_of(recipe, tmp_path / "runs", lambda run: outcome) if outcome else []
    report = Written(write_report(recipe, results, tmp_path))
    assert report.report.finding == ("No run has finished" + (f": 6 {outcome}." if outcome else "."))
    assert list(report.csv("results").status) == [outcome] * len(results)
    assert set(report.csv("results")) > STANDARD


def test_a_new_report_removes_our_old_files_and_nobody_elses(tmp_path):
    out = tmp_path / "report"
    (out / "tables").mkdir(parents=True)
    for name in ("tables/mine.tex", "index.html"):
        (out / name).write_text("mine")
    first = written(recipe_of(["evaluate.k=both"], report={"figures": "spectrum"}), tmp_path)
    assert "kept as index-kept-1.html" in first.report.warnings[0]
    assert "k-estimates" in first.names("tables")
    second = written(recipe_of(), tmp_path, lambda run: "pending")
    assert second.names("tables") == {"main", "effects", "geometry", "mine"}
    assert second.names("figures") == set()
    assert second.report.warnings == []
    assert second.text("tables/mine.tex") == second.text("index-kept-1.html") == "mine"


def test_a_tampered_list_of_files_deletes_nothing_outside_the_report(tmp_path):
    precious = tmp_path / "precious.txt"
    precious.touch()
    (tmp_path / "report").mkdir()
    (tmp_path / "report/.report-files.json").write_text(json.dumps(["../precious.txt", str(precious)]))
    written(recipe_of(), tmp_path)
    assert precious.exists()


def test_a_folder_that_cannot_be_written_is_bad_input(tmp_path):
    (tmp_path / "report").touch()
    with pytest.raises(InputError, match="--out"):
        written(recipe_of(), tmp_path)


def test_the_same_results_give_the_same_bytes(tmp_path):
    recipe = recipe_of(report={"figures": "forest"})
    results = results_of(recipe, tmp_path / "runs")
    outs = [write_report(recipe, results, tmp_path / name).page.parent for name in "ab"]
    first, second = ({path.name: path.read_bytes() for path in out.rglob("*.*")} for out in outs)
    assert first == second


def test_no_file_shows_the_machines_folders(full_report):
    out = full_report.page.parent
    assert not [path.name for path in out.rglob("*.*") if str(out.parent).encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("cannot read /home/ann/My Data/cub/1.jpg: bad", "cannot read …/1.jpg: bad"),
        ("/data/cub and /models/dino.pt", "…/cub and …/dino.pt"),
        (r"root=C:\Users\ann\cub", "root=…/cub"),
        ("facebook/dinov2-small, 1 / 2, https://example.org/a/b, ~/data/cub, ${DATA}/a/b", None),
    ],
)
def test_only_absolute_paths_are_cut(text, shown):
    assert without_folders(text) == (shown or text)


def test_reporting_imports_neither_torch_nor_mlflow():
    code = "import sys, harness.reporting.terminal; print({'torch', 'mlflow'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
