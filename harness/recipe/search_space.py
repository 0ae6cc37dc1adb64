"""The space that is searched for each cell of a grid, and the run at any point of it."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from harness.errors import InputError, Problem
from harness.recipe.assignments import Assignment, names_first
from harness.recipe.grid import Axis
from harness.recipe.resolving import Resolver
from harness.recipe.runs import Run
from harness.recipe.schema import (
    COHESION,
    HOLD_OUT,
    OBJECTIVE_HELD_OUT,
    OBJECTIVE_NEIGHBOURS,
    OBJECTIVE_ORACLE,
    START,
    Objective,
)
from harness.recipe.search_settings import Dimension, SearchSettings
from harness.utils.text import count

# For each searched key, a number of its range or the index of a choice.
Point = Mapping[str, float]
# A trial is judged after a third of its epochs, and again after two thirds.
RUNGS = 2
_MOST_COMBINATIONS = 1000
_MEASURES: dict[str, str] = {
    OBJECTIVE_NEIGHBOURS: COHESION,
    OBJECTIVE_HELD_OUT: "held-out accuracy",
    OBJECTIVE_ORACLE: "oracle accuracy",
}
# Cohesion compares trials that have one graph of neighbours, one K and one way of answering.
_FIXED_FOR_COHESION = re.compile(
    r"dataset\..*|backbone\.(name|weights|image_size|checkpoint_key)|method\.(name|inference|k|k_max|k_estimator)"
)
_READ_HIDDEN_LABELS = {"method.selection": "authors", "method.pseudo_labels": "published"}


@dataclass(frozen=True, eq=False)
class Space:
    """One cell of the grid, with the dimensions that apply to it."""

    written: list[Assignment]
    overrides: list[Assignment]
    floating: set[Assignment]
    dimensions: list[Dimension]

    def resolve(self, point: Point) -> tuple[Run, list[str]]:
        """The run for seed 0, and the keys of the point that apply to it."""
        chosen = {one.key: one.at(point[one.key]) for one in self.dimensions}
        searched = names_first([assignment for value in chosen.values() for assignment in value])
        resolver = Resolver(self.floating | {assignment for assignment in searched if not assignment.beside_name})
        run = resolver.resolve(self.written + searched + self.overrides)
        return run, [key for key, value in chosen.items() if not value or not resolver.applied.isdisjoint(value)]

    @cached_property
    def corners(self) -> list[Point]:
        """Points that have between them every choice and both ends of every range, under every component."""
        ends = {one.key: one.written_ends if one.is_range else range(len(one.values)) for one in self.dimensions}
        naming = [one.key for one in self.dimensions if any(assignment.is_name for assignment in one.assignments)]
        first = {key: values[0] for key, values in ends.items()}
        return [
            first | dict(zip(naming, names, strict=True)) | change
            for names in itertools.product(*(ends[key] for key in naming))
            for change in ({}, *({key: value} for key in ends if key not in naming for value in ends[key][1:]))
        ]

    @cached_property
    def probes(self) -> list[tuple[Run, list[str]]]:
        return [self.resolve(point) for point in self.corners]

    def is_whole(self, dimension: Dimension) -> bool:
        """Whether a range is of whole numbers. That is up to the setting's type, and failing that the spelling."""
        return self.types_of(dimension) == {int}

    def types_of(self, dimension: Dimension) -> set[type]:
        runs = [run for run, applied in self.probes if dimension.key in applied]
        stages = [stage for run in runs for stage in run.stages if dimension.key in stage.settings]
        return {type(stage.settings[dimension.key]) for stage in stages}

    def ends(self, dimension: Dimension) -> tuple[float, float]:
        """The lowest coordinate and the highest."""
        low, high = map(float, dimension.written_ends) if dimension.is_range else (0, len(dimension.values) - 1)
        return low, high

    def size_of(self, dimension: Dimension) -> float:
        """How many values it has, which is infinite for a range with no step."""
        low, high = self.ends(dimension)
        if dimension.is_range and not (dimension.step or self.is_whole(dimension)):
            return math.inf
        return round((high - low) / (dimension.step or 1)) + 1

    @property
    def assignments(self) -> list[Assignment]:
        return [*self.written, *(one for part in self.dimensions for one in part.assignments), *self.overrides]

    @cached_property
    def tuned(self) -> list[str]:
        """The settings that differ between points: those searched, and any presets that follow a searched name."""
        runs = [run for run, _ in self.probes]
        own = _differing([run.settings for run in runs])
        of_starts = _differing([run.start.settings for run in runs if run.start])
        return list(dict.fromkeys([*own, *(START + key for key in of_starts if key not in own)]))

    def narrowed(self) -> "Space":
        applied = {key for _, keys in self.probes for key in keys}
        if len(applied) == len(self.dimensions):
            return self
        return replace(self, dimensions=[one for one in self.dimensions if one.key in applied])


