"""How many seeds Stein's two-stage rule adds to a recipe.

Nothing is recorded. The number follows from the first seeds' results alone, so every command finds it again.
"""

import math
from dataclasses import dataclass, replace

from harness.recipe import Recipe
from harness.recipe.more_seeds import SeedRule
from harness.reporting.analysis import Analysis, analyse
from harness.reporting.statistics import MOST_SEEDS, pairs_for_width
from harness.store.results import Result, read_results
from harness.store.store import Store
from harness.utils.text import count


@dataclass(frozen=True)
class Decision:
    """The spread calls for `wanted` more seeds. `allowed` has how many each budget leaves room for, by its key."""

    wanted: int
    allowed: dict[str, int]

    @property
    def added(self) -> int:
        return min(self.wanted, *self.allowed.values())


def first_stage(recipe: Recipe) -> Recipe:
    rule = recipe.seed_rule
    return replace(recipe, runs=[run for run in recipe.runs if run.seed in rule.first]) if rule else recipe


def with_added_seeds(recipe: Recipe, store: Store) -> Recipe:
    """The recipe has no imported runs yet. Until its first seeds have ended, it has only those."""
    if not (rule := recipe.seed_rule):
        return recipe
    recipe = first_stage(recipe)
    results = read_results(recipe.runs, store)
    if recipe.report.stale:
        results = [result.former or result for result in results]
    if not (decision := decide(analyse(recipe, results), rule)):
        return recipe
    seeds = [*rule.first, *rule.added(decision.added)]
    cells = [run for run in recipe.runs if run.seed == rule.first[0]]
    return replace(recipe, runs=[run.seeded(seed) for run in cells for seed in seeds])


def _first_results(analysis: Analysis, rule: SeedRule) -> list[Result]:
    return [one for one in analysis.results if one.run.seed in rule.first and not one.run.imported_into]


def _have_ended(results: list[Result]) -> bool:
    return all((one.counts and not one.needs_scoring) or one.status == "diverged" for one in results)


def decide(analysis: Analysis, rule: SeedRule) -> Decision | None:
    """None until the first seeds have ended and show a spread. It never looks at a Δ itself, which keeps the 95%."""
    results, settings = _first_results(analysis, rule), rule.settings
    wanted = [
        pairs_for_width(test.spread, test.first_pairs, settings.width) - test.first_pairs
        for scoring in analysis.scorings
        for cell, reference in scoring.references.items()
        if not (cell.run.imported_into or reference.run.imported_into)
        if (test := scoring.difference(cell, scoring.all)) and test.spread is not None and test.first_pairs
    ]
    if not wanted or not _have_ended(results):
        return None
    allowed = {"max_seeds": max(settings.max_seeds - len(rule.first), 0)}
    # The rows of `evaluate.k: [known, both]` are one training.
    seconds = {(one.run.key, one.run.location): one.metrics.get("seconds", 0.0) for one in results}
    if settings.max_hours and (each := math.fsum(seconds.values()) / len(rule.first)):
        allowed["max_hours"] = math.floor(min(3600 * settings.max_hours / each, MOST_SEEDS))
    return Decision(max(wanted), allowed)


def of_seed_rule(analysis: Analysis) -> str:
    """What the rule has done, for the report's finding."""
    if not (rule := analysis.recipe.seed_rule):
        return ""
    first, goal = len(rule.first), f"intervals narrower than {rule.settings.width:g} points"
    if not (decision := decide(analysis, rule)):
        if _have_ended(_first_results(analysis, rule)):
            return "Stein's two-stage rule added no seed, since no pair of trained cells shows a spread."
        return f"Stein's two-stage rule will add seeds for {goal} once the first {first} have finished."
    opening = f"By Stein's two-stage rule, the spread of the first {first} seeds"
    if not decision.wanted:
        return f"{opening} needs no more for {goal}."
    wanted = f"{decision.wanted:,}" if first + decision.wanted <= MOST_SEEDS else f"over {MOST_SEEDS - first:,}"
    text = f"{opening} called for {wanted} more, for {goal}"
    if decision.added == decision.wanted:
        return f"{text}."
    budget = min(decision.allowed, key=decision.allowed.__getitem__)
    return f"{text}, but {budget} allows only {count(decision.added, 'more seed')}."
