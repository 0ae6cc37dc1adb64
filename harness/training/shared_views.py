"""An epoch of runs that draw from one pool of views, whatever their seeds, samplers, splits and trunks."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from harness.backbones.inputs import Inputs, joined
from harness.data.sampling import epoch_draws
from harness.data.split import UNLABELLED
from harness.runtime import stopping
from harness.training.cohort_member import Member, sharing_time
from harness.training.epoch_steps import Stepper
from harness.training.passes import Collector
from harness.training.source import Group, Source, active
from harness.training.view_feed import CHUNK, padded
from harness.training.view_pool import ViewPool
from harness.utils.progress import Advance


class SharedViews:
    def __init__(self, pool: ViewPool, sources: Iterable[Source]) -> None:
        self._pool, self._rows = pool, {source: pool.rows_of(source.data.images) for source in sources}

    @torch.no_grad()
    def make_passes(self, epoch: int, passes: dict[tuple[Source, int], Collector]) -> None:
        """Each pass has its source and its number of views."""
        windows, window_of, place_of = self._pool.layout(epoch)
        with sharing_time([member for collector in passes.values() for member in collector.members]):
            for number, window in enumerate(windows):
                images = {source: np.flatnonzero(window_of[self._rows[source]] == number) for source, _ in passes}
                places = {source: place_of[self._rows[source][own]] for source, own in images.items()}
                self._pool.fill(epoch, window, [(views, places[source]) for source, views in passes])
                for (source, views), collector in passes.items():
                    on_device = torch.from_numpy(places[source]).to(source.feed.machine.device)
                    for start in range(0, len(on_device), CHUNK):
                        chunk = self._pool.read(source.depth, views, on_device[start : start + CHUNK])
                        collector.add(images[source][start : start + CHUNK], [*map(padded, chunk)])
                        stopping.check()

    def take_steps(self, group: Group, epoch: int, advance: Advance) -> None:
        """`advance` is told each share of the epoch."""
        windows, window_of, place_of = self._pool.layout(epoch)
        alike: dict[tuple[Source, int, str, int, int], list[Member]] = defaultdict(list)
        for source, members in group.items():
            for member in active(members):
                run = member.run
                alike[source, run.seed, run.batches.sampler, run.train.batch_size, member.steps_per_epoch].append(
                    member
                )
        streams = [
            _Stream(source, members, epoch, window_of[self._rows[source]], place_of[self._rows[source]])
            for (source, *_), members in alike.items()
        ]
        total = sum(stream.steps for stream in streams)
        advance(sum(stream.step for stream in streams) / total)
        for number, window in enumerate(windows):
            self._pool.fill(epoch, window, [(stream.views, stream.places[stream.span(number)]) for stream in streams])
            for stream in streams:
                stream.step_through(self._pool, number, lambda steps: advance(steps / total))


class _Stream:
    """The runs that have the same batches. Their draws are the usual ones, taken window by window."""

    def __init__(
        self, source: Source, members: list[Member], epoch: int, window_of: np.ndarray, place_of: np.ndarray
    ) -> None:
        run, labelled, machine = members[0].run, source.data.labels != UNLABELLED, source.feed.machine
        self._members, self._depth, self._size = members, source.depth, run.train.batch_size
        self.views, self.steps = len(run.augmentations), members[0].steps_per_epoch
        # Runs that were stopped within the epoch join as the others reach them.
        self.step = min(member.step for member in members)
        draws = epoch_draws(labelled, run.batches.sampler, run.seed, epoch)[: self.steps * self._size]
        draws = draws[window_of[draws].argsort(kind="stable")]
        self._windows, self.places = window_of[draws], place_of[draws]
        self._on_device = torch.from_numpy(self.places).to(machine.device)
        self._stepper = Stepper(members, epoch, draws, labelled[draws], machine)
        # The part of the next batch that lay in earlier windows.
        self._begun: list[list[Tensor]] = []

    def span(self, window: int) -> slice:
        """The positions in this window that are still to be trained on."""
        first, end = self._windows.searchsorted([window, window + 1]).tolist()
        return slice(max(first, self.step * self._size), end if active(self._members) else 0)

    def step_through(self, pool: ViewPool, window: int, advance: Advance) -> None:
        while (span := self.span(window)).start < span.stop:
            end = min((self.step + 1) * self._size, len(self.places))
            self._begun.append(pool.read(self._depth, self.views, self._on_device[span.start : min(end, span.stop)]))
            if end > span.stop:
                return
            views, self._begun = map(joined, zip(*self._begun, strict=True)), []
            self._stepper.step(self._size, self.step, Inputs(*views))
            self.step += 1
            advance(1)
            stopping.check()
