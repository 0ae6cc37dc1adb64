"""One run's life in a cohort: resuming, recording each epoch, saving, and leaving."""

import copy
import io
import logging
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch.nn.parameter import is_lazy

from harness.exits import exits_as_errors
from harness.faults import DamagedCacheError, is_disk_full, is_out_of_memory
from harness.files import replacing
from harness.recipe import Run
from harness.scoring.groups import Groups
from harness.scoring.protocols import Features
from harness.scoring.scorer import Scorer
from harness.scoring.selection import RULES, Merit
from harness.store.history import History
from harness.store.journal import Event, event
from harness.store.record import Record
from harness.store.store import Store
from harness.training import checkpoints, final_files
from harness.training.checkpoints import State
from harness.training.learner import DivergedError, Learner

log = logging.getLogger(__name__)
# Checkpoints are written at the end of an epoch, as often as keeps them under this share of the time.
_CHECKPOINT_SHARE = 0.04


@dataclass(frozen=True)
class Job:
    """One set of weights to train. Its `runs` have one key, and differ at most in how they are scored or named."""

    runs: list[Run]
    record: Record
    # Whether a run that is still to train starts from these weights.
    is_awaited: bool = False
    # After this many epochs the run is evaluated and saved, and leaves until it is asked for again.
    pause_at: int | None = None
    # Whether a finished run's missing or damaged files are to be made again.
    repairs: bool = False

    @property
    def run(self) -> Run:
        return self.runs[0]

    @property
    def last_epoch(self) -> int:
        return min(self.pause_at or self.run.epochs, self.run.epochs)

    @property
    def is_settled(self) -> bool:
        """A diverged run would only diverge again; a failed one is tried again."""
        scorings = [name for run in self.runs for name in run.scorings().values()]
        history = History.of(self.record)
        status = history.status(scorings)
        if self.last_epoch < self.run.epochs and history.epochs_done >= self.last_epoch:
            return True
        if status == "finished" and self.repairs:
            return final_files.are_whole(self.record)
        if status == "finished" and self.is_awaited:
            return checkpoints.is_readable(self.record.weights)
        return status in ("finished", "diverged")


