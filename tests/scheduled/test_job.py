"""A scheduled job, with real training."""

import json
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.execution.options import Options
from harness.recipe import load_recipe
from harness.scheduled import turn
from harness.scheduled.job import Job
from harness.scheduled.limits import Limits
from harness.store.store import Store
from tests.commands.conftest import RECIPE as TINY_GRID
from tests.scheduled import crontab
from tests.scheduled.nights import ANY_SPEED, RECIPE, in_bia, night, write_recipe
from tests.tiny import image_tree

PLUGIN = """import torch

class Mine(torch.nn.Module):
    def forward(self, features, context):
        return {} * -context.outputs["logits"].log_softmax(-1)[..., 0].mean()
"""


def test_a_job_is_quiet_on_a_rerun_and_finds_a_bug_in_a_plugin(bia, project):
    dataset = {"name": "folder", "root": str(image_tree(project / "images", per_class=16)), "known_classes": 2}
    grid = {"regularizer": ["none", {"name": "mine.py:Mine", "weight": 1}]}
    Path(RECIPE).write_text(json.dumps(TINY_GRID | {"dataset": dataset, "seeds": [0, 1, 2], "grid": grid}))
    nights = []
    for strength in (0, 0, 100):
        Path("mine.py").write_text(PLUGIN.format(strength))
        nights.append(bia("schedule", RECIPE, "--now", *ANY_SPEED))
    assert [one.status for one in nights] == [0, 0, 3], nights[-1].out
    assert "Nothing to compare with" in nights[0].out
    assert "speed was not compared" not in nights[1].out
    sentence = nights[2].out.splitlines()[-1]
    assert re.match(r"Regression in .*: accuracy fell in .*Mine", sentence)
    for page in ("reports/nightly/index.html", "reports/index.html"):
        assert f'<p class="verdict worse">{sentence}</p>' in Path(page).read_text()
    assert len(Store("runs").records()) == 18
    again = bia("compare", RECIPE, *ANY_SPEED)
    assert (again.status, again.out.splitlines()[-1]) == (3, sentence)


@pytest.fixture
def take_turn(project):
    write_recipe()
    job = Job(load_recipe(RECIPE), RECIPE, [], Path("runs"), None, Path("report"), Options(), Limits(), "previous")
    return lambda: turn.taking_turn(job, Store("runs"))


def test_only_a_turn_that_was_cut_off_leaves_its_tag_to_the_next(take_turn):
    with take_turn() as first:
        night(first, in_bia("failed"))
    with take_turn() as second:
        night(second, in_bia("pending"))
    with take_turn() as third:
        assert first < second == third


def test_one_overlapping_job_waits_and_any_other_is_skipped(take_turn, bia, monkeypatch):
    is_waiting = threading.Event()
    monkeypatch.setattr(turn.log, "info", lambda *_: is_waiting.set())
    monkeypatch.setattr(turn, "_SECONDS_TO_QUEUE", 0)

    def later_tag():
        with take_turn() as tag:
            return tag

    with ThreadPoolExecutor() as pool:
        with take_turn() as first:
            second = pool.submit(later_tag)
            assert is_waiting.wait(300)
            third = bia("schedule", RECIPE, "--now")
            assert (third.status, "Skipped" in third.err, second.done()) == (75, True, False)
        assert second.result() > first


@pytest.mark.slow
def test_the_printed_cron_line_started_twice_at_once_makes_two_whole_sets(bia, tmp_path):
    store, out = "it's $HOME 5%", '"quoted" \\ `report`'
    line = bia(
        "schedule", "tiny.yaml", "--cron", "0 2 * * *", "--store", store, "--out", out, "--threads", 1, *ANY_SPEED
    )

    def start(_):
        command, variables = crontab.shell_command(line.out), crontab.environment(tmp_path)
        return subprocess.run(command, cwd="/", env=variables, capture_output=True, text=True)

    with ThreadPoolExecutor() as pool:
        jobs = list(pool.map(start, range(2)))
    assert [job.returncode for job in jobs] == [0, 0], [job.stderr for job in jobs]
    assert sorted(job.stdout.splitlines()[-1][:13] for job in jobs) == ["No regression", "Nothing to co"]
    records = Store(store).records()
    assert (len(records), len({record.description["tag"] for record in records})) == (8, 2)
    assert all([one["event"] for one in record.events()].count("started") == 1 for record in records)
    assert Path(out, "trend.csv").read_text().count("finished") == 8