def _differing(settings: list[dict[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for one in settings for key in one)
    return [key for key in keys if any(key not in one or one[key] != settings[0].get(key) for one in settings)]


@dataclass(frozen=True)
class Search:
    """`obstacles` keep `bia search` from starting, but not `bia run`, which leaves the search aside.

    The `settings` name an objective, which `is_automatic` if the recipe left the choice open.
    """

    settings: SearchSettings
    spaces: list[Space]
    obstacles: list[Problem]
    is_automatic: bool = False

    def under(self, objective: Objective) -> "Search":
        return replace(self, settings=replace(self.settings, objective=objective))

    @property
    def measure(self) -> str:
        """What its trials' scores are."""
        return _MEASURES[self.settings.objective]

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(one.key for space in self.spaces for one in space.dimensions))

    @cached_property
    def tuned(self) -> list[str]:
        return list(dict.fromkeys(key for space in self.spaces for key in space.tuned))

    @property
    def is_oracle(self) -> bool:
        return self.settings.objective == OBJECTIVE_ORACLE

    @property
    def notice(self) -> str:
        """For the commands that leave the search aside."""
        return (
            f"These are the grid's untuned runs. `bia search` tunes {', '.join(self.keys) or 'nothing'} with up to "
            f"{count(self.settings.trials, 'trial')} for each of {count(len(self.spaces), 'cell')}."
        )

    def trial(self, run: Run) -> Run:
        """The run that stands for these settings during the search."""
        options = self.settings
        settings: dict[str, Any] = run.settings | {"vary": []}
        if run.evaluate.k == "both":
            settings["evaluate.k"] = "known"
        if run.epochs:
            # Scored at its rungs whether or not it pauses there, so that any search can use its journal.
            settings["evaluate.every"] = max(1, round(run.epochs / (RUNGS + 1)))
        if self.is_oracle:
            settings["tuned_by"] = OBJECTIVE_ORACLE
        else:
            # The noise moves into the split, so that the held-out labels are as noisy as the rest.
            held_out = {"classes": options.held_out_classes, "images": options.held_out_images, "seed": options.seed}
            if options.objective == OBJECTIVE_NEIGHBOURS:
                held_out |= {"classes": 0.0, "images": 0.0}
            held_out["label_noise"], settings["dataset.label_noise"] = run.dataset.label_noise, 0.0
            settings |= {HOLD_OUT + name: value for name, value in held_out.items()}
            if (scoring := run.scorings()[settings["evaluate.k"]]) != "known":
                settings[f"{HOLD_OUT}scoring"] = scoring
        return replace(run, settings=settings, seed=options.seed, start=run.start and self.trial(run.start))


def rung_epochs(trial: Run) -> list[int]:
    """A run of one or two epochs has fewer rungs."""
    return [epoch for rung in range(1, RUNGS + 1) if (epoch := rung * trial.evaluate.every) < trial.epochs]


def objective_metric(trial: Run) -> str:
    if trial.hold_out and trial.hold_out.is_empty:
        return COHESION
    return f"{'held_out_' * bool(trial.hold_out)}acc_all{'_estimated_k' * (trial.evaluate.k == 'estimated')}"


def clashes(dimensions: list[Dimension], axes: list[Axis]) -> Iterator[Problem]:
    """A setting that is searched cannot also be an axis, nor be searched twice."""
    for index, dimension in enumerate(dimensions):
        own = {assignment.slot for assignment in dimension.assignments}
        for other in [*axes, *dimensions[:index]]:
            if clash := next((assignment for assignment in other.assignments if assignment.slot in own), None):
                where = "the space" if isinstance(other, Dimension) else "the grid"
                fix = "Keep one: an axis gets a study for each value, and the space is searched within each study."
                yield dimension.problem(f"{clash.key} is also set by {where}, at {clash.node.origin}", fix)
    naming = [one for one in dimensions if any(assignment.is_name for assignment in one.assignments)]
    if math.prod(len(one.values) for one in naming) > _MOST_COMBINATIONS:
        yield naming[0].problem(f"the space has over {_MOST_COMBINATIONS:,} combinations of components")


def make_search(settings: SearchSettings, dimensions: list[Dimension], cells: list[Space], is_narrowed: bool) -> Search:
    """`cells` have the whole space. Those that turn out to be one cell, as baselines do, get one study."""
    narrowed = [cell.narrowed() for cell in cells]
    spaces = list({tuple(run.cell for run, _ in space.probes): space for space in narrowed}.values())
    search = Search(settings, spaces, list(_pinned(dimensions, cells[0].overrides)))
    problems = [
        one.problem("applies to no run", "Remove it, or add a run that has it.")
        for one in dimensions
        if one.key not in search.keys and not (is_narrowed or search.obstacles)
    ]
    problems += [
        one.problem(f"takes whole numbers, so its step cannot be {one.step:g}")
        for space in spaces
        for one in space.dimensions
        if one.step and one.step % 1 and space.is_whole(one)
    ]
    problems += [
        one.problem("is not a number, so it cannot have a range", "List its choices.")
        for space in spaces
        for one in space.dimensions
        if one.is_range and not space.types_of(one) <= {int, float}
    ]
    if problems:
        raise InputError(*problems)
    misfit = _misfit_for_cohesion(search)
    if settings.objective == "auto":
        search = replace(search, is_automatic=True).under(OBJECTIVE_HELD_OUT if misfit else OBJECTIVE_NEIGHBOURS)
    elif settings.objective == OBJECTIVE_NEIGHBOURS and misfit:
        search.obstacles.append(Problem(f"cannot compare trials {misfit}", "Use held_out.", "search.objective"))
    if not search.is_oracle:
        search.obstacles.extend(dict.fromkeys(problem for space in spaces for problem in _peeking(space)))
    return search


def _misfit_for_cohesion(search: Search) -> str:
    runs = [run for space in search.spaces for run, _ in space.probes]
    if any(run.dataset.task != "gcd" for run in runs):
        return "outside GCD"
    if any(run.backbone.weights == "random" for run in runs) and search.settings.objective == "auto":
        return "on a backbone whose frozen features mean nothing"
    if any(run.evaluate.k == "estimated" for run in runs):
        return "that each estimate their own K"
    return next((f"that differ in {key}" for key in search.tuned if _FIXED_FOR_COHESION.fullmatch(key)), "")


def _pinned(dimensions: list[Dimension], overrides: list[Assignment]) -> Iterator[Problem]:
    pinned = {assignment.slot for assignment in overrides}
    for one in dimensions:
        if any(assignment.slot in pinned for assignment in one.assignments):
            fix = f"To keep it at that value, add search.space.{one.key}=null to the command."
            yield one.problem("is searched, but the command line also sets it", fix)


def _peeking(space: Space) -> Iterator[Problem]:
    stages = [stage for run, _ in space.probes for stage in run.stages]
    for key, value in _READ_HIDDEN_LABELS.items():
        if any(stage.settings.get(key) == value for stage in stages):
            node = [one.node for one in space.assignments if one.key.endswith(key)][-1]
            message = f"'{value}' reads hidden or test labels, which a search must not"
            yield node.problem(key, message, "Remove it, or set search.objective: oracle.")
