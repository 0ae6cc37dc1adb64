"""A store with made-up results under several tags."""

import json
from pathlib import Path

from harness.recipe import load_recipe
from harness.store.journal import event
from harness.store.store import Store
from tests.reporting.made_up import BASE, DATA, ENVIRONMENT, journal, noisy_accuracy

RECIPE = "nightly.yaml"
# With real training, no test may depend on how busy the machine is.
ANY_SPEED = ("--speed-tolerance", "inf")


def write_recipe(**entries):
    recipe = BASE | {"grid": {"regularizer": ["none", "bia"]}, "report": {"figures": []}} | entries
    Path(RECIPE).write_text(json.dumps(recipe))


def night(tag, change=lambda run: 0, seconds=lambda run: 60 + run.seed, overrides=(), cohort=2, **environment):
    """`change(run)` is added to its usual accuracy, or is "missing", "pending", "failed" or "diverged"."""
    recipe, store = load_recipe(RECIPE, overrides).tagged(tag), Store("runs")
    store.create()
    started = event("started", environment=ENVIRONMENT | environment, cohort=cohort)
    for run in recipe.runs:
        if (outcome := change(run)) == "missing":
            continue
        record = store.enrol(run, recipe.name, DATA, "c0ffee", None)
        if outcome in ("failed", "diverged"):
            record.append(started, event(outcome, message="it broke"))
        elif outcome != "pending":
            events = journal(run, noisy_accuracy(run) + outcome)[1:]
            next(one for one in events if one["event"] == "scored")["metrics"]["seconds"] = seconds(run)
            record.append(started, *events)


def in_bia(change, seed=None):
    """Only in the regularised cell, or in one seed of it."""
    return lambda run: change if run.terms and seed in (None, run.seed) else 0
