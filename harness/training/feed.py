"""What a cohort shares: the draws, the views and the trunk's output for them.

Everything goes through the trunk in padded chunks of one size, cut at the same positions whoever is in the
cohort, because a matrix product rounds differently at another shape.
"""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from harness import progress, stopping
from harness.allocator import large_empty
from harness.backbones.cache import TokenCache
from harness.backbones.inputs import Inputs
from harness.backbones.parts import Trunk
from harness.data.images import Images
from harness.data.loader import ViewLoader
from harness.data.views import Order, random_crops
from harness.devices import Machine
from harness.files import digest
from harness.precision import at_least_float32, autocast
from harness.randomness import generator
from harness.recipe import Run
from harness.recipe.schema import TrainSettings
from harness.text import size

log = logging.getLogger(__name__)
CHUNK = 64
# Raise it when the views or the trunk's output change, so that older caches are not read.
_CACHE_REVISION = 1


@dataclass(eq=False)
class Feed:
    """`run` is any run of the cohort; they agree on every setting that is read here."""

    run: Run
    images: Images
    fingerprint: str
    trunk: Trunk
    machine: Machine

    @cached_property
    def _loader(self) -> ViewLoader:
        size, augmentation = self.trunk.backbone.image_size, self.run.train.augmentation
        return ViewLoader(self.images, size, augmentation, self.machine.loaders, self._pins_memory)

    @property
    def _pins_memory(self) -> bool:
        """So that a copy to the GPU need not wait for it."""
        return self.machine.device.type == "cuda"

    @property
    def _reads_pixels(self) -> bool:
        return self.run.method.facts["reads_pixels"]

    def _cache(self, views: int, dtype: str, *more: object) -> TokenCache:
        backbone = self.trunk.backbone
        model = [self.run.backbone.name, backbone.checksum, backbone.mean, backbone.std, backbone.image_size]
        key = digest([_CACHE_REVISION, self.fingerprint, model, self.trunk.depth, self.machine.arithmetic, views, more])
        return TokenCache(key, (len(self.images), views, *self.trunk.output_shape), dtype)

    @cached_property
    def bank(self) -> TokenCache | None:
        views, train = self.run.banked_views, self.run.train
        unusual = [] if train.augmentation == TrainSettings.augmentation else [train.augmentation]
        return self._cache(views, "float16", self.run.bank_seed, train.flip, *unusual) if views else None

    def _crops(self, random: np.random.Generator, images: int, views: int) -> np.ndarray:
        return random_crops(random, images, views, self.run.train.flip, self.run.train.augmentation)

    def fill_bank(self) -> None:
        if self.bank and not self.bank.is_whole:
            crops = self._crops(generator(self.run.bank_seed, "view bank"), len(self.images), self.run.banked_views)
            self._fill(self.bank, crops, "Filling the view bank")

    def _fill(self, cache: TokenCache, crops: np.ndarray | None, description: str) -> None:
        count = len(self.images)
        with progress.task(description, count) as advance:

            def chunks() -> Iterator[Tensor]:
                for start, views in zip(range(0, count, CHUNK), self._live(np.arange(count), crops), strict=True):
                    yield torch.stack(views, dim=1)[: count - start]
                    advance(min(CHUNK, count - start))
                    stopping.check()

            cache.fill(chunks())

    @cached_property
    def _centre_cache(self) -> TokenCache | None:
        if self._reads_pixels or self.trunk.is_empty:
            return None
        cache = self._cache(1, "float32")
        if obstacle := cache.obstacle():
            log.info(
                "Evaluation will not be cached (%s): %s. The results are the same.", size(cache.byte_count), obstacle
            )
            return None
        if not cache.is_whole:
            self._fill(cache, None, "Caching the evaluation pass")
        return cache

    def centre_views(self) -> Iterator[list[Tensor]]:
        """Every image in order, under the evaluation transform, unrounded."""
        indices = np.arange(len(self.images))
        if self._centre_cache:
            yield from self._stored(self._centre_cache, indices, np.zeros((len(indices), 1), dtype=int))
        else:
            yield from self._live(indices, None)

    def random_views(
        self, indices: np.ndarray, views: int, *purpose: str | int, first: int = 0
    ) -> Iterator[list[Tensor]]:
        """Training views of these images, which depend only on the seed, the purpose and the position.

        They begin at position `first`, a multiple of CHUNK.
        """
        random = generator(self.run.seed, "views", *purpose)
        if self.bank:
            picks = random.random((len(indices), self.bank.shape[1])).argsort()[:, :views]
            return self._stored(self.bank, indices[first:], picks[first:])
        crops = self._crops(random, len(indices), views)
        return self._live(indices[first:], crops[first:], self.run.train.precision)

    def _stored(self, cache: TokenCache, indices: np.ndarray, views: np.ndarray) -> Iterator[list[Tensor]]:
        """In the cache's own precision. Where there are loaders, a thread reads each chunk a turn ahead."""

        def read(start: int, rows: Tensor) -> Tensor:
            images = indices[start : start + CHUNK]
            for view, place in zip(views[start : start + CHUNK].T, rows.numpy(), strict=True):
                cache.read(images, view, into=place[: len(images)])
                place[len(images) :] = 0
            return rows

        def room() -> Tensor:
            shape, dtype = (views.shape[1], CHUNK, *cache.shape[2:]), getattr(torch, cache.dtype)
            return torch.empty(shape, dtype=dtype, pin_memory=True) if self._pins_memory else large_empty(shape, dtype)

        orders = (partial(read, start, room()) for start in range(0, len(indices), CHUNK))
        for rows in _one_ahead(orders) if self.machine.loaders else (order() for order in orders):
            yield list(rows.to(self.machine.device, non_blocking=self._pins_memory))

    def _live(self, indices: np.ndarray, crops: np.ndarray | None, precision: str = "fp32") -> Iterator[list[Tensor]]:
        parts = [slice(start, start + CHUNK) for start in range(0, len(indices), CHUNK)]
        for views in self._loader.load(
            [Order(indices[part], None if crops is None else crops[part]) for part in parts]
        ):
            yield [self._through_trunk(view, precision) for view in views]

    @torch.no_grad()
    def _through_trunk(self, pixels: Tensor, precision: str) -> Tensor:
        pixels = self.trunk.backbone.normalised(_padded(pixels.to(self.machine.device, non_blocking=True)))
        if self._reads_pixels:
            return pixels
        with autocast(self.machine.device, precision):
            return at_least_float32(self.trunk(pixels))


def _one_ahead(orders: Iterable[Callable[[], Tensor]]) -> Iterator[Tensor]:
    with ThreadPoolExecutor(1, "cache-reader") as reader:
        waiting = []
        for order in orders:
            waiting.append(reader.submit(order))
            if len(waiting) > 1:
                yield waiting.pop(0).result()
        yield from (last.result() for last in waiting)


def _padded(rows: Tensor) -> Tensor:
    return rows if len(rows) == CHUNK else torch.cat([rows, rows.new_zeros(CHUNK - len(rows), *rows.shape[1:])])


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
