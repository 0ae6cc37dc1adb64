"""A recipe small enough to train in a moment, and ways to train it without MLflow or a report."""

import signal
from contextlib import contextmanager
from itertools import product

import numpy as np
import pytest
import torch
from PIL import Image

from harness.execution.launching import enrol, train_missing
from harness.execution.preflight import check_runs
from harness.execution.resources import Resources
from harness.recipe import load_recipe
from harness.recipe.components import built_in
from harness.runtime.devices import Machine
from harness.runtime.stopping import Stopped
from harness.store.results import read_results
from harness.store.store import Store
from harness.training import checkpoints
from harness.utils import progress

TINY = {
    "dataset": {"name": "digits", "max_per_class": 15},
    "backbone": {"name": "test_vit", "weights": "random", "image_size": 32},
    "method": {"hidden_dim": 32},
    "train": {"epochs": 3, "batch_size": 32, "lr": 0.01},
    "evaluate": {"every": 0},
}
NO_WARMUP = {"lr_warmup_epochs": 0}
FEW_HEADS = NO_WARMUP | {"heads": 2, "projection_dim": 16}
# Method settings that shrink a method further, where it has them.
SHRUNK = {"gcd": {"output_dim": 64}, "cms": {"output_dim": 64}, "selex": {"output_dim": 64}, "sptnet": {"period": 2}}
SHRUNK |= dict.fromkeys(["rapl", "rapl_pretrain", "uno_pretrain", "rkd_pretrain"], NO_WARMUP)
SHRUNK |= dict.fromkeys(["uno", "iic", "rkd"], FEW_HEADS) | {"comex": FEW_HEADS | {"queue_size": 40}}
SHRUNK |= {"rankstats": {"ramp_epochs": 4, "consistency_weight": 5}}
SHRUNK |= {"pim": {"output_dim": 64, "fit_steps": 5}, "activegcd": {"label_budget": 12, "rounds": 2}}
SHRUNK |= {"dccl": NO_WARMUP | {"output_dim": 64, "concept_images": 4}, "gpc": {"output_dim": 64}}
SHRUNK |= {"promptcal_warmup": {"output_dim": 64}, "promptcal": {"output_dim": 64, "memory_size": 100}}
RESNET = {"backbone.name": "test_resnet", "backbone.image_size": 40}
# No training; a classifier; a clusterer with a pass before each epoch; a second stage on pixels; pre-training for NCD.
ONE_OF_EACH_KIND = ("kmeans", "simgcd", "cms", "sptnet", "rapl")


def method(name, **settings):
    return {"name": name} | SHRUNK.get(name, {}) | settings


def forms(trained=False):
    """Overrides for every method: under its authors' task, and under GCD too if it has a form for that."""
    found = {}
    for name, component in built_in("method").items():
        declared = component.declared
        is_for_ncd = declared.trains_on and declared.trains_on.sampler in ("labelled", "shuffled")
        if is_for_ncd:
            task = "ncd" if "ncd" in declared.tasks else "supervised"
            found[name] = {"method": method(name), "dataset.task": task} | RESNET
        if "gcd" in declared.tasks and not name.endswith("_pretrain") and (declared.trains_on or not trained):
            found[f"{name} under gcd" if is_for_ncd else name] = {"method": method(name)}
    return found


def each(names, quick=ONE_OF_EACH_KIND):
    """These forms as a test's cases. Those that are not `quick` are left to `make test-all`."""
    left = (pytest.mark.slow, pytest.mark.exhaustive)
    return [pytest.param(name, marks=() if name in quick else left) for name in names]


def train(folder, overrides=None, *, max_cohort=64, loaders=0, device="cpu", resources=Resources, pause_at=None):
    """Train the tiny recipe under these overrides, and return each run's result."""
    recipe, store = load_recipe(TINY, overrides or {}), Store(folder)
    opened = resources(Machine.choose(device, loaders))
    check_runs(recipe.runs, opened)
    store.create()
    train_missing(enrol(recipe, store, opened), opened, max_cohort, dict.fromkeys(recipe.runs, pause_at))
    return read_results(recipe.runs, store)


def record_of(folder, result):
    return Store(folder).match([result.run])[0]


def weights(folder, result):
    assert result.status == "finished", result.message
    state = checkpoints.read(record_of(folder, result).weights)
    own = {f"regularizer {name}": value for name, value in state["regularizers"].items() if torch.is_tensor(value)}
    return state["model"] | own


def identical(first, second):
    assert first.keys() == second.keys()
    return all(torch.equal(first[name], second[name]) for name in first)


@contextmanager
def interrupted_at(share, cohort=1):
    """Ctrl-C once that cohort has done this share of its steps."""

    @contextmanager
    def display(description, total):
        done = 0

        def advance(units):
            nonlocal done
            done += units
            if description.startswith(f"Cohort {cohort}/") and done >= share:
                raise KeyboardInterrupt

        yield advance

    with progress.shown_on(display), pytest.raises(KeyboardInterrupt):
        yield


def image_tree(root, classes=4, per_class=8, seed=0):
    """Noisy patches of one colour to a class."""
    random = np.random.default_rng(seed)
    for label, colour in enumerate(128 + 85 * np.array([*product((-1, 1), repeat=3)][:classes])):
        (root / f"class{label}").mkdir(parents=True)
        for index in range(per_class):
            pixels = (colour + random.integers(-40, 40, (36, 40, 3))).astype(np.uint8)
            Image.fromarray(pixels).save(root / f"class{label}" / f"{index}.png")
    return root


@contextmanager
def signalled_at(share, number=signal.SIGTERM, task="Cohort 1/"):
    """A real signal to this process, once the first task with this name has done this share of its work."""

    @contextmanager
    def display(description, total):
        done = 0

        def advance(units):
            nonlocal done
            before, done = done, done + units
            if description.startswith(task) and before < share * total <= done:
                signal.raise_signal(number)

        yield advance

    with progress.shown_on(display), pytest.raises(Stopped):
        yield
