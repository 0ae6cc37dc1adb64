"""What an executor is given, and what it must do."""

from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import ClassVar

from harness.planning.sizing import Capacity
from harness.store.record import Record
from harness.training.job import Job
from harness.utils.text import count


@dataclass(frozen=True, eq=False)
class Work:
    """A cohort's jobs. `weight` is its estimated cost, and `place` is such as "2/5"."""

    jobs: list[Job]
    weight: float
    place: str = ""
    # Whether to wait for runs that another launcher holds, in place of giving the work back.
    waits: bool = False
    # How often in a row its worker has died without saving anything new.
    losses: int = 0

    @property
    def records(self) -> set[Record]:
        return {job.record for job in self.jobs}

    @property
    def needs(self) -> set[Record]:
        """The runs that these start from."""
        return {start for job in self.jobs if (start := job.record.start)}

    def with_only(self, jobs: list[Job]) -> "Work":
        return replace(self, jobs=jobs, weight=self.weight * len(jobs) / len(self.jobs))

    def __str__(self) -> str:
        run = self.jobs[0].run
        seeds = count(many, "seed") if (many := len({job.run.seed for job in self.jobs})) > 1 else f"seed {run.seed}"
        return f"Cohort {self.place}: {count(len(self.jobs), 'run')} on {run.reader.portable_name}, {seeds}"


class Executor(ABC):
    """Making one checks that it can be used, and raises InputError if not."""

    # Whether its workers have this machine's caches.
    is_local: ClassVar[bool] = False
    # Where it trains, to follow the word "on".
    description: str
    capacity: Capacity

    @abstractmethod
    def train(self, works: list[Work], wait: bool) -> None:
        """Start them in this order, each after the runs that it needs. Only a batch system may return early."""

    @abstractmethod
    def close(self) -> None:
        """Let whatever this process keeps running save and stop. It may be called twice."""


def longest_first(works: list[Work]) -> list[Work]:
    """A cohort is as long as itself and the longest that waits for it, so it comes before that one too."""
    after: dict[Record, float] = defaultdict(float)

    def length(work: Work) -> float:
        return work.weight + max(after[record] for record in work.records)

    for work in sorted(works, key=lambda work: -len(work.jobs[0].run.stages)):
        for record in work.needs:
            after[record] = max(after[record], length(work))
    ordered = sorted(works, key=lambda work: -length(work))
    return [replace(work, place=f"{place}/{len(works)}") for place, work in enumerate(ordered, start=1)]
