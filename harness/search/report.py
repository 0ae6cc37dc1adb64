"""A search's report: that of the confirming runs, with a section on the trials."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from harness.recipe import Recipe
from harness.recipe.schema import OBJECTIVE_NEIGHBOURS
from harness.recipe.search_space import Search
from harness.reporting.formats.spreadsheet import to_csv
from harness.reporting.page.provenance import command
from harness.reporting.publishing import publish
from harness.reporting.report import Report
from harness.reporting.section import Section
from harness.reporting.wording import READ_HIDDEN_LABELS, printable
from harness.search import cautions, winners
from harness.search.figures import search_charts
from harness.search.frame import trials_frame
from harness.search.study import Study
from harness.search.tables import importances_table, winners_table
from harness.store.store import Store
from harness.tracking.feeding import catch_up
from harness.utils.text import count

_OF_COHESION = (
    "Trials read no hidden label. They were scored by cohesion: the share of a cluster's neighbours among the frozen "
    "features that lie in the same cluster, averaged over the clusters."
)
_HOLD_OUTS = {
    "gcd": (
        "They gave up the labels of {classes} of the known classes, as stand-ins for novel ones, and of {images} of "
        "the other labelled images, and were scored on those images."
    ),
    "ncd": (
        "Under NCD they gave up the labels of {classes} of the known classes, as stand-ins for novel ones, and were "
        "scored on {images} of each known class, which they did not train on."
    ),
    "supervised": "Supervised ones were scored on {images} of each class, which they did not train on.",
}


@dataclass(frozen=True)
class SearchReport:
    """`best` is where best.yaml lies. It `is_complete` if no trial failed and every cell has been confirmed."""

    report: Report
    best: Path | None
    is_complete: bool


def publish_search(recipe: Recipe, studies: list[Study], store: Store, folder: Path) -> SearchReport:
    """From the store alone. Until there is a winner, the tables are those of the untuned runs."""
    best = winners.best_recipe(recipe, studies)
    has_ended = all(study.has_ended for study in studies)
    shown = replace(best.recipe, name=recipe.name, source=winners.FILE) if best else recipe
    catch_up(store, [*filter(None, store.match(shown.runs))])
    of_outcome = list(cautions.of_outcome(studies))
    warnings = [printable(text) for text in (*cautions.of_design(studies), *of_outcome, *cautions.of_winners(studies))]
    search, table = studies[0].search, winners_table(studies)
    paragraphs = [_method(search, len(studies)), *warnings, _ending(recipe, best is not None)]
    section = Section(
        "search",
        f"Oracle search {READ_HIDDEN_LABELS}" if search.is_oracle else "Search",
        paragraphs,
        [table, *filter(None, [importances_table(studies)])],
        search_charts(studies) if recipe.report.figures else [],
        {"trials.csv": to_csv(trials_frame(studies, store))},
    )
    results, report = publish(shown, store, folder, [section])
    warnings += winners.write_best(folder, best if has_ended else None)
    report = replace(report, main_tables=[table, *report.main_tables], warnings=[*warnings, *report.warnings])
    is_complete = not of_outcome and all(result.status == "finished" for result in results)
    return SearchReport(report, folder / winners.FILE if best and has_ended else None, is_complete)


def _method(search: Search, cells: int) -> str:
    options = search.settings
    text = f"{'Each of the ' if cells > 1 else 'The '}{count(cells, 'cell')} had a budget of "
    text += f"{count(options.trials, 'trial')}, in rounds of {options.round}, with seed {options.seed}. "
    if search.is_oracle:
        text += "Trials were scored on the hidden labels."
    elif options.objective == OBJECTIVE_NEIGHBOURS:
        text += _OF_COHESION
    else:
        tasks = dict.fromkeys(run.dataset.task for space in search.spaces for run, _ in space.probes)
        shares = {"classes": f"{options.held_out_classes:.0%}", "images": f"{options.held_out_images:.0%}"}
        text += " ".join(["Trials read no hidden label.", *(_HOLD_OUTS[task].format(**shares) for task in tasks)])
    return (
        text + " A trial below its study's median after a third or two thirds of its epochs was pruned." * options.prune
    )


def _ending(recipe: Recipe, has_winners: bool) -> str:
    text = "Outside this section, the page shows the winners, trained again on the full labelled set with fresh seeds."
    text = text if has_winners else "There is no winner yet, so outside this section the page shows the untuned runs."
    words = shlex.split(command(recipe))[2:]
    return (
        f"{text} Every trial is in trials.csv, and the search is repeated by: {shlex.join(['bia', 'search', *words])}"
    )
