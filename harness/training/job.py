"""One set of weights to train, and whether anything is left to do for it."""

from dataclasses import dataclass

from harness.recipe import Run
from harness.store.history import History
from harness.store.record import Record
from harness.training import checkpoints, final_files
from harness.training.final_diagnostics import lacks_diagnostics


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
    # Whether its view bank has the first release's crops, as others of that bank in its store have.
    crops_by_position: bool = False
    # The report's figures that this run's model is to give files for.
    figures: frozenset[str] = frozenset()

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
        lacks_figures = status == "finished" and lacks_diagnostics(self.record, self.runs, self.figures)
        if lacks_figures and checkpoints.is_readable(self.record.weights):  # no run is trained again for a figure
            return False
        if status == "finished" and self.repairs:
            return final_files.are_whole(self.record)
        if status == "finished" and self.is_awaited:
            return checkpoints.is_readable(self.record.weights)
        return status in ("finished", "diverged")
