"""The options that the commands and `harness.run` share."""

import inspect
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
import typer
from PIL import Image

import harness
from harness import api
from harness.cli.commands import app
from harness.execution.options import Options
from harness.inference import rebuilding
from harness.planning import calibration

LAUNCH = {"device", "threads", "max_cohort", "loaders", "exact", "executor", "workers", "address", "executor_config"}


@pytest.mark.parametrize(
    ("command", "names"),
    [
        *((command, LAUNCH) for command in ("run", "search", "schedule")),
        ("plan", {"device", "threads", "max_cohort", "workers"}),
        ("discover", {"device", "threads", "loaders"}),
        ("predict", {"device", "threads"}),
    ],
)
def test_each_command_has_its_flags(command, names):
    flags = {flag for parameter in typer.main.get_command(app).commands[command].params for flag in parameter.opts}
    assert {name for name in LAUNCH if f"--{name.replace('_', '-')}" in flags} == names


def test_flags_and_keywords_give_the_same_options(bia, monkeypatch):
    launches = []
    monkeypatch.setattr(api, "train", lambda recipe, store, options, repair: launches.append(options))
    bia("run", "tiny.yaml", "--threads", 3, "--max-cohort", 2, "--exact", "--wait")
    harness.run("tiny.yaml", threads=3, max_cohort=2, exact=True)
    assert launches == [Options(threads=3, max_cohort=2, exact=True)] * 2
    assert set(inspect.signature(harness.run).parameters) > LAUNCH
    with pytest.raises(TypeError, match="thraeds"):
        harness.run("tiny.yaml", thraeds=3)


def test_a_plan_measures_the_cpu_with_the_given_threads(bia, monkeypatch):
    asked = []
    monkeypatch.setattr(calibration, "_matrix_product_speed", lambda threads: asked.append(threads) or 1e10)
    assert bia("plan", "tiny.yaml", "--device", "cpu", "--threads", 3).status == 0
    assert set(asked) == {3}


def test_predict_uses_the_given_threads(bia, monkeypatch):
    def predict(files):
        return pd.DataFrame(
            {"group": [f"threads_{torch.get_num_threads()}"], "is_new": True, "confidence": 1.0, "fits": True}
        )

    Image.new("RGB", (8, 8)).save("one.png")
    monkeypatch.setattr(rebuilding, "open_run", lambda *_: SimpleNamespace(predict=predict))
    assert "threads_3" in bia("predict", "RUN", "one.png", "--threads", 3).out
