"""Stores of made-up results, written the way that training writes them."""

import numpy as np

from harness.recipe import load_recipe
from harness.store.journal import event
from harness.store.results import read_results
from harness.store.store import Store
from harness.utils.files import digest

ENVIRONMENT = {"versions": {"torch": "2.9.1", "timm": "1.0.32"}, "device": "cpu", "threads": 1}
DATA = {"fingerprint": "f00d", "split": "5eed", "images": 900, "labelled": 200, "known_classes": 5, "classes": 10}
HOSTILE = '=<script>alert(1)</script> $\\x{ & 50%_#^~ [b]|é λ 中" -- `\x1b'
BASE = {"dataset": "digits", "train": {"epochs": 4}, "evaluate": {"every": 2}, "seeds": [0, 1, 2]}


def recipe_of(overrides=(), **entries):
    """Without figures, which take most of a report's time, unless `report` is given."""
    return load_recipe(
        BASE | {"grid": {"regularizer": ["none", "bia"]}, "report": {"figures": []}} | entries, overrides
    )


def _random(*key):
    return np.random.default_rng(int(digest(key)[:12], 16))


def noisy_accuracy(run):
    """Twins share most of their noise, and each regularised cell has an effect of its own."""
    level = _random(run.twin_group).uniform(40, 70) + _random(run.twin_group, run.seed).normal(0, 1.5)
    return level + bool(run.terms) * (_random(run.cell).normal(0.7, 2) + _random(run.cell, run.seed).normal(0, 0.6))


def _scores(accuracy, suffix=""):
    scores = {"all": accuracy, "old": accuracy * 1.1 + 4, "new": accuracy * 0.95 - 2, "balanced": accuracy - 1}
    return {f"acc_{name}{suffix}": float(value) for name, value in scores.items()}


def _geometry(run, progress):
    power = 1.5 - progress * _random(run.cell).uniform(0, 0.5) + _random(run.cell, run.seed).normal(0, 0.02)
    eigenvalues = np.arange(1, 385) ** -power
    eigenvalues /= eigenvalues.sum()
    vne = float(-(eigenvalues * np.log(eigenvalues)).sum())
    metrics = {"vne": vne, "effective_rank": float(np.exp(vne)), "rank99": int((eigenvalues.cumsum() < 0.99).sum())}
    metrics["frobenius"] = float(np.square(eigenvalues - 1 / 384).sum())
    return metrics | {f"eigenvalue_{i + 1}": float(eigenvalues[i]) for i in range(10)}, eigenvalues.tolist()


def journal(run, accuracy, environment=ENVIRONMENT):
    events = [event("started", environment=environment)]
    losses = 1 + 4 / np.sqrt(np.arange(1, run.epochs + 2)) + _random(run.cell, run.seed).normal(0, 0.03, run.epochs + 1)
    for epoch in range(1, run.epochs + 1):
        loss = float(losses[epoch - 1])
        metrics = {"loss": loss, "lr": 0.1 / epoch} | {f"loss/term_{index}": loss / 5 for index in range(5)}
        if run.evaluate.every and epoch % run.evaluate.every == 0:
            progress = epoch / run.epochs
            metrics |= _scores(accuracy * progress**0.2) | _geometry(run, progress)[0]
        events.append(event("epoch", step=epoch, metrics=metrics))
    cost = {"final_loss": float(losses[-1]), "seconds": 60.0 + run.seed}
    if run.train.profile:
        cost |= {"epoch_seconds": 10.0 + bool(run.terms) + run.seed / 10, "peak_memory_mb": 900.0}
        cost["regularizer_share"] = 0.4 * bool(run.terms)
    events.append(event("trained", step=run.epochs, metrics=cost))
    geometry, eigenvalues = _geometry(run, 1)
    metrics = {
        "known": _scores(accuracy) | geometry,
        "estimated": _scores(accuracy / 2, "_estimated_k") | {"k_estimated": 12, "k_error": 20.0},
    }
    for kind, name in run.scorings().items():
        uses_hidden_labels = bool(run.selection_rule or run.label_budget)
        fields = {"protocol": f"unlabelled images, K {kind}", "uses_hidden_labels": uses_hidden_labels}
        events.append(event("scored", step=run.epochs, scoring=name, metrics=metrics[kind], **fields))
        events[-1] |= {"eigenvalues": eigenvalues} if kind == "known" else {}
    return events


def fill_store(recipe, folder, accuracy=noisy_accuracy, **changes):
    """`accuracy(run)` is a number, or else "pending", "failed" or "diverged".

    `changes` are functions of the run that give its `data`, `weights`, `environment` or failure's `message`.
    """
    store = Store(folder)
    store.create()
    records = {}
    for run in recipe.runs:
        if (outcome := accuracy(run)) == "pending":
            continue
        data = DATA | {"fingerprint": digest(run.dataset.root)[:16]}
        facts = {"data": data, "weights": "c0ffee", "environment": ENVIRONMENT, "message": "the loss is not finite"}
        facts |= {name: change(run) or facts[name] for name, change in changes.items()}
        start = run.start and records[run.start.key]
        record = records[run.key] = store.enrol(run, recipe.name, facts["data"], facts["weights"], start)
        if isinstance(outcome, str):
            record.append(event("started", environment=ENVIRONMENT), event(outcome, message=facts["message"]))
        else:
            record.append(*journal(run, outcome, facts["environment"]))
    return store


def results_of(recipe, folder, accuracy=noisy_accuracy, **changes):
    return read_results(recipe.runs, fill_store(recipe, folder, accuracy, **changes))
