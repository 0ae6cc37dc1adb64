"""Every comparison that a recipe's results allow. Nothing here depends on how a table is laid out."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from harness.recipe import Recipe
from harness.recipe.report_settings import references
from harness.recipe.runs import pretrainings
from harness.recipe.schema import GRADIENT_SHARE
from harness.reporting.cells import Cell, Place, make_cells
from harness.reporting.contrasts import Contrast
from harness.reporting.grouping import grouped
from harness.reporting.naming import named
from harness.reporting.parts import Ablation, find_ablation
from harness.reporting.settings import is_tunable
from harness.reporting.statistics import ALPHA, INCONCLUSIVE, Difference, averaged, holm_once_each, paired, t_test
from harness.reporting.steps import accuracy_step
from harness.reporting.wording import BEST_OF_SWEEP, READ_HIDDEN_LABELS, listed
from harness.store.results import Result

ACCURACIES = {"acc_all": "All", "acc_old": "Old", "acc_new": "New", "acc_balanced": "Balanced"}
TASK_AWARE = "acc_new_task_aware"
ESTIMATED_K = "_estimated_k"


@dataclass(frozen=True, eq=False)
class Effect:
    """The Δ by metric of one `subject`, such as a method or a regularizer setting, averaged within each seed.

    `planned` are all its cells, `cells` those that are averaged, and `grounds` what they were measured on.
    """

    subject: Place
    planned: list[Cell]
    cells: list[Cell]
    differences: dict[str, Difference | None]
    p_holm: float | None
    grounds: frozenset[Place]

    @property
    def title(self) -> str:
        cell = self.planned[0]
        return cell.describe(self.subject) if "method" in dict(self.subject) else cell.words(self.subject)[0]

    @property
    def on_all(self) -> Difference | None:
        return next(iter(self.differences.values()))

    @property
    def verdict(self) -> str:
        return self.on_all.verdict if self.on_all and self.p_holm is not None and self.p_holm < ALPHA else INCONCLUSIVE


def are_rivals(effects: Iterable[Effect]) -> bool:
    """Averages over different cells cannot be ranked."""
    return len({effect.grounds for effect in effects}) == 1


@dataclass(frozen=True, eq=False)
class Scoring:
    """The cells under one protocol: with K known, or with K estimated.

    `references` has the compared cells; `family` has the recipe's, whether or not this protocol's tables show them.
    `ablated` are the keys that switch a part on or off.
    `first_seeds` are those whose spread decided how many more to add.
    """

    suffix: str
    cells: list[Cell]
    references: dict[Cell, Cell]
    family: dict[Cell, Cell]
    contrast: Contrast = field(default_factory=Contrast)
    ablated: frozenset[str] = frozenset()
    first_seeds: tuple[int, ...] = ()

    @property
    def all(self) -> str:
        return f"acc_all{self.suffix}"

    @property
    def qualifier(self) -> str:
        return " with K estimated" if self.suffix else ""

    @cached_property
    def metrics(self) -> dict[str, str]:
        """The accuracies to show, with their headings. The balanced one matters where classes are uneven."""
        uneven = any(cell.run.dataset.imbalance > 1 or cell.run.reader.name == "herbarium19" for cell in self.cells)
        tasks = {cell.run.dataset.task for cell in self.cells}
        shown = {"acc_all": "Top-1", "acc_balanced": "Balanced"} if tasks == {"supervised"} else dict(ACCURACIES)
        if not uneven:
            del shown["acc_balanced"]
        shown |= {TASK_AWARE: "Task-aware"} if "ncd" in tasks else {}
        return {name + self.suffix: title for name, title in shown.items()}

    @cached_property
    def reference_title(self) -> str:
        return listed(self.contrast.reference_title(*pair) for pair in self.references.items())

    def pairs(self, cell: Cell, metric: str) -> dict[int, float]:
        return paired(cell.values(metric), self.family[cell].values(metric)) if cell in self.family else {}

    def difference(self, cell: Cell, metric: str) -> Difference | None:
        return self.mean_difference([cell], metric)

    def mean_difference(self, cells: list[Cell], metric: str) -> Difference | None:
        """The cells of a seed see the same batches and may move together, so their steps are averaged too."""
        if not (differences := averaged([self.pairs(cell, metric) for cell in cells])):
            return None
        first = [differences[seed] for seed in self.first_seeds if seed in differences]
        return t_test(differences.values(), fmean(self._step(cell, metric) for cell in cells), first)

    def _step(self, cell: Cell, metric: str) -> float:
        finished = [*cell.finished, *self.family[cell].finished]
        return accuracy_step(metric, finished[0].data, [one.metrics for one in finished])

    def test_of(self, cell: Cell) -> Hashable:
        """Equal for the rows that show one test, as those of `evaluate.k: [known, both]` do with K known."""
        kind = "estimated" if self.suffix else "known"
        return tuple((one.training, one.run.scorings().get(kind)) for one in (cell, self.family[cell]))

    @cached_property
    def p_holm(self) -> dict[Cell, float | None]:
        tests = {cell: self.difference(cell, self.all) for cell in self.family}
        corrected = holm_once_each([(self.test_of(cell), test.p if test else None) for cell, test in tests.items()])
        return dict(zip(self.family, corrected, strict=True))

    @property
    def tests(self) -> int:
        """How many `p_holm` allows for."""
        return len({self.test_of(cell) for cell, p in self.p_holm.items() if p is not None})

    def tests_of(self, cells: list[Cell]) -> Hashable:
        return frozenset(map(self.test_of, cells))

    @cached_property
    def effects(self) -> list[Effect]:
        found = []
        for subject, rows in grouped(self.references, self.contrast.subjects(self.references).__getitem__).items():
            planned = [same[0] for same in grouped(rows, self.test_of).values()]
            cells = self._complete(planned)
            found.append((subject, planned, cells, {one: self.mean_difference(cells, one) for one in self.metrics}))
        corrected = holm_once_each(
            [(self.tests_of(cells), test.p if (test := tests[self.all]) else None) for *_, cells, tests in found]
        )
        return [
            Effect(*parts, p, frozenset(self.contrast.ground(cell, self.references[cell]) for cell in parts[2]))
            for parts, p in zip(found, corrected, strict=True)
        ]

    def _complete(self, cells: list[Cell]) -> list[Cell]:
        """The cells to average. Every seed must average the same ones, or gaps would pass for noise or effect.

        That is all that have a pair, if they share two seeds, and otherwise the largest block without gaps.
        """
        seeds = {cell: frozenset(pairs) for cell in cells if (pairs := self.pairs(cell, self.all))}
        if not seeds or len(frozenset.intersection(*seeds.values())) > 1:
            return list(seeds)
        blocks = {wanted: [cell for cell in seeds if wanted <= seeds[cell]] for wanted in dict.fromkeys(seeds.values())}
        return blocks[max(blocks, key=lambda wanted: (len(wanted) > 1, len(wanted) * len(blocks[wanted])))]

    def sweep_of(self, place: Iterable[tuple[str, object]]) -> Place:
        """Equal for the members of a sweep, which differ only in what could be tuned. Shares are apart from weights."""
        pairs = list(place)
        fixed = [(key, value) for key, value in pairs if key in self.ablated or not is_tunable(key)]
        return (*fixed, *((key, None) for key, _ in pairs if key.endswith(f".{GRADIENT_SHARE}")))

    @cached_property
    def best_of_sweeps(self) -> set[Cell]:
        # The first stages of a search's winners differ in what it tuned, and nobody chose among them.
        free = [cell for cell in self.cells if cell.run.tuned or "tuned_by" not in cell.run.settings]
        means = {cell: found.mean for cell in free if (found := cell.summary(self.all))}
        sweeps = grouped(means, lambda cell: self.sweep_of(cell.place.items()))
        return {max(sweep, key=means.__getitem__) for sweep in sweeps.values() if len(sweep) > 1}

    def marks(self, cell: Cell) -> str:
        return BEST_OF_SWEEP * (cell in self.best_of_sweeps) + hidden_label_mark([cell])


def hidden_label_mark(cells: list[Cell]) -> str:
    return READ_HIDDEN_LABELS * any(cell.uses_hidden_labels for cell in cells)


@dataclass(frozen=True, eq=False)
class Analysis:
    """`scorings` are those that the recipe asks for; the first is the main one.

    A pre-training that another cell continues is among the `cells`, but has no row of its own in the scorings.
    """

    recipe: Recipe
    results: list[Result]
    cells: list[Cell]
    references: dict[Cell, Cell]
    without_reference: list[Cell]

    def scoring(self, suffix: str, cells: list[Cell]) -> Scoring:
        shown = {cell: self.references[cell] for cell in cells if cell in self.references}
        contrast, rule = Contrast.of(self.recipe.report), self.recipe.seed_rule
        return Scoring(suffix, cells, shown, self.references, contrast, self.ablation.keys, rule.first if rule else ())

    @cached_property
    def ablation(self) -> Ablation:
        return find_ablation(self.recipe.report.parts, self.main_cells)

    @cached_property
    def cell_of(self) -> dict[str, Cell]:
        """By `Run.cell`."""
        return {cell.run.cell: cell for cell in self.cells}

    @cached_property
    def main_cells(self) -> list[Cell]:
        preparations = pretrainings(cell.run for cell in self.cells)
        return [cell for cell in self.cells if cell.run.cell not in preparations]

    @cached_property
    def scorings(self) -> list[Scoring]:
        known = self.scoring("", [cell for cell in self.main_cells if cell.run.evaluate.k != "estimated"])
        estimated = self.scoring(ESTIMATED_K, [cell for cell in self.main_cells if cell.run.evaluate.k != "known"])
        return [scoring for scoring in (known, estimated) if scoring.cells] or [known]

    def file_name(self, stem: str, scoring: Scoring) -> str:
        return stem if scoring is self.scorings[0] else f"{stem}-estimated-k"


def analyse(recipe: Recipe, results: list[Result]) -> Analysis:
    cells = {cell.run.cell: cell for cell in named(make_cells(results, recipe.axes), recipe.report)}
    preparations = pretrainings(cell.run for cell in cells.values())
    found = references(recipe.report, [cell.run for name, cell in cells.items() if name not in preparations])
    compared = {cells[cell]: cells[reference] for cell, reference in found.items() if reference}
    alone = [cells[cell] for cell, reference in found.items() if not reference]
    in_order = {cell: compared[cell] for cell in cells.values() if cell in compared}
    return Analysis(recipe, results, list(cells.values()), in_order, alone)
