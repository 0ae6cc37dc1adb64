"""One run's life in a cohort: resuming, recording each epoch, saving, and leaving."""

import copy
import logging
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torch.nn.parameter import is_lazy

from harness.metrics.gradient_share import mean_shares
from harness.runtime.exits import exits_as_errors
from harness.runtime.faults import DamagedCacheError, is_disk_full, is_out_of_memory
from harness.scoring.protocols import Features
from harness.scoring.scorer import Scorer
from harness.scoring.selection import Merit
from harness.store.history import History
from harness.store.journal import Event, event
from harness.store.store import Store
from harness.training import checkpoints
from harness.training.checkpoints import State
from harness.training.final_scores import FinalScoring
from harness.training.job import Job
from harness.training.trainer import DivergedError, Trainer

log = logging.getLogger(__name__)
# Checkpoints are written at the end of an epoch, as often as keeps them under this share of the time.
_CHECKPOINT_SHARE = 0.04


class Member:
    trainer: Trainer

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
        self._saved_at = (0, 0, False)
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
        trainer = vars(self).pop("trainer", None)
        # Weights that have become NaN can make a user's regularizer raise before the epoch's check.
        if isinstance(error, DivergedError) or (trainer and _has_diverged(trainer)):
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
        self.trainer.load(state)
        self.epoch, self.seconds, self.best = state["epoch"], state["seconds"], state["best"]
        self.trained = "optimizers" not in state
        self.step, self.metrics = state.get("step", 0), state.get("metrics", {})
        self._saved_at = self._position

    @property
    def steps_per_epoch(self) -> int:
        return self.trainer.method.task.steps_per_epoch

    @property
    def has_begun_epoch(self) -> bool:
        return self.trainer.epoch_state is not None or bool(self.metrics)

    @property
    def _position(self) -> tuple[int, int, bool]:
        return self.epoch, self.step, self.has_begun_epoch

    def consider(self, merit: Merit) -> None:
        """Keep the epoch that has just ended if it is the best so far; the earliest wins a tie."""
        self.metrics["selection_score"], k = merit
        if not self.best or merit[0] > self.best["merit"]:
            self.best = {"epoch": self.epoch + 1, "merit": merit[0], "k": k}
            self.best["weights"] = copy.deepcopy(self.trainer.weights())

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
            del self.trainer

    @exits_as_errors()
    def checkpoint(self) -> None:
        """Save between any two steps, if the run can go on from there."""
        if self.trained or self._saved_at == self._position:
            return
        if self.has_begun_epoch and not self.trainer.can_pause_within_epoch:
            return
        self._save(self.record.checkpoint, self.trainer.state() | {"step": self.step, "metrics": self.metrics})
        self._saved_at = self._position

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
            metrics["trainable_parameters"] = sum(one.numel() for one in self.trainer.parameters() if not is_lazy(one))
            epochs = {entry["step"]: entry["metrics"] for entry in History.of(self.record).all("epoch") + self._unsaved}
            metrics |= mean_shares(epochs.values())
            self._warn_of_unused_parameters()
            if self.best:
                self.trainer.load(self.best.pop("weights"))
                metrics["selected_epoch"] = self.best["epoch"]
            self._unsaved.append(event("trained", step=self.epoch, metrics=metrics))
            self._save(self.record.weights, self.trainer.weights())
            self.trained = self._has_new_weights = True
        self.record.checkpoint.unlink(missing_ok=True)

    def _warn_of_unused_parameters(self) -> None:
        """A built-in method may leave a layer idle under some settings. In a user's, it is likely a mistake."""
        unused = {one for optimizer in self.trainer.optimizers.values() for one in optimizer.without_gradient}
        names = [name for name, parameter in self.trainer.method.named_parameters() if parameter in unused]
        if names and self._last_metrics and "method" in self.run.plugins:
            log.warning("%s: the loss did not depend on %s, which therefore did not train.", self.run, names[0])

    def score(self, scorer: Scorer, features: Features) -> None:
        method = self.trainer.method
        scoring = FinalScoring(self.job, method, scorer.of(method), features, self.seconds, self.best.get("k"))
        scoring.record_missing(self._has_new_weights)
        self._note_files_read()
        self.record.traceback.unlink(missing_ok=True)
        self.active = False
        del self.trainer


def _has_diverged(trainer: Trainer) -> bool:
    try:
        return not trainer.is_finite()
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
