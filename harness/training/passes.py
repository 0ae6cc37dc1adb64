"""One pass over a set of images, shared by every run that asks for it."""

from collections.abc import Callable, Iterable, Iterator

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


def shared_pass(
    members: list[Member], chunks: Iterable[list[Tensor]], count: int, use: Callable[[Member, Tensor], None]
) -> None:
    """Give each member its features, views × images × d. They wait on the CPU, as a cohort's are many."""
    collected: dict[Member, Tensor] = {}
    with torch.no_grad(), sharing_time(members):
        for start, views in _with_progress(chunks, count):
            inputs = [Inputs(view) for view in views]
            found = {}
            for member in (member for member in members if member.active):
                with member.guarded():
                    found[member] = torch.stack([member.trainer.method.features(view.for_one_run()) for view in inputs])
            for member, features in _on_the_cpu(found):
                if member not in collected:
                    collected[member] = torch.empty(len(views), count, features.shape[2])
                collected[member][:, start : start + CHUNK] = features[:, : count - start]
    for member in (member for member in members if member.active):
        stopping.check()
        with torch.no_grad(), member.guarded():
            features = collected.pop(member).to(member.trainer.device)
            if not features.isfinite().all():
                raise DivergedError
            use(member, features)


def _on_the_cpu(found: dict[Member, Tensor]) -> Iterable[tuple[Member, Tensor]]:
    """In one copy, since each makes the host wait for a GPU."""
    if not found:
        return []
    joined = torch.cat(list(found.values()), dim=2).cpu()
    return zip(found, joined.split([features.shape[2] for features in found.values()], dim=2), strict=True)


def _with_progress(chunks: Iterable[list[Tensor]], count: int) -> Iterator[tuple[int, list[Tensor]]]:
    with progress.task("Computing features", count) as advance:
        for start, views in zip(range(0, count, CHUNK), chunks, strict=True):
            yield start, views
            advance(min(CHUNK, count - start))
            stopping.check()
