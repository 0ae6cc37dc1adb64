"""`bia compare`, on made-up stores."""

from pathlib import Path

import pytest

from harness.recipe import load_recipe
from harness.store.journal import event
from harness.store.store import Store
from tests.reporting.made_up import journal
from tests.scheduled.nights import RECIPE, in_bia, night, write_recipe

PLUGIN = """import torch

class Mine(torch.nn.Module):
    def forward(self, features, context):
        return features.sum() * {}
"""


@pytest.fixture
def compare(bia):
    write_recipe()

    def call(*options):
        ended = bia("compare", RECIPE, *options)
        ended.sentence = ended.out.strip().rpartition("\n")[2]
        return ended

    return call


@pytest.mark.parametrize(
    ("changes", "options", "status", "words"),
    [
        ((0, 0, 0), [], 0, "No regression in new against old, over 6 runs."),
        ((5, 6, 7), [], 0, "No regression"),
        ((-3, -3, -3), [], 3, "accuracy fell in"),
        ((-2.8, -3, -3.2), [], 3, "(−3.0)"),  # less than the seeds differ by, but steady
        ((-12, -25, -50), [], 3, "(−29.0)"),  # far from steady, but much more than the seeds differ by
        ((-1, -1, -1), [], 0, "over 6 runs."),
        ((-3, -3, -3), ["--tolerance", "4"], 0, "over 6 runs."),
        ((-0.5, -0.5, -0.5), ["--tolerance", "0"], 3, "(−0.5)"),
        ((-1 / 7, -1 / 7, -1 / 7), ["--tolerance", "0"], 0, "may be noise"),  # one of 700 images in each seed
        ((-40, -40, -40), ["--tolerance", "inf"], 0, "No regression"),
        ((-5, 2, -2), [], 0, "beyond the tolerance, but may be noise"),
        ((-2.8, -3, -3.2), ["--alpha", "1e-6"], 0, "may be noise"),
    ],
)
def test_accuracy_must_fall_beyond_both_noise_and_tolerance(compare, changes, options, status, words):
    night("old")
    night("new", lambda run: changes[run.seed] * bool(run.terms))
    ended = compare("--tag", "new", "--against", "old", *options)
    assert (ended.status, words in ended.sentence) == (status, True), ended.out
    assert ("BIA" in ended.sentence) == bool(status)


def test_a_small_fall_in_every_cell_is_found_in_their_average(compare):
    write_recipe(grid={"train.lr": [0.1, 0.2, 0.3]})
    night("old")
    night("new", lambda run: -1.5 + (-2, 0, 2)[(run.seed + round(run.train.lr * 10)) % 3])
    assert compare().sentence.endswith("accuracy fell in All cells (−1.5).")


def test_with_one_seed_the_tolerance_decides_and_says_so(compare):
    write_recipe(seeds=[0])
    night("old")
    night("new", in_bia(-2))
    ended = compare()
    assert (ended.status, "With one seed the noise is unknown" in ended.out) == (3, True)
    assert compare("--tolerance", "2").status == 0


def test_only_the_seeds_that_both_tags_have_are_compared(compare):
    night("old", overrides=["seeds=[0, 1]"])
    night("new", lambda run: -30 * (run.seed == 2))
    ended = compare()
    assert (ended.status, "old has no result for 2 runs" in ended.out) == (0, True)


def test_runs_of_code_that_has_since_changed_are_compared(compare):
    write_recipe(grid={"regularizer": ["none", "mine.py:Mine"]})
    Path("mine.py").write_text(PLUGIN.format(0))
    night("old")
    Path("mine.py").write_text(PLUGIN.format(1000))
    night("new", in_bia(-10))
    assert compare("--tag", "new", "--against", "old").status == 3


@pytest.mark.parametrize(
    ("before", "now", "status", "words"),
    [
        (0, "diverged", 3, "1 run no longer finished"),
        (0, "failed", 3, "1 run no longer finished"),
        (0, "pending", 1, "(1 pending)"),
        (0, "missing", 1, "(1 missing)"),
        ("diverged", "diverged", 0, "over 5 runs"),
        ("failed", 0, 0, "over 5 runs"),
    ],
)
def test_a_run_without_a_result_is_not_averaged_away(compare, before, now, status, words):
    night("old", in_bia(before, seed=1))
    night("new", in_bia(now, seed=1))
    ended = compare()
    assert (ended.status, words in ended.sentence) == (status, True), ended.out


