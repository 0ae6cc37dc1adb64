"""An epoch of runs that have one seed, sampler and source, and therefore the same views at each position."""

import math

import numpy as np

from harness.data.sampling import epoch_draws
from harness.data.split import UNLABELLED
from harness.runtime import stopping
from harness.training.batching import batches
from harness.training.epoch_steps import Stepper
from harness.training.passes import Collector
from harness.training.source import Group, Source, active
from harness.training.view_feed import CHUNK
from harness.utils.progress import Advance


class OwnViews:
    def make_passes(self, epoch: int, passes: dict[tuple[Source, int], Collector]) -> None:
        """Each pass has its source and its number of views."""
        for (source, views), collector in passes.items():
            collector.add_all(source.feed.random_views(np.arange(collector.count), views, "pass", epoch))

    def take_steps(self, group: Group, epoch: int, advance: Advance) -> None:
        """`advance` is told each share of the epoch."""
        ((source, members),) = group.items()
        feed, run, members = source.feed, source.feed.run, active(members)
        labelled = source.data.labels != UNLABELLED
        draws = epoch_draws(labelled, run.batches.sampler, run.seed, epoch)
        stepper = Stepper(members, epoch, draws, labelled[draws], feed.machine)
        by_length = sorted(members, key=lambda member: member.steps_per_epoch)
        sizes = {member.run.train.batch_size: member.steps_per_epoch for member in by_length}
        total = sum(sizes.values())
        # Runs that were stopped within the epoch join as the others reach them.
        first = min(member.step * member.run.train.batch_size for member in members) // CHUNK * CHUNK
        advance(sum(math.ceil(first / size) for size in sizes) / total)
        views = feed.random_views(draws, len(run.augmentations), "steps", epoch, first=first)
        for size, step, inputs in batches(views, len(draws), sizes, first):
            stepper.step(size, step, inputs)
            advance(1 / total)
            stopping.check()
            if not active(members):
                return
