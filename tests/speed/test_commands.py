"""The commands that train nothing stay light, and the plan's time follows the machine and the work."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from harness.planning.calibration import Speed
from harness.planning.estimates import Cost
from harness.planning.plan import make_plan
from harness.recipe import load_recipe
from harness.store.store import Store
from tests.tiny import TINY, train

SCRIPT = """
import atexit, sys
from harness.cli import main
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main()
"""
HEAVY = {"torch", "timm", "mlflow", "optuna", "ray", "pandas", "scipy", "sklearn", "matplotlib"}
STEADY = Speed({"fp32": 1e11, "bf16": 1e11}, slowness=1.0, is_gpu=False)


def bia(words, folder):
    done = subprocess.run([sys.executable, "-c", SCRIPT, *words.split()], capture_output=True, text=True, cwd=folder)
    return done.returncode, done.stdout, set(done.stderr.splitlines()[-1].split())


@pytest.mark.parametrize(
    ("words", "status", "unwanted"),
    [
        ("--help", 0, HEAVY | {"numpy", "pydantic"}),
        ("plan paper/main-fine", 0, HEAVY),
        ("run quickstart train.epoch=3", 2, HEAVY | {"numpy"}),
    ],
)
def test_it_imports_no_heavy_library(words, status, unwanted, tmp_path):
    found, _, modules = bia(words, tmp_path)
    assert (found, "typer" in modules, modules & unwanted) == (status, True, set())


def test_the_plans_total_has_every_cohort_and_the_start_up(tmp_path):
    plan = json.loads(bia("plan quickstart --json --device cpu", tmp_path)[1])
    assert plan["seconds"] > sum(cohort["seconds"] for cohort in plan["cohorts"]) > 0
    unknown = json.loads(bia("plan quickstart dataset=folder dataset.root=nowhere --json", tmp_path)[1])
    assert unknown["seconds"] is None


def test_a_cpu_adds_its_arithmetic_to_the_rest_and_a_gpu_hides_the_shorter():
    cost, slow = Cost(3e11, 0, 0, host_seconds=1), replace(STEADY, slowness=2.0)
    assert [slow.seconds(cost, "fp32", workers) for workers in (1, 2)] == [5, 8]
    assert replace(slow, is_gpu=True).seconds(cost, "fp32", 2) == 3
    loading = replace(cost, loading_seconds=16)
    assert [replace(slow, is_gpu=is_gpu).seconds(loading, "fp32", 1) for is_gpu in (False, True)] == [37, 4]
    assert slow.launch_seconds == 2 * STEADY.launch_seconds


def test_the_plan_counts_the_trunk_once_and_nothing_for_what_is_done(monkeypatch, tmp_path):
    monkeypatch.setattr(Speed, "of", lambda device, threads: STEADY)

    def seconds(recipe, overrides):
        return make_plan(load_recipe(recipe, overrides), Store(tmp_path), "cpu", 64).seconds

    alone = seconds({"dataset": "cub"}, {})
    assert alone < seconds({"dataset": "cub"}, {"grid.train.lr": [1, 2, 3, 4, 5, 6, 7, 8]}) < 1.05 * alone
    assert seconds({"dataset": "cub"}, {"seeds": [0, 1]}) == pytest.approx(2 * alone, rel=0.01)
    assert seconds({"dataset": "cub"}, {"train.view_bank": 2}) < alone / 50
    train(tmp_path)
    assert seconds(TINY, {}) == 0


@pytest.mark.parametrize(
    ("flags", "pays"),
    [("sse4a avx512_bf16", True), ("avx512_bf16 amx_bf16", True), ("avx512_bf16", False), ("sse4a avx2", False)],
)
def test_bfloat16_is_suggested_on_amd_and_with_amx_but_not_with_intels_avx512(monkeypatch, tmp_path, flags, pays):
    monkeypatch.setattr("harness.planning.calibration.processor_flags", flags.split)
    plan = make_plan(load_recipe("paper/imbalance"), Store(tmp_path), "cpu", 64)
    assert (("train.precision=bf16",) in plan.cheaper) == pays


def test_the_plan_suggests_only_what_pays_and_its_figure_is_that_recipes(monkeypatch, tmp_path):
    def plan(*overrides, half=2e11):
        monkeypatch.setattr(Speed, "of", lambda device, threads: replace(STEADY, flops={"fp32": 1e11, "bf16": half}))
        return make_plan(load_recipe("paper/imbalance", list(overrides)), Store(tmp_path), "cpu", 64)

    monkeypatch.setattr("harness.planning.plan.host_memory", lambda: 64e9)
    sharing, rounding = "train.shared_views=true", "train.precision=bf16"
    usual, shared = plan(), plan(sharing)
    assert list(usual.cheaper) == [(sharing,), (rounding,), (sharing, rounding)]
    assert usual.cheaper[sharing,] == pytest.approx(shared.seconds)
    assert (len(usual.cohorts), len(shared.cohorts), list(shared.cheaper)) == (12, 1, [(rounding,)])
    assert 3 < usual.seconds / shared.seconds < 12
    assert list(plan(half=3e10).cheaper) == [(sharing,)]
    assert plan("train.view_bank=2", half=3e10).cheaper == {}
