"""Training runs side by side on one pass through the trunk. The loop knows no method by name."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from harness.runtime import stopping
from harness.runtime.allocator import keeping_freed_memory
from harness.runtime.devices import Machine
from harness.runtime.faults import DamagedCacheError
from harness.runtime.random_state import restored_afterwards
from harness.training.cohort_member import Member, sharing_time
from harness.training.job import Job
from harness.training.own_views import OwnViews
from harness.training.passes import Collector
from harness.training.profiling import Profile
from harness.training.shared_views import SharedViews
from harness.training.source import Group, Source, active
from harness.utils.progress import Advance


@dataclass(eq=False)
class CohortLoop:
    """`advance` is told each share of the cohort's training, from 0 to 1, as it is done."""

    machine: Machine
    views: OwnViews | SharedViews
    advance: Advance

    def train(self, jobs: dict[Source, list[Job]]) -> None:
        """The caller holds the jobs' locks, and deals with a stop, a damaged cache, a full disk or no memory."""
        cohort = {source: [*map(Member, own)] for source, own in jobs.items()}
        with restored_afterwards(self.machine.device), stopping.deferred(), keeping_freed_memory():
            try:
                self._train(cohort)
            except (stopping.Stopped, DamagedCacheError):
                for member in _members(cohort):
                    member.checkpoint()
                raise
            except Exception as error:  # in the shared work, so it ends everyone's
                for member in _members(cohort):
                    member.leave(error)

    def _train(self, cohort: Group) -> None:
        size = len(_members(cohort))
        for source, members in cohort.items():
            for member in members:
                stopping.check()
                with member.guarded():
                    source.join(member, size)
                    member.leave_if_paused()
        epochs = {epoch for member in _members(cohort) for epoch in range(member.epoch, member.job.last_epoch)}
        for source, members in cohort.items():
            source.finish(members)
            source.open_bank(active(members))
        for epoch in sorted(epochs):
            # Runs that were cut off at different epochs join as the others reach them.
            group = {source: [one for one in active(own) if one.epoch == epoch] for source, own in cohort.items()}
            self._epoch(group, epoch, 1 / len(epochs))
            for member in (ended := _members(group)):
                with member.guarded():
                    member.end_epoch()
                    member.checkpoint_if_due(len(ended))
            for source, members in group.items():
                source.finish(members)

    def _epoch(self, group: Group, epoch: int, share: float) -> None:
        if not (members := _members(group)):
            return
        for member in members:
            member.trainer.profile = Profile(self.machine) if member.run.train.profile else None
        with _timing(members, "epoch"):
            self._begin_epoch(group, epoch)
            with sharing_time(members), _timing(members, "steps"):
                self._steps(group, epoch, share)
        for member in active(members):
            with member.guarded():
                profile = member.trainer.profile
                member.metrics = member.metrics or member.trainer.end_epoch(epoch) | (
                    profile.metrics() if profile else {}
                )
        for source, own in group.items():
            source.evaluate(own, epoch + 1)

    def _begin_epoch(self, group: Group, epoch: int) -> None:
        """Each pass that some runs ask for is made once for all of them."""
        asking: dict[tuple[Source, int], list[Member]] = defaultdict(list)
        for source, members in group.items():
            for member in (member for member in members if not member.has_begun_epoch):
                if (wanted := member.run.batches.before_epoch) and not (wanted.once and epoch):
                    asking[source, wanted.views].append(member)
                else:
                    with member.guarded():
                        member.trainer.begin_epoch(epoch, None)
        passes = {key: Collector(members, len(key[0].data.labels)) for key, members in asking.items()}
        if augmented := {(source, views): collector for (source, views), collector in passes.items() if views}:
            self.views.make_passes(epoch, augmented)
        for (source, views), collector in passes.items():
            if not views:
                collector.add_all(source.feed.centre_views())
            collector.hand_over(lambda member, features: member.trainer.begin_epoch(epoch, features))

    def _steps(self, group: Group, epoch: int, share: float) -> None:
        if _members(group):
            self.views.take_steps(group, epoch, lambda done: self.advance(share * done))


def _members(group: Group) -> list[Member]:
    """Those that are active."""
    return [member for members in group.values() for member in active(members)]


@contextmanager
def _timing(group: list[Member], purpose: str) -> Iterator[None]:
    with ExitStack() as stack:
        for member in active(group):
            stack.enter_context(member.trainer.timing(purpose))
        yield
