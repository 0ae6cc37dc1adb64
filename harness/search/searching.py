"""A whole search: the rounds, best.yaml, and the runs that confirm the winners."""

import logging
from pathlib import Path

from harness.execution.launching import launching
from harness.execution.options import Options
from harness.planning.plan import recipe_warnings
from harness.recipe import Recipe, Run
from harness.search.cautions import of_design
from harness.search.opening import owning, studies_in
from harness.search.rounds import Rounds, search_notes, with_starts
from harness.search.study import Study
from harness.search.winners import best_recipe, write_best
from harness.store.store import Store
from harness.utils.text import count

log = logging.getLogger(__name__)


def run_search(recipe: Recipe, store: Store, options: Options, folder: Path) -> list[Study]:
    """Run the trials that are missing, write best.yaml into `folder`, and train what it names."""
    studies = studies_in(store, recipe)
    search = studies[0].search
    with launching(store, options) as launcher:

        def record_name(run: Run) -> str:
            return store.record_for(run, *launcher.resources.inputs(run)).name

        corners = [run for space in search.spaces for run, _ in space.probes]
        launcher.check(with_starts([run for study in studies for run in study.probes] + corners))
        for warning in [*recipe_warnings(recipe), *of_design(studies)]:
            if warning != search.notice:
                log.warning("%s", warning)
        log.info("Trials are scored by their %s.", search.measure)
        store.create()
        with owning(studies, recipe.name, store, record_name) as distinct:
            Rounds(recipe, search, distinct, launcher).run()
        best = best_recipe(recipe, studies)
        for warning in write_best(folder, best):
            log.warning("%s", warning)
        if best:
            log.info("Confirming %s on the full labelled set, with fresh seeds.", count(len(best.runs), "winner"))
            notes = {
                run: search_notes(recipe, study, study.winner, "confirms_trial")
                for study, runs in best.runs.items()
                for run in runs
                if study.winner
            }
            launcher.train(best.recipe, notes=notes)
    return studies
