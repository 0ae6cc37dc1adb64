"""Handing cohorts to workers as they come free, and again when a worker dies."""

import logging
from abc import abstractmethod
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace

from filelock import Timeout

from harness.execution.work import Executor, Work
from harness.execution.worker import record_failure
from harness.runtime.faults import DeviceTakenError, WorkerLostError
from harness.store.history import History
from harness.store.record import Record
from harness.utils import progress

log = logging.getLogger(__name__)
_SECONDS_BETWEEN_LOOKS = 1
_MOST_LOSSES = 4


class Pool(Executor):
    """An executor whose workers need the launcher to stay."""

    @property
    def slots(self) -> float:
        """How many works may be out at once."""
        return self.capacity.workers

    @abstractmethod
    def submit(self, work: Work, advance: progress.Advance) -> Future[bool]:
        """The result is that of `train_cohort`. `advance` may be told shares of the work, if they are known here."""

    def train(self, works: list[Work], wait: bool) -> None:
        with progress.task("All cohorts", sum(work.weight for work in works)) as advance:
            _Dispatch(self, list(works), advance).run()


@dataclass(eq=False)
class _Attempt:
    work: Work
    advance_all: progress.Advance
    share: float = 0.0
    _epochs: dict[Record, tuple[int, int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.epochs_before = self.epochs_saved()

    def advance(self, share: float) -> None:
        self.share += share
        self.advance_all(share * self.work.weight)

    def epochs_saved(self) -> int:
        for record in self.work.records:
            if (size := record.journal_size()) != self._epochs.get(record, (-1, 0))[0]:
                self._epochs[record] = size, History.of(record).epochs_done
        return sum(epochs for _, epochs in self._epochs.values())

    def follow_journals(self) -> None:
        left = sum(job.last_epoch for job in self.work.jobs) - self.epochs_before
        if left > 0 and (share := min((self.epochs_saved() - self.epochs_before) / left, 1)) > self.share:
            self.advance(share - self.share)


@dataclass(eq=False)
class _Dispatch:
    pool: Pool
    waiting: list[Work]
    advance: progress.Advance
    running: dict[Future[bool], _Attempt] = field(default_factory=dict)

    def run(self) -> None:
        while self.waiting or self.running:
            while len(self.running) < self.pool.slots and (work := self._next()):
                self.waiting.remove(work)
                attempt = _Attempt(work, self.advance)
                self.running[self.pool.submit(work, attempt.advance)] = attempt
            for future in wait(self.running, _SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED).done:
                self._settle(self.running.pop(future), future)
            for attempt in self.running.values():
                attempt.follow_journals()

    def _next(self) -> Work | None:
        unfinished = [*self.waiting, *(attempt.work for attempt in self.running.values())]
        awaited = {job.record for work in unfinished for job in work.jobs if job.is_awaited}
        return next((work for work in self.waiting if awaited.isdisjoint(work.needs)), None)

    def _settle(self, attempt: _Attempt, future: Future[bool]) -> None:
        again: list[Work] = []
        try:
            if not future.result():
                log.info("%s is in another process's hands, so it is left until last.", attempt.work)
                self.waiting.append(replace(attempt.work, waits=True))
                return
        except DeviceTakenError:
            self.waiting.insert(0, attempt.work)
            return
        except WorkerLostError as error:
            again = _after_loss(attempt, str(error))
        self.waiting[:0] = [replace(work, weight=work.weight * (1 - attempt.share)) for work in again]
        attempt.advance((1 - attempt.share) * (1 - sum(len(work.jobs) for work in again) / len(attempt.work.jobs)))


def _after_loss(attempt: _Attempt, cause: str) -> list[Work]:
    """A worker that dies twice in one place may be short of memory, or have a run that crashes it: halve its work."""
    jobs = [job for job in attempt.work.jobs if not job.is_settled]
    if not jobs:
        return []
    losses = 1 if attempt.epochs_saved() > attempt.epochs_before else attempt.work.losses + 1
    work = replace(attempt.work.with_only(jobs), losses=losses)
    if len(jobs) > 1 and losses > 1:
        log.warning("%s lost its worker again (%s), and will be tried in halves.", work, cause)
        return [replace(work.with_only(half), losses=1) for half in (jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :])]
    if losses < _MOST_LOSSES:
        log.warning("%s lost its worker (%s), and resumes from its checkpoints.", work, cause)
        return [work]
    with suppress(Timeout), jobs[0].record.lock().acquire(timeout=30):
        record_failure(jobs, f"its worker died {losses} times in a row ({cause})")
    return []
