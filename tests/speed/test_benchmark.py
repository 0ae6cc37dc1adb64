"""The benchmark compares like with like. No time is asserted."""

import json
import subprocess
import sys
from pkgutil import resolve_name

import pytest

from benchmarks.speed import projection, stopwatch
from benchmarks.speed.findings import same_loss
from benchmarks.speed.processes import ROOT
from benchmarks.speed.sizes import FULL, bia_sweep
from benchmarks.speed.timed_steps import cohort_steps, plain_steps
from tests.datasets.test_paper_recipes import QUOTED_RECIPES, RAPL_RECIPES
from tests.tiny import TINY

UNMEASURED = RAPL_RECIPES | QUOTED_RECIPES


def test_the_plain_loop_reaches_our_losses_and_another_rate_does_not(tmp_path):
    settings = TINY | {"grid": bia_sweep(2)}
    ours = cohort_steps(settings, "cpu", 4, tmp_path)["losses"]

    def is_same(changes):
        return same_loss(zip(ours, plain_steps(settings | changes, "cpu", 4)["losses"], strict=True), 1e-4).is_met

    assert is_same({})
    assert not is_same({"train": TINY["train"] | {"lr": 0.02}})


def test_a_loss_that_is_not_finite_is_not_the_same():
    assert not same_loss([(1.0, 1.0), (float("nan"), 1.0)], 1e-4).is_met


def test_the_stopwatch_names_code_that_exists():
    for name in (name for names in stopwatch.WATCHED.values() for name in names):
        assert callable(resolve_name(name))


def test_the_projection_gives_a_sweep_more_than_a_table_and_lone_runs_no_sharing():
    steps = {"plain": {"seconds": 140.0}, "cohort of 1": {"seconds": 110.3}, "cohort of 64": {"seconds": 129.2}}
    projected = projection.project(FULL, steps, {"bia": 0.4, "gcd": 0.7, "two blocks": 30.4})
    saving = {name: row["plain_seconds"] / row["seconds"] for name, row in projected.items()}
    names = {path.stem for path in ROOT.glob("recipes/paper/[!_]*.yaml") if path.stem not in UNMEASURED}
    assert set(saving) ^ names == {"main-fine without SPTNet"}
    pair = projected["bures-vs-nuclear"]  # whose three seeds draw 93% of the images between them
    assert pair["plain_seconds"] / pair["shared_seconds"] == pytest.approx(6 * 140 / (0.93 * 110 + 1.8), rel=0.05)
    assert saving["bures-vs-nuclear"] == pytest.approx(2 * 140 / 110.6, rel=0.05)
    assert saving["vicreg-sweep"] == pytest.approx(9 * 140 / 112.7, rel=0.05)
    assert 1 < saving["overhead"] < saving["main-fine"] < saving["bures-vs-nuclear"]


@pytest.mark.slow
def test_the_quick_benchmark_writes_every_figure_resumes_and_refuses_unlike_losses(tmp_path):
    def benchmark(*options):
        command = [sys.executable, "-m", "benchmarks.speed", "--quick", "--out", tmp_path / "bench.json", *options]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    first = benchmark()
    assert first.returncode == 0, first.stderr
    written = json.loads((tmp_path / "bench.json").read_text())
    assert all(finding["name"] in first.stdout for finding in written["findings"])
    assert [finding["value"] < 1e-4 for finding in written["findings"] if finding["is_check"]] == [True, True]
    assert benchmark("--resume").stdout == first.stdout
    written["measured"]["grid"]["plain"]["losses"][0] += 1
    (tmp_path / "bench.json").write_text(json.dumps(written))
    assert "did not reach the same loss" in benchmark("--resume").stderr