class Member:
    learner: Learner

    def __init__(self, job: Job) -> None:
        self.job, self.run, self.record = job, job.run, job.record
        self.active = True
        self.trained = False
        self.epoch = 0
        # Within the epoch: the steps taken, and once they all are, the metrics so far.
        self.step = 0
        self.metrics: dict[str, float] = {}
        self.seconds = 0.0
        # Under an authors' rule: the best epoch so far, with its `merit`, `k` and `weights`.
        self.best: State = {}
        self._last_metrics: dict[str, float] = {}
        self._saved_at = (0, 0)
        self._unsaved: list[Event] = []
        self._next_checkpoint = 0.0
        self._has_new_weights = False

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Time the run's own work, and let whatever goes wrong in it end this run alone."""
        started = time.perf_counter()
        try:
            with exits_as_errors():
                yield
        except Exception as error:
            self.leave(error)
        finally:
            self.seconds += time.perf_counter() - started

    def leave(self, error: Exception) -> None:
        """Call this while handling `error`. What is no fault of the run's is raised again, and ends the cohort."""
        if isinstance(error, DamagedCacheError) or is_disk_full(error) or is_out_of_memory(error):
            raise error
        self.active = False
        learner = vars(self).pop("learner", None)
        # Weights that have become NaN can make a user's regularizer raise before the epoch's check.
        if isinstance(error, DivergedError) or (learner and _has_diverged(learner)):
            # What the last step has done may show only in the features that are scored.
            epoch = min(self.epoch + 1, self.run.epochs)
            message = f"its loss or weights stopped being finite in epoch {epoch}; try a lower train.lr"
            message = message if epoch else "the backbone's features are not finite; check its weights"
            self._note_files_read()
            self.record.append(*self._unsaved, event("diverged", message=message))
            self.record.checkpoint.unlink(missing_ok=True)
            log.warning("%s diverged: %s", self.run, message)
        else:
            message = f"{type(error).__name__}: {error}"
            log.warning("%s failed: %s (the traceback is in %s)", self.run, message, self.record.traceback)
            self.record.traceback.write_text(traceback.format_exc(), encoding="utf-8")
            self.record.append(event("failed", message=message))

    def resume(self, state: State) -> None:
        self.learner.load(state)
        self.epoch, self.seconds, self.best = state["epoch"], state["seconds"], state["best"]
        self.trained = "optimizers" not in state
        self.step, self.metrics = state.get("step", 0), state.get("metrics", {})
        self._saved_at = (self.epoch, self.step)
        if self.is_stepping:
            self.learner.resume_epoch(state["within_epoch"])

    @property
    def steps_per_epoch(self) -> int:
        return self.learner.method.task.steps_per_epoch

    @property
    def is_stepping(self) -> bool:
        return self.step > 0 and not self.metrics

    def consider(self, merit: Merit) -> None:
        """Keep the epoch that has just ended if it is the best so far; the earliest wins a tie."""
        self.metrics["selection_score"], k = merit
        if not self.best or merit[0] > self.best["merit"]:
            self.best = {"epoch": self.epoch + 1, "merit": merit[0], "k": k}
            self.best["weights"] = copy.deepcopy(self.learner.weights())

    def end_epoch(self) -> None:
        self.epoch, self.step = self.epoch + 1, 0
        self._unsaved.append(event("epoch", step=self.epoch, metrics=self.metrics))
        self._last_metrics, self.metrics = self.metrics, {}

    def checkpoint_if_due(self, cohort_size: int) -> None:
        started = time.monotonic()
        if self.is_paused or (self.epoch < self.run.epochs and started >= self._next_checkpoint):
            self.checkpoint()
            self._next_checkpoint = started + (time.monotonic() - started) * cohort_size / _CHECKPOINT_SHARE
        self.leave_if_paused()

    @property
    def is_paused(self) -> bool:
        return self.job.last_epoch <= self.epoch < self.run.epochs

    def leave_if_paused(self) -> None:
        if self.is_paused:
            self.active = False
            del self.learner

    @exits_as_errors()
    def checkpoint(self) -> None:
        """Save between any two steps. A profiled run times whole epochs, so it is saved only between those."""
        if self.trained or self._saved_at == (self.epoch, self.step) or (self.step and self.run.train.profile):
            return
        state = self.learner.state() | {"step": self.step, "metrics": self.metrics}
        self._save(self.record.checkpoint, state | {"within_epoch": self.is_stepping and self.learner.epoch_state()})
        self._saved_at = (self.epoch, self.step)

    def _save(self, path: Path, state: State) -> None:
        progress = {"epoch": self.epoch, "seconds": self.seconds, "best": self.best}
        self._note_files_read()
        checkpoints.save(self.record, path, state | progress, self._unsaved)
        self._unsaved = []

    def _note_files_read(self) -> None:
        if self.run.all_plugins:
            Store(self.record.folder.parents[1]).plugin_notes().keep(self.run)

    def save_weights(self) -> None:
        if not self.trained:
            kept = {"loss": "final_loss"} | {
                name: name for name in ("peak_memory_mb", "regularizer_share", "epoch_seconds")
            }
            metrics = {kept[name]: value for name, value in self._last_metrics.items() if name in kept}
            metrics["trainable_parameters"] = _trained_parameter_count(self.learner)
            if self.best:
                self.learner.load(self.best.pop("weights"))
                metrics["selected_epoch"] = self.best["epoch"]
            self._unsaved.append(event("trained", step=self.epoch, metrics=metrics))
            self._save(self.record.weights, self.learner.weights())
            self.trained = self._has_new_weights = True
        self.record.checkpoint.unlink(missing_ok=True)

    def score(self, scorer: Scorer, features: Features) -> None:
        """Score the final weights in every way that is asked for and not yet recorded."""
        method, started = self.learner.method, time.perf_counter()
        marks = [RULES[self.run.selection_rule].description] if self.run.selection_rule else []
        marks += ["pseudo-labels that depend on file order"] * method.reads_file_order
        done = set(History.of(self.record).scores)
        if done and (self._has_new_weights or not final_files.are_whole(self.record)):
            self._remake_files(scorer, features)
        for run in self.job.runs:
            for kind, name in run.scorings().items():
                if name in done:
                    continue
                if kind == "known":
                    score = scorer.with_known_k(run, method, features, marks)
                    score.fields["metrics"]["seconds"] = self.seconds + time.perf_counter() - started
                else:
                    score = scorer.with_estimated_k(run, method, features, marks, self.best.get("k"))
                _save_array(self.record.predictions(name), score.predictions)
                if score.groups and not done:  # the first scoring is the one that a loaded run shows
                    self._save_for_loading(score.groups, scorer)
                if score.heat_maps:
                    with replacing(self.record.heat_maps) as partial:
                        score.heat_maps.save(partial, "JPEG", quality=88)
                self.record.append(event("scored", step=self.epoch, scoring=name, **score.fields))
                done.add(name)
        self._note_files_read()
        self.record.traceback.unlink(missing_ok=True)
        self.active = False
        del self.learner

    def _save_for_loading(self, groups: Groups, scorer: Scorer) -> None:
        groups.save(self.record.groups)
        _save_array(self.record.file_order, scorer.file_order().numpy())

    def _remake_files(self, scorer: Scorer, features: Features) -> None:
        """The predictions and groups must belong to the weights that the run has now. Its recorded scores stay."""
        first = History.of(self.record).all("scored")[0]
        options = self.run.with_scoring(first["scoring"])
        score = scorer.with_known_k(options, self.learner.method, features, [])
        _save_array(self.record.predictions(first["scoring"]), score.predictions)
        assert score.groups
        self._save_for_loading(score.groups, scorer)
        now = {name: value for name, value in score.fields["metrics"].items() if "acc_" in name}
        if not now.items() <= first["metrics"].items():
            log.warning(
                "%s does not score quite as it did, as may happen on another device. Its first scores stay.", self.run
            )


def _save_array(path: Path, array: np.ndarray) -> None:
    content = io.BytesIO()  # given a file, NumPy would not say why a write failed
    np.save(content, array)
    with replacing(path) as partial:
        partial.write_bytes(content.getvalue())


def _trained_parameter_count(learner: Learner) -> int:
    """Of the tail, the heads and the regularizers: whatever an optimiser moves."""
    groups = (group for optimizer in learner.optimizers.values() for group in optimizer.param_groups)
    return sum(one.numel() for one in {one for group in groups for one in group["params"]} if not is_lazy(one))


def _has_diverged(learner: Learner) -> bool:
    try:
        return not learner.is_finite()
    except RuntimeError:  # after an assertion on a GPU, every later call to it raises
        return False


@contextmanager
def sharing_time(group: list[Member]) -> Iterator[None]:
    """Divide the time that was nobody's own equally among the group."""
    started = time.perf_counter() - sum(member.seconds for member in group)
    try:
        yield
    finally:
        shared = time.perf_counter() - sum(member.seconds for member in group) - started
        for member in group:
            member.seconds += shared / len(group)
