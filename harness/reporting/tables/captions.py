"""What every table must say about how its numbers came about."""

from dataclasses import replace
from pathlib import PurePath

from harness.recipe.schema import OBJECTIVE_HELD_OUT, OBJECTIVE_NEIGHBOURS, OBJECTIVE_ORACLE, BackboneSettings
from harness.reporting.analysis import Scoring
from harness.reporting.cells import Cell
from harness.reporting.grouping import grouped
from harness.reporting.paths import without_folders
from harness.reporting.settings import Settings
from harness.reporting.tables.model import Table
from harness.reporting.tables.shared_views import of_shared_views
from harness.reporting.wording import BEST_OF_SWEEP, READ_HIDDEN_LABELS, describe, listed, setting_name
from harness.utils.text import count

_OF_BEST = "The best of its sweep, chosen on hidden labels, so its score is optimistic."
_OF_RULE = "Selected on hidden or test labels, by the authors' rule."
_OF_ORACLE = "Its settings were chosen on the hidden labels by an oracle search, so its score is optimistic."
_OF_BUDGET = "{} asks for up to {:,} hidden labels, which the other methods do not, so it is not comparable."
_OF_TASKS = {
    "gcd": "GCD is scored on the unlabelled training images.",
    "gcd on test": "GCD with dataset.scored_on: test is scored on the {images}.",
    "ncd": (
        "NCD is scored task-agnostic (All, Old, New) on the {images}, and task-aware on the unlabelled training images."
    ),
    "supervised": "Supervised training is scored by top-1 accuracy on the {images}.",
}


def seed_count(cells: list[Cell]) -> int:
    return max((len(cell.results) for cell in cells), default=0)


def of_means(cells: list[Cell]) -> str:
    if (seeds := seed_count(cells)) == 1:
        return "One seed, so there is no standard deviation and no interval."
    short = any(len(cell.finished) < seeds or any(one.needs_scoring for one in cell.results) for cell in cells)
    return f"Mean ± standard deviation over {count(seeds, 'seed')}{', or as many as stated' if short else ''}."


def of_references(scoring: Scoring) -> str:
    several = scoring.contrast.axes and len(set(scoring.references.values())) > 1
    return scoring.reference_title + " in the same setting" * bool(several)


def of_deltas(scoring: Scoring) -> str:
    if not scoring.references:
        return ""
    text = f"Δ is the difference in points from {of_references(scoring)}, paired by seed"
    if seed_count(scoring.cells) == 1:
        return f"{text}."
    return f"{text}, with its 95% t interval: ▲ better, ▼ worse, otherwise inconclusive.{of_first_seeds(scoring)}"


def of_first_seeds(scoring: Scoring) -> str:
    if not (first := len(scoring.first_seeds)):
        return ""
    return f" Stein's two-stage rule chose the number of seeds, so intervals and p use the spread of the first {first}."


def _follow_a_rule(cells: list[Cell]) -> bool:
    return any(cell.follows_a_rule for cell in cells)


def of_budgets(cells: list[Cell]) -> list[str]:
    budgets = dict.fromkeys((cell.run.method.title, cell.label_budget) for cell in cells if cell.label_budget)
    return [_OF_BUDGET.format(*budget) for budget in budgets]


def of_setting(cells: list[Cell]) -> str:
    """The backbone, and the settings that the cells' titles leave unsaid."""
    usual: dict[str, Settings] = {}
    for cell in cells:
        for key, owner in cell.unsaid.items():
            usual.setdefault(owner, {})[key] = cell.place[key]
    alike = grouped(filter(None, usual), lambda owner: describe(usual[owner]))
    parts = [describe(usual[""])] if "" in usual else []
    parts += [f"{values} for {listed(owners, len(owners))}" for values, owners in alike.items()]
    backbones = list(dict.fromkeys(_backbone(cell.run.backbone) for cell in cells if not cell.run.imported_into))
    sentences = [f"Backbone{'s' * (len(backbones) > 1)}: {listed(backbones, most=6)}."] * bool(backbones)
    return " ".join([*sentences, *[f"Unless stated: {'; '.join(parts)}."] * bool(parts)])


def _backbone(backbone: BackboneSettings) -> str:
    weights = "" if backbone.weights == "pretrained" else f" ({PurePath(backbone.weights).name} weights)"
    return f"{without_folders(backbone.name)}{weights} at {backbone.image_size} pixels"


