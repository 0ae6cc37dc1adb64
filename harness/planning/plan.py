"""What `bia run` would do, worked out without training, data or torch."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

from harness.errors import InputError
from harness.planning.alternatives import alternatives, worth_suggesting
from harness.planning.calibration import Speed
from harness.planning.cohorts import Cohort, form_cohorts, pool_key
from harness.planning.estimates import CachedRows, Cost, cohort_cost
from harness.planning.memory import gpu_memories, host_memory
from harness.planning.sizing import Capacity, finishing_time, sized
from harness.recipe import Recipe, Run
from harness.recipe.report_settings import reference_fix, runs_without_reference
from harness.recipe.schema import START
from harness.store.imports import with_imports
from harness.store.results import Result, read_results
from harness.store.store import Store
from harness.utils.text import count

_WORTH_ADVICE = 600  # seconds


@dataclass(frozen=True)
class PlannedCohort:
    """`cost` is that of the runs still to train; None where the number of images is not known."""

    cohort: Cohort
    cost: Cost | None
    seconds: float | None


@dataclass(frozen=True)
class Plan:
    results: list[Result]
    cohorts: list[PlannedCohort]
    speed: Speed
    # For each method, the preset values that the recipe overrides: key to (preset's values, recipe's values).
    overridden: dict[str, dict[str, tuple[list[object], list[object]]]]
    warnings: list[str]
    workers: int = 1
    # The seconds that the recipe would take with each of these overrides.
    cheaper: dict[tuple[str, ...], float] = field(default_factory=dict)

    @property
    def memory_bytes(self) -> float:
        """Of the largest cohort."""
        return max((one.cost.memory_bytes for one in self.cohorts if one.cost), default=0)

    @property
    def seconds(self) -> float:
        """Until the last worker ends, if the later stages wait for all the first. 0 if nothing is left to train."""
        depths = {len(one.cohort.leader.stages) for one in self.cohorts}
        stages = [[one for one in self.cohorts if len(one.cohort.leader.stages) == depth] for depth in depths]
        training = sum(finishing_time((one.seconds or 0 for one in stage), self.workers) for stage in stages)
        return training and training + self.speed.launch_seconds


def make_plan(
    recipe: Recipe, store: Store, device: str, max_cohort: int, workers: int | None = None, threads: int | None = None
) -> Plan:
    results = read_results(recipe.runs, store)
    settled = {result.run for result in results if result.status in ("finished", "diverged") or result.needs_scoring}
    speed, sizes, capacity = Speed.of(device, threads), Sizes(), _capacity(device, workers)

    def planned(runs: list[Run], done: set[Run]) -> list[PlannedCohort]:
        cached, found = CachedRows(), []
        for cohort in sized(form_cohorts(runs, max_cohort), lambda one: cohort_cost(one, sizes.images), capacity):
            left = Cohort([runs for runs in cohort.trainings if not done.issuperset(runs)])
            cost = None if left.trainings else Cost(0, 0, 0)
            if left.trainings and sizes.images(cohort.leader):
                cost = cohort_cost(left, sizes.images, cached)
            seconds = speed.seconds(cost, cohort.leader.train.precision, capacity.workers) if cost else None
            found.append(PlannedCohort(cohort, cost, seconds))
        return found

    elsewhere = dict.fromkeys(result.recorded_elsewhere for result in results if result.recorded_elsewhere)
    notes = [
        f"Some runs were recorded with {place}; `bia run` reuses them if the content is the same."
        for place in elsewhere
    ]
    warnings = recipe_warnings(with_imports(recipe, store)) + notes
    plan = Plan(results, planned(recipe.runs, settled), speed, _overridden(recipe.runs), warnings, capacity.workers)
    # Other settings make other runs, so each alternative pays for what is finished too.
    others = {
        words: replace(plan, cohorts=planned(runs, set()))
        for words, runs in (alternatives(recipe.runs) if plan.seconds > _WORTH_ADVICE else ())
    }
    room = max(capacity.memory_bytes or math.inf, plan.memory_bytes)
    costed = {words: other.seconds if other.memory_bytes <= room else math.inf for words, other in others.items()}
    return replace(plan, cheaper=worth_suggesting(costed, plan.seconds))


def _capacity(device: str, workers: int | None) -> Capacity:
    """As the local executor will find it. A GPU that is asked for and is not here sets no limit."""
    gpus = gpu_memories() if device.startswith(("auto", "cuda")) else []
    gpus = gpus if device in ("auto", "cuda") else gpus[:1]
    if device.startswith("cuda") and not gpus:
        return Capacity(workers or 1)
    return Capacity.of(gpus or [host_memory()], workers)


def recipe_warnings(recipe: Recipe) -> list[str]:
    warnings = [f"{key} was given, but applies to no run." for key in recipe.idle_overrides]
    warnings += [
        f"The command line replaces the grid's axis, so the {key} written there is not used. Give it too, to keep it."
        for key in recipe.lost_keys
    ]
    warnings += [recipe.search.notice] if recipe.search else []
    if alone := runs_without_reference(recipe.report, recipe.runs):
        warnings.append(
            f"No baseline for {count(len(alone), 'run')}, such as {alone[0]}, so no Δ can be given. "
            f"{reference_fix(recipe.report)}"
        )
    told = (run for run in recipe.runs if run.evaluate.k != "known" and run.settings.get("method.k") == "known")
    for title in dict.fromkeys(run.method.title for run in told):
        warnings.append(
            f"{title} is scored with an estimated K, but trains with the true one. Set method.k: estimated."
        )
    for run in recipe.runs:
        reads_features = any(term.arguments.get("reads") != "projections" for term in run.terms)
        if reads_features and not (run.backbone.trainable_blocks or run.backbone.feature_dim or run.start):
            warnings.append(
                "With backbone.trainable_blocks 0 the features are fixed, so no regularizer can change them."
            )
    probes = [run for space in (recipe.search.spaces if recipe.search else ()) for run, _ in space.probes]
    for run in (*recipe.runs, *probes):
        if run.start and "train.lr" in run.start.overridden_presets and f"{START}train.lr" not in run.settings:
            warnings.append(
                f"train.lr also applies to {run.method.title}'s first stage; {START}train.lr sets it apart."
            )
    return list(dict.fromkeys(warnings))


class Sizes:
    """How many images a run has: from the reader's facts, or from listing the data where that is at hand. Or 0."""

    def __init__(self) -> None:
        self._class_sizes: dict[str, list[float]] = {}

    def images(self, run: Run) -> int:
        key = pool_key(run)
        if key not in self._class_sizes:
            self._class_sizes[key] = self._read(run)
        sizes, settings = self._class_sizes[key], run.dataset
        return round(
            sum(
                min(size, settings.max_per_class or size) * settings.imbalance ** (-rank / max(len(sizes) - 1, 1))
                for rank, size in enumerate(sizes)
            )
        )

    def _read(self, run: Run) -> list[float]:
        images, classes = run.reader.facts["images"], run.reader.facts["classes"]
        if images and classes:
            return [images / classes] * classes
        import numpy as np

        from harness.data.opening import read_pool

        try:
            return np.unique(read_pool(run).labels, return_counts=True)[1].tolist()
        except InputError:
            return []


def _overridden(runs: list[Run]) -> dict[str, dict[str, tuple[list[object], list[object]]]]:
    found: dict[str, dict[str, tuple[list[object], list[object]]]] = defaultdict(dict)
    for run in runs:
        for key, preset_value in run.overridden_presets.items():
            seen = found[run.method.portable_name].setdefault(key, ([], []))
            for values, value in zip(seen, (preset_value, run.settings[key]), strict=True):
                values += [] if value in values else [value]
    return dict(found)
