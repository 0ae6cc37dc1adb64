"""One pass over a set of images, shared by every run that asks for it."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from harness.backbones.inputs import Inputs
from harness.runtime import stopping
from harness.training.cohort_member import Member, sharing_time
from harness.training.trainer import DivergedError
from harness.training.view_feed import CHUNK
from harness.utils import progress


@torch.no_grad()
def features_of(encode: Callable[[Inputs], Tensor], chunks: Iterable[list[Tensor]], count: int) -> Tensor:
    """Images × d, from chunks of one view."""
    return torch.cat([encode(Inputs(view).for_one_run()).clone() for (view,) in chunks])[:count]


class Collector:
    """Each member's features of `count` images, views × images × d. They wait on the CPU, as a cohort's are many."""

    def __init__(self, members: list[Member], count: int) -> None:
        self.members, self.count = members, count
        self._features: dict[Member, Tensor] = {}

    def add_all(self, chunks: Iterable[list[Tensor]]) -> None:
        """The chunks have every image in order."""
        with sharing_time(self.members), progress.task("Computing features", self.count) as advance:
            for start, views in zip(range(0, self.count, CHUNK), chunks, strict=True):
                self.add(images := np.arange(start, min(start + CHUNK, self.count)), views)
                advance(len(images))
                stopping.check()

    @torch.no_grad()
    def add(self, images: np.ndarray, views: list[Tensor]) -> None:
        """Each view is a chunk that begins with these images."""
        inputs, found = [Inputs(view) for view in views], {}
        for member in (member for member in self.members if member.active):
            with member.guarded():
                found[member] = torch.stack([member.trainer.method.features(view.for_one_run()) for view in inputs])
        for member, features in _on_the_cpu(found):
            if member not in self._features:
                self._features[member] = torch.empty(len(views), self.count, features.shape[2])
            self._features[member][:, images] = features[:, : len(images)].float()

    def hand_over(self, use: Callable[[Member, Tensor], None]) -> None:
        for member in (member for member in self.members if member.active):
            stopping.check()
            with torch.no_grad(), member.guarded():
                features = self._features.pop(member).to(member.trainer.device)
                if not features.isfinite().all():
                    raise DivergedError
                use(member, features)


def shared_pass(
    members: list[Member], chunks: Iterable[list[Tensor]], count: int, use: Callable[[Member, Tensor], None]
) -> None:
    collector = Collector(members, count)
    collector.add_all(chunks)
    collector.hand_over(use)


def _on_the_cpu(found: dict[Member, Tensor]) -> Iterable[tuple[Member, Tensor]]:
    """In one copy, since each makes the host wait for a GPU."""
    if not found:
        return []
    joined = torch.cat(list(found.values()), dim=2).cpu()
    return zip(found, joined.split([features.shape[2] for features in found.values()], dim=2), strict=True)
