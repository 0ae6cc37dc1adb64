"""One cell's study: what identifies it, and what its trials add up to."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from harness.recipe import Recipe, Run
from harness.recipe.report_settings import COMPONENTS
from harness.recipe.schema import OBJECTIVE_HELD_OUT
from harness.recipe.search_settings import Dimension
from harness.recipe.search_space import Point, Search, Space
from harness.reporting.cells import Cell, make_cells
from harness.reporting.settings import hashable
from harness.reporting.wording import describe
from harness.search.ledger import Ledger, Trial
from harness.store.results import Result
from harness.utils.files import digest


@dataclass(eq=False)
class Study:
    """Cells that differ only in how they are shown have one `ledger` between them."""

    search: Search
    space: Space
    cell: Cell
    ledger: Ledger | None = None
    _resolved: dict[str, tuple[Run, list[str]]] = field(default_factory=dict)

    @property
    def title(self) -> str:
        if "regularizer.name" in self.space.tuned:  # even if the first choice is none
            return f"{describe(self.cell.host)} + {describe(self.cell.regularizer)}"
        return self.cell.title()

    @property
    def trials(self) -> list[Trial]:
        """A ledger may hold more than this recipe's budget, and the rest would be an unfair advantage."""
        return self.ledger.trials[: self.search.settings.trials] if self.ledger else []

    @property
    def winner(self) -> Trial | None:
        """The earliest wins a tie."""
        return max((one for one in self.trials if one.score is not None), key=lambda one: one.standing, default=None)

    @property
    def is_exhausted(self) -> bool:
        """Whether every distinct run of the space has been tried, within the budget."""
        return self.ledger is not None and self.ledger.about.get("size") == len(self.trials)

    @property
    def trials_left(self) -> int:
        return 0 if self.is_exhausted else self.search.settings.trials - len(self.trials)

    @property
    def has_ended(self) -> bool:
        return not self.trials_left and all(trial.status != "pending" for trial in self.trials)

    @property
    def prunes(self) -> bool:
        """A space that the budget covers twice over gains nothing by guessing early."""
        size = math.prod(self.space.size_of(dimension) for dimension in self.space.dimensions)
        return self.search.settings.prune and 2 * size > self.search.settings.trials

    def _resolve(self, point: Point) -> tuple[Run, list[str]]:
        name = digest(point)
        if name not in self._resolved:
            self._resolved[name] = self.space.resolve(point)
        return self._resolved[name]

    def run_at(self, point: Point) -> Run:
        """On the full labelled set."""
        return self._resolve(point)[0]

    def trial_run(self, point: Point) -> Run:
        return self.search.trial(self.run_at(point))

    def values(self, trial: Trial) -> dict[str, Any]:
        """As they would be written, for the settings that apply to this trial."""
        applied = self._resolve(trial.point)[1]
        return {one.key: one.value_at(trial.point[one.key]) for one in self.space.dimensions if one.key in applied}

    @cached_property
    def probes(self) -> list[Run]:
        return [self.search.trial(run) for run, _ in self.space.probes]

    @cached_property
    def key(self) -> str:
        """A hash of all that decides the trials, but for the budget, the code, the data and the weights."""
        points = ({key: float(value) for key, value in point.items()} for point in self.space.corners)
        corners = zip(points, self.probes, strict=True)
        runs = sorted(digest([point, run.settings_key, run.scorings()]) for point, run in corners)
        shapes = {one.key: [one.is_range, one.log, one.step] for one in self.space.dimensions}
        return digest([runs, shapes, self._options])[:20]

    @property
    def _options(self) -> dict[str, Any]:
        options = {f"search.{name}": value for name, value in asdict(self.search.settings).items() if name != "trials"}
        holds_out = self.search.settings.objective == OBJECTIVE_HELD_OUT
        return {key: value for key, value in options.items() if holds_out or "held_out" not in key}

    @property
    def code(self) -> str:
        return digest(sorted(run.key for run in self.probes))

    @property
    def location(self) -> str:
        return "; ".join(sorted({run.location for run in self.probes}))

    @property
    def definition(self) -> dict[str, Any]:
        """For telling the user what has changed."""
        searched = {f"search.space.{one.key}": one.node.plain() for one in self.space.dimensions}
        fixed = {key: value for key, value in self.space.probes[0][0].settings.items() if key not in self.space.tuned}
        return searched | self._options | fixed

    @property
    def dimensions(self) -> Sequence[Dimension]:
        """In an order that does not depend on how the recipe lists them."""
        return sorted(self.space.dimensions, key=lambda one: one.key)


def make_studies(recipe: Recipe, search: Search) -> list[Study]:
    """With no ledgers yet."""
    firsts = [space.probes[0][0] for space in search.spaces]
    firsts = [replace(run, settings=run.settings | {"tuned": [*run.tuned, *search.tuned]}) for run in firsts]
    cells = {cell.run.cell: cell for cell in make_cells([*map(Result, firsts)], recipe.axes)}
    studies = []
    for space, run in zip(search.spaces, firsts, strict=True):
        cell = cells[run.cell]
        searched = {name: f"searched {name}" for name in COMPONENTS if f"{name}.name" in space.tuned}
        studies.append(Study(search, space, replace(cell, place=cell.place | searched)))
    titles = Counter(study.title for study in studies)
    for study in [study for study in studies if titles[study.title] > 1]:
        study.cell = replace(study.cell, place=study.cell.place | _axes_of(study.space, recipe.axes))
    return studies


def _axes_of(space: Space, axes: list[str]) -> dict[str, Any]:
    """For an axis that applies to only some of the components that are searched."""
    keys = [key for key in axes if "." in key and not key.endswith(".name")]
    return {key: hashable(run.settings[key]) for run, _ in space.probes for key in keys if key in run.settings}