def of_tuning(cells: list[Cell]) -> str:
    runs = [cell.run for cell in cells if cell.run.tuned]
    if not runs:
        return ""
    by = dict.fromkeys([OBJECTIVE_NEIGHBOURS, OBJECTIVE_HELD_OUT], " by a search that read no hidden label")
    by[OBJECTIVE_ORACLE] = " by an oracle search"
    how = listed(by.get(run.settings.get("tuned_by", ""), "") for run in runs)
    return f"Each cell has its own {listed(map(setting_name, runs[0].tuned))}, tuned{how}."


def of_protocol(cells: list[Cell]) -> str:
    epoch = "Scores are from the last epoch" + ", unless marked" * _follow_a_rule(cells)
    tasks = dict.fromkeys(map(_task, cells))
    sentences = [_OF_TASKS[task].format(images=_test_images(cells, task)) for task in tasks]
    return " ".join([*sentences, *[f"{epoch}."] * any(cell.run.epochs for cell in cells)])


def _task(cell: Cell) -> str:
    return cell.run.dataset.task + " on test" * (cell.run.dataset.scored_on == "test")


def _test_images(cells: list[Cell], task: str) -> str:
    results = [result for cell in cells if _task(cell) == task for result in cell.results]
    return " or ".join(dict.fromkeys(filter(None, (result.data.get("test") for result in results)))) or "test split"


def of_seeds(cells: list[Cell]) -> str:
    """What the seeds varied, the view bank, and which results are stale."""
    runs = [cell.run for cell in cells]
    banked = [run for run in runs if run.banked_views]
    varied, fixed = ["initialisation", "batches"], []
    for name, words, relevant in (("split", "the split", runs), ("view_bank", "the view bank", banked)):
        choices = {name in run.settings["vary"] for run in relevant}
        if choices == {False}:
            fixed.append(words)
        elif choices:
            varied.append(words if choices == {True} else f"{words} in some cells")
    text = f"Seeds vary {listed(varied)}"
    if fixed:
        text += f"; {listed(fixed)} {'are' if len(fixed) > 1 else 'is'} fixed"
    stale = listed((cell.title() for cell in cells if cell.is_stale), most=3)
    return f"{text}. {of_view_bank(cells)}" + f" Stale, from code that has since changed: {stale}." * bool(stale)


def of_view_bank(cells: list[Cell]) -> str:
    stages = [run for cell in cells for run in cell.run.stages if run.epochs]
    sizes = sorted({run.banked_views for run in stages} - {0})
    if not sizes:
        return of_shared_views(cells) or "No view bank."
    text = f"Trained on a view bank of {listed(map(str, sizes))} fixed views per image"
    methods = {run.method.title for run in stages if run.banked_views}
    if exempt := [run.method.title for run in stages if run.method.title not in methods]:
        text += f", except {listed(exempt)}"
    text += ", where stated" * any(not run.banked_views and run.method.title in methods for run in stages)
    return f"{text}. {of_shared_views(cells)}".rstrip()


def captioned(table: Table, cells: list[Cell], *sentences: str) -> Table:
    """The table with its whole caption, and a note for each mark that it uses."""
    rows = [row for block in table.blocks for row in block]
    marks = {mark for row in rows for entry in row.entries for mark in entry.marks}
    by_oracle = any(cell.run.is_tuned_by_oracle for cell in cells)
    of_hidden = [_OF_ORACLE] * by_oracle + [_OF_RULE] * _follow_a_rule(cells)
    of_hidden = [*of_hidden, *of_budgets(cells)] or [_OF_RULE]
    meanings = {BEST_OF_SWEEP: _OF_BEST, READ_HIDDEN_LABELS: " Or: ".join(of_hidden)}
    notes = [f"{mark} {meaning}" for mark, meaning in meanings.items() if mark in marks]
    caveats = dict.fromkeys(
        cell.place["dataset"] for cell in cells if any(result.data.get("caveats") for result in cell.results)
    )
    if caveats:
        notes.append(f"The report's warnings about the data apply to {listed(caveats)}.")
    if any(cell.run.imported_into for cell in cells):
        notes.append("Imported results come from other code. What is said here of training does not cover them.")
    caption = " ".join(filter(None, (table.caption, *sentences, of_setting(cells), of_tuning(cells), of_seeds(cells))))
    return replace(table, caption=caption, notes=[*notes, *table.notes])
