"""Cutting the chunks that come from the trunk into runs' batches."""

import math
from collections.abc import Iterable, Iterator, Mapping

from torch import Tensor

from harness.backbones.inputs import Inputs
from harness.training.view_feed import CHUNK


def batches(
    chunks: Iterable[list[Tensor]], count: int, step_counts: Mapping[int, int], skipped: int = 0
) -> Iterator[tuple[int, int, Inputs]]:
    """Regroup `count` positions into that many steps of each batch size, as (size, step, inputs).

    The last may be short. The chunks begin after the `skipped` positions.
    """
    held: dict[int, list[Tensor]] = {}
    steps = {batch_size: math.ceil(skipped / batch_size) for batch_size in sorted(step_counts)}
    for index, views in enumerate(chunks, start=skipped // CHUNK):
        held[index * CHUNK] = views
        for batch_size in steps:
            while steps[batch_size] < step_counts[batch_size]:
                first = steps[batch_size] * batch_size
                if (end := min(first + batch_size, count)) > (index + 1) * CHUNK:
                    break
                pieces = [
                    chunk[view][max(first - start, 0) : end - start]
                    for view in range(len(views))
                    for start, chunk in held.items()
                    if first - CHUNK < start < end
                ]
                yield batch_size, steps[batch_size], Inputs(*pieces)
                steps[batch_size] += 1
        needed = min(batch_size * step for batch_size, step in steps.items())
        held = {start: chunk for start, chunk in held.items() if start + CHUNK > needed}