@pytest.mark.parametrize(
    ("before", "now", "options", "status"),
    [
        ((60, 61, 62), (90, 93, 91), [], 3),
        ((600, 61, 62), (90, 93, 91), [], 3),  # the old tag's first seed filled a cache
        ((60, 61, 62), (600, 62, 61), [], 0),
        ((60, 61, 62), (70, 71, 72), [], 0),
        ((60, 61, 62), (70, 71, 72), ["--speed-tolerance", "10"], 3),
        ((40, 70, 62), (50, 95, 90), [], 0),  # a busy machine
        ((60, 61, 62), (30, 31, 32), [], 0),
        ((0.2, 0.2, 0.2), (0.6, 0.6, 0.6), [], 0),
        ((600, 60), (120, 122), [], 3),
        ((60,), (90,), [], 3),
    ],
)
def test_time_must_grow_beyond_both_noise_and_tolerance(compare, before, now, options, status):
    write_recipe(seeds=[*range(len(now))])
    night("old", seconds=lambda run: before[run.seed])
    night("new", seconds=lambda run: now[run.seed])
    ended = compare(*options)
    assert (ended.status, "it is slower" in ended.sentence) == (status, bool(status)), ended.out


@pytest.mark.parametrize(
    "unlike", [{"device": "H100"}, {"processor": "Atom"}, {"threads": 8}, {"cohort": 1}, {"exact": False}]
)
def test_times_under_unlike_conditions_are_not_compared_but_accuracy_is(compare, unlike):
    night("old")
    night("slow", seconds=lambda run: 600, **unlike)
    night("worse", in_bia(-5), **unlike)
    ended = compare("--tag", "slow")
    assert (ended.status, ended.sentence.endswith("speed was not compared for 6 runs.")) == (0, True)
    assert compare("--tag", "worse", "--against", "old").status == 3


def test_two_jobs_that_take_turns_on_unlike_devices_are_each_timed_against_their_own(compare):
    night("cpu-1")
    night("gpu-1", device="H100")
    night("cpu-2", seconds=lambda run: 600)
    night("gpu-2", device="H100")
    night("cpu-3", seconds=lambda run: 600)
    assert "No regression in gpu-2 against gpu-1" in compare("--tag", "gpu-2").sentence
    assert "Regression in cpu-3 against cpu-1: it is slower" in compare().sentence


def test_a_run_that_fails_in_its_second_scoring_has_not_finished(compare):
    write_recipe(evaluate={"k": "both"})
    night("old")
    night("new", in_bia("pending", seed=1))
    (run,) = (run for run in load_recipe(RECIPE).tagged("new").runs if run.terms and run.seed == 1)
    (record,) = Store("runs").match([run])
    record.append(*journal(run, 50)[:-1], event("failed", message="no estimate"))
    ended = compare()
    assert (ended.status, "1 run no longer finished" in ended.sentence) == (3, True), ended.out


def test_previous_passes_over_bad_nights_until_one_is_accepted(compare):
    night("z-broken", lambda run: "failed")
    night("y-first")
    assert (compare().status, compare().sentence.startswith("Nothing to compare with")) == (0, True)
    night("x-good")
    night("cut-off", in_bia("pending"))
    night("narrow", overrides=["regularizer=none"])
    night("bad", in_bia(-5))
    night("still-bad", in_bia(-5))
    ended = compare()
    assert (ended.status, "still-bad against x-good" in ended.sentence) == (3, True)
    assert "x-good against y-first" in compare("--tag", "x-good").sentence
    assert compare("--tag", "cut-off", "--accept").status == 2
    assert compare("--tag", "bad", "--accept").status == 0
    assert compare().sentence.startswith("No regression in still-bad against bad")


def test_a_first_night_in_which_nothing_finished_does_not_pass(compare):
    night("first", lambda run: "failed")
    ended = compare()
    assert (ended.status, ended.sentence) == (1, "Incomplete: no run of first finished (6 failed).")


def test_the_nights_of_another_recipe_with_the_same_baseline_count_only_when_named(compare):
    night("old")
    night("new", in_bia(-5))
    night("theirs", overrides=["name=another", "regularizer=none"])
    assert "Regression in new against old" in compare().sentence
    assert "new against theirs" in compare("--tag", "new", "--against", "theirs").sentence


def test_untagged_runs_can_stand_on_either_side(compare):
    night("old")
    night(None, in_bia(-5))
    assert "Regression in untagged against old" in compare().sentence
    assert "give --against untagged" in compare("--tag", "old").out
    assert compare("--tag", "old", "--against", "untagged").status == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--tag", "nwe"], "newest first: new and old"),
        (["--against", "olf"], "--against: the store has none of the recipe's runs under the tag 'olf'"),
        (["--against", "new"], "both sides"),
        (["train.lr=0.5"], "under any tag"),
        (["--tolerance", "-1"], "--tolerance"),
        (["--speed-tolerance", "nan"], "--speed-tolerance"),
        (["--alpha", "5"], "--alpha"),
        (["--store", "elsewhere"], "there is no store"),
    ],
)
def test_bad_input_is_named(compare, options, words):
    night("old")
    night("new")
    ended = compare(*options)
    assert (ended.status, words in ended.err) == (2, True), ended.err
