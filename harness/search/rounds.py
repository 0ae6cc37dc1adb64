"""Running the studies side by side, a round at a time, so that all their trials share cohorts.

Each decision is saved whole, and depends only on its own study's ledger. So a search that is killed at any point
goes on to the same trials.
"""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import median_high

from harness.errors import InputError
from harness.execution.launching import Launcher
from harness.recipe import Recipe, Run
from harness.recipe.search_space import RUNGS, Point, Search, objective_metric, rung_epochs
from harness.recipe.variants import told_apart
from harness.search.ledger import Trial
from harness.search.sampling import Sampler
from harness.search.study import Study
from harness.store.history import History
from harness.store.record import Record
from harness.utils.files import digest
from harness.utils.text import count, tally

log = logging.getLogger(__name__)


class CutOffError(Exception):
    """The executor has come back without some trials, as when their jobs are cancelled."""


@dataclass(frozen=True)
class _Entrant:
    study: Study
    trial: Trial
    run: Run

    def pause(self, stage: int) -> int | None:
        """None where the run goes on to its end."""
        return dict(enumerate(rung_epochs(self.run))).get(stage)


@dataclass(frozen=True)
class Rounds:
    """Each of `studies` has its own ledger, and this process owns them all."""

    recipe: Recipe
    search: Search
    studies: list[Study]
    launcher: Launcher

    def run(self) -> None:
        for trial in (trial for study in self.studies for trial in study.trials if trial.status == "failed"):
            trial.status, trial.message = "pending", ""  # as with any run, the cause may have been mended
        while True:
            for study in self.studies:
                if study.trials_left and not any(trial.status == "pending" for trial in study.trials):
                    self._ask(study)
            if all(study.has_ended for study in self.studies):
                return
            # Studies that prune nothing still pause with the others, to stay in their cohorts.
            for stage in range(RUNGS + 1) if any(study.prunes for study in self.studies) else [RUNGS]:
                if entrants := self._entrants(stage):
                    self._train(entrants, stage)
            for study in self.studies:
                log.info("%s", _progress(study))

    def _ask(self, study: Study) -> None:
        assert study.ledger
        sampler, trials = Sampler(study), study.ledger.trials
        tried = {_identity(study.trial_run(trial.point)) for trial in trials}
        this_round = trials[-1].round + 1 if trials else 1
        for _ in range(min(self.search.settings.round, study.trials_left)):
            number = len(trials) + 1
            point = next((one for one in sampler.candidates(number) if self._is_new_and_fit(study, one, tried)), None)
            if point is None:
                study.ledger.about["size"] = len(trials)
                break
            trials.append(Trial(number, this_round, point))
            sampler.tell(trials[-1])
        study.ledger.save()

    def _is_new_and_fit(self, study: Study, point: Point, tried: set[str]) -> bool:
        """The ends of the space are checked beforehand, but not all between them can be run, such as any image size."""
        with suppress(InputError):
            run = study.trial_run(point)
            if _identity(run) not in tried:
                tried.add(_identity(run))
                self.launcher.check(with_starts([run, study.run_at(point)]))
                return True
        return False

    def _entrants(self, stage: int) -> list[_Entrant]:
        waiting = [
            (study, trial)
            for study in self.studies
            for trial in study.trials
            if trial.status == "pending" and len(trial.scores) <= stage
        ]
        probes = [probe for study in self.studies for probe in study.probes]
        runs = told_apart([study.trial_run(trial.point) for study, trial in waiting], probes)
        return [_Entrant(study, trial, run) for (study, trial), run in zip(waiting, runs, strict=True)]

    def _train(self, entrants: list[_Entrant], stage: int) -> None:
        pauses = {one.run: epoch for one in entrants if (epoch := one.pause(stage))}
        goal = f"rung {stage + 1} of {RUNGS}" if pauses else "the end"
        log.info("Round %d: %s to %s.", max(one.trial.round for one in entrants), count(len(entrants), "trial"), goal)
        notes = {one.run: search_notes(self.recipe, one.study, one.trial) for one in entrants}
        records = self.launcher.train(replace(self.recipe, runs=with_starts([*notes])), pauses, notes)
        if lost := [one for one in entrants if not _take_outcome(one, records[one.run], stage)]:
            raise CutOffError(f"{count(len(lost), 'trial')} stopped with no result; `bia status` may say why")
        weak = [one for one in entrants if one.trial.status == "pending" and _is_weak(one.study, one.trial, stage)]
        for one in weak:
            one.trial.status, one.trial.message = "pruned", f"in the weaker half after epoch {one.trial.epochs}"
        going_on = {records[one.run] for one in entrants if one.trial.status == "pending"}
        # Before the ledgers are saved: a kill between the two then only repeats the decision.
        if dropped := [records[one.run] for one in weak if records[one.run] not in going_on]:
            self.launcher.prune(dropped, f"in the weaker half of its study at {goal}")
        for study in dict.fromkeys(one.study for one in entrants):
            assert study.ledger
            study.ledger.save()


def with_starts(runs: list[Run]) -> list[Run]:
    return [stage for run in runs for stage in run.stages]


def search_notes(recipe: Recipe, study: Study, trial: Trial, role: str = "trial") -> dict[str, object]:
    """What MLflow shows of a trial, or of a run that confirms it."""
    return {
        "search": recipe.name,
        "study": study.title,
        role: trial.number,
        "objective": study.search.settings.objective,
    }


def _identity(run: Run) -> str:
    return digest([run.key, run.location, run.scorings()])


def _take_outcome(entrant: _Entrant, record: Record, stage: int) -> bool:
    """Another search may have taken the run further. Only what this stage would have seen is read."""
    trial, run, history = entrant.trial, entrant.run, History.of(record)
    trial.record = record.name
    by_epoch = {entry["step"]: entry["metrics"] for entry in history.all("epoch")}
    metric, pause, scorings = objective_metric(run), entrant.pause(stage), list(run.scorings().values())
    at_rungs = [by_epoch.get(epoch, {}).get(metric if run.hold_out else "acc_all") for epoch in rung_epochs(run)]
    status = history.status(scorings)
    if pause and pause in by_epoch:
        trial.scores, trial.epochs, metrics = at_rungs[: stage + 1], pause, by_epoch[pause]
    elif status == "finished":
        metrics = {name: value for scoring in scorings for name, value in history.scores[scoring]["metrics"].items()}
        trial.scores = [*at_rungs, *[None] * (RUNGS - len(at_rungs)), metrics[metric]]
        trial.status, trial.epochs = status, run.epochs
    elif status in ("diverged", "failed"):
        first = History.of(record.start) if record.start else history
        cause = first if first.status() == "diverged" else history
        trial.status, trial.message, trial.epochs = cause.status(scorings), cause.message, history.epochs_done
        metrics = {}
    else:
        return False
    shown = [metric.replace("all", part) for part in ("all", "old", "new")] + ["k_estimated"]
    trial.metrics = {name: metrics[name] for name in shown if name in metrics}
    return True


def _is_weak(study: Study, trial: Trial, rung: int) -> bool:
    """Below the median of all the study's trials that have reached this rung, in this round or before."""
    scores = [score for one in study.trials if len(one.scores) > rung and (score := one.scores[rung]) is not None]
    own = trial.scores[rung]
    return study.prunes and own is not None and own < median_high(scores)


def _progress(study: Study) -> str:
    winner, measure = study.winner, study.search.measure
    best = f"; the best is trial {winner.number}, with {measure} {winner.score:.1f}" if winner else ""
    return f"{study.title}: {tally(trial.status for trial in study.trials)}{best}."
