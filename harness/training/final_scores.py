"""Scoring a run's final weights, and writing the scores and the files that loading the run needs."""

import io
import logging
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.methods import Method
from harness.methods.given import CLASSES, FILE_ORDER
from harness.recipe import Run
from harness.runtime.random_state import reseed
from harness.scoring.protocols import Features
from harness.scoring.scorer import Score, Scorer
from harness.scoring.selection import RULES
from harness.store.arrays import read_arrays, save_arrays
from harness.store.diagnostics import DiagnosticFiles
from harness.store.history import History
from harness.store.journal import event
from harness.training import final_files
from harness.training.final_diagnostics import save_attention, without_confusion
from harness.training.job import Job
from harness.utils.files import replacing

log = logging.getLogger(__name__)


@dataclass(eq=False)
class FinalScoring:
    """`seconds` is the run's time so far, and `chosen_k` the K that an authors' rule chose with the epoch."""

    job: Job
    method: Method
    scorer: Scorer
    features: Features
    seconds: float
    chosen_k: int | None

    def record_missing(self, has_new_weights: bool) -> None:
        """Score in every way that is asked for and not yet recorded."""
        record, started = self.job.record, time.perf_counter()
        done = set(History.of(record).scores)
        if done and (has_new_weights or not final_files.are_whole(record)):
            self._remake_files()
        for run in self.job.runs:
            metrics = {f"metric {metric.portable_name}": metric for metric in run.metrics}
            for kind, name in ((kind, name) for kind, name in run.scorings().items() if name not in done):
                if kind in metrics:
                    fields = self.scorer.with_metric(metrics[kind], self.features, self._predictions(run))
                else:
                    score = self._score(run, kind)
                    self._save(score, name, is_first=not done)
                    fields = score.fields
                if kind == "known":
                    fields["metrics"]["seconds"] = self.seconds + time.perf_counter() - started
                record.append(event("scored", step=run.epochs, scoring=name, **fields))
                done.add(name)
        self._add_diagnostics()

    def _add_diagnostics(self) -> None:
        """Those that the run lacks, perhaps because it finished before they were kept."""
        record, files = self.job.record, DiagnosticFiles(self.job.record)
        for name, (run, kind) in without_confusion(record, self.job.runs if self.job.figures else ()).items():
            if confusion := self._score(run, kind).confusion:
                confusion.save(files.confusion(name))
        if read_arrays(files.feature_sample) is None and (sample := self.scorer.feature_sample(self.features)):
            save_arrays(files.feature_sample, sample)
        if "attention" in self.job.figures:
            save_attention(record, self.job.run, self.method, self.scorer)

    def _score(self, run: Run, kind: str) -> Score:
        task = self.method.task
        reseed(task.labels.device, run.seed, "scoring")
        marks = list(dict.fromkeys(RULES[one.selection_rule].description for one in run.stages if one.selection_rule))
        marks += ["pseudo-labels that depend on file order"] * (FILE_ORDER in task.disclosed)
        marks += [f"{len(task.asked)} hidden labels asked for, whose images are not scored"] * bool(task.asked)
        if kind == "known":
            return self.scorer.with_known_k(run, self.method, self.features, marks)
        score = self.scorer.with_estimated_k(run, self.method, self.features, marks, self.chosen_k)
        if CLASSES in task.disclosed and "method.k" not in run.settings and "method" in run.plugins:
            log.warning(
                "%s is scored with an estimated K, but has read the true one. To train it with an estimate, "
                "add NeedsK to its bases and set method.k: estimated.",
                run,
            )
        return score

    def _predictions(self, run: Run) -> np.ndarray:
        saved = final_files.read_if_whole(np.load, self.job.record.predictions(run.scorings()["known"]))
        return self._score(run, "known").predictions if saved is None else saved

    def _save(self, score: Score, name: str, is_first: bool) -> None:
        """The first scoring is the one that a loaded run shows."""
        record = self.job.record
        _save_array(record.predictions(name), score.predictions)
        if score.groups and is_first:
            score.groups.save(record.groups)
            _save_array(record.file_order, self.scorer.file_order().numpy())
        if score.confusion:
            score.confusion.save(DiagnosticFiles(record).confusion(name))
        if score.heat_maps:
            with replacing(record.heat_maps) as partial:
                score.heat_maps.save(partial, "JPEG", quality=88)

    def _remake_files(self) -> None:
        """The predictions and groups must belong to the weights that the run has now. Its recorded scores stay."""
        first = History.of(self.job.record).all("scored")[0]
        score = self._score(self.job.run.with_scoring(first["scoring"]), "known")
        self._save(score, first["scoring"], is_first=True)
        now = {name: value for name, value in score.fields["metrics"].items() if "acc_" in name}
        if not now.items() <= first["metrics"].items():
            log.warning(
                "%s does not score quite as it did, as may happen on another device. Its first scores stay.",
                self.job.run,
            )


def _save_array(path: Path, array: np.ndarray) -> None:
    content = io.BytesIO()  # given a file, NumPy would not say why a write failed
    np.save(content, array)
    with replacing(path) as partial:
        partial.write_bytes(content.getvalue())
