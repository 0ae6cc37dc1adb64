"""What a cohort shares: the draws, the views and the trunk's output for them.

Everything goes through the trunk in padded chunks of one size, cut at the same positions whoever is in the
cohort, because a matrix product rounds differently at another shape.
"""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor

from harness.backbones.inputs import Inputs, slices
from harness.backbones.parts import Trunk
from harness.caches.budget import obstacle
from harness.caches.names import name_prefix
from harness.caches.stored_views import StoredViews, fixed_draws
from harness.caches.token_cache import Maker, TokenCache, tag_of
from harness.data.images import Images
from harness.data.loader import ViewLoader
from harness.data.resized import ResizedImages
from harness.data.strong_views import STRONG
from harness.data.views import Order, random_crops
from harness.recipe import Run
from harness.runtime.devices import Machine
from harness.runtime.precision import at_least_float32, autocast
from harness.runtime.randomness import generator
from harness.utils.files import digest
from harness.utils.text import size

log = logging.getLogger(__name__)
CHUNK = 64


@dataclass(eq=False)
class Feed:
    """`run` is any run of the cohort; they agree on every setting that is read here.

    A bank's crops follow from each image's content, or with `crops_by_position` from its place among these images.
    That is the first release's bank, which is also computed in float32 whatever the run's precision.
    The images may be kept on the device, resized, if they take no more than `room` bytes there.
    """

    run: Run
    images: Images
    trunk: Trunk
    machine: Machine
    crops_by_position: bool = False
    room: float = 0
    keeps_loaders: bool = True

    @cached_property
    def _loader(self) -> ViewLoader:
        side = self.trunk.backbone.image_size
        return ViewLoader(self.images, side, self.machine.loaders, self._pins_memory, self.keeps_loaders)

    @cached_property
    def _resized(self) -> ResizedImages | None:
        return ResizedImages.of(self._loader, self.room, self.machine.device) if self.run.epochs > 1 else None

    @property
    def _pins_memory(self) -> bool:
        """So that a copy to the GPU need not wait for it."""
        return self.machine.device.type == "cuda"

    @cached_property
    def _tags(self) -> list[str]:
        return [tag_of(identity) for identity in self.images.identities()]

    def _stored_views(
        self, views: Iterable[tuple[str, int] | None], dtype: str, precision: str, tags: list[str], suffix: str = ""
    ) -> StoredViews:
        backbone, depth = self.trunk.backbone, self.trunk.depth
        tail_blocks = None if depth is None else backbone.block_count - depth
        weights = digest([backbone.cache_checksum or backbone.checksum, backbone.mean, backbone.std])[:16]
        names = [name_prefix(self.run, tail_blocks, view, precision) + weights + suffix for view in views]
        return StoredViews([TokenCache(name, self.trunk.output_shape, dtype) for name in names], tags, precision)

    @property
    def _maker(self) -> Maker:
        return Maker(str(self.machine.arithmetic), self.run.dataset.root or "")

    @cached_property
    def bank(self) -> StoredViews | None:
        if not self.run.banked_views:
            return None
        if not self.crops_by_position:
            return self._stored_views(self.run.bank_contents, "float16", self.run.train.precision, self._tags)
        # Among other images the same one has other crops, so a row is known by those too.
        crops = zip(self._tags, self._crops_by_position.tolist(), strict=True)
        tags = [tag_of(f"{tag} {own}") for tag, own in crops]
        return self._stored_views(self.run.bank_contents, "float16", "fp32", tags, "-by-position")

    @cached_property
    def _crops_by_position(self) -> np.ndarray:
        augmentations = [augmentation for augmentation, _ in self.run.bank_contents]
        random = generator(self.run.bank_seed, "view bank")
        return random_crops(random, len(self.images), augmentations, self.run.train.flip)

    def fill_bank(self) -> None:
        if not (bank := self.bank):
            return

        def compute(view: int, indices: np.ndarray) -> Iterator[Tensor]:
            augmentation, number = self.run.bank_contents[view]
            if self.crops_by_position:
                crops = self._crops_by_position[indices, view]
            else:
                crops = fixed_draws([self._tags[index] for index in indices], self.run.bank_seed, number)
                crops[:, 2:] *= self.run.train.flip
            return self._rows_to_store(indices, crops[:, None], [augmentation], bank.precision)

        bank.fill(compute, self._maker, "Filling the view bank")

    @cached_property
    def _centre_cache(self) -> StoredViews | None:
        if self.run.reads_pixels or self.trunk.is_empty:
            return None
        cache = self._stored_views([None], "float32", "fp32", self._tags)
        if cause := obstacle(needed := cache.missing_bytes):
            log.info("Evaluation will not be cached (%s): %s. The results are the same.", size(needed), cause)
            return None
        cache.fill(lambda _, indices: self._rows_to_store(indices, None), self._maker, "Caching the evaluation pass")
        return cache

    def evaluation_cache_makers(self) -> set[str]:
        """This fills the cache. There are none where the evaluation pass is not cached."""
        return self._centre_cache.makers() if self._centre_cache else set()

    def _rows_to_store(
        self, indices: np.ndarray, crops: np.ndarray | None, augmentations: Sequence[str] = (), precision: str = "fp32"
    ) -> Iterator[Tensor]:
        """Yield one view's output in the slices that the trunk works in, so that a kill loses only one of them."""
        for (pixels,) in self._loader.load(_orders(indices, crops, augmentations)):
            left = len(pixels)
            for part in slices(self.normalised(pixels), math.prod(self.trunk.output_shape)):
                if left > 0:
                    yield self._tokens(part, precision)[:left]
                left -= len(part)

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
        augmentations = list(islice(cycle(self.run.augmentations), views))
        if self.bank:
            picks = self._picks(random, len(indices), augmentations)
            return self._stored(self.bank, indices[first:], picks[first:])
        crops = random_crops(random, len(indices), augmentations, self.run.train.flip)
        return self._live(indices[first:], crops[first:], augmentations, self.run.train.precision)

    def _picks(self, random: np.random.Generator, images: int, augmentations: list[str]) -> np.ndarray:
        """Images × views: different places in the bank."""
        picks = random.random((images, self.run.banked_views)).argsort()[:, : len(augmentations)]
        return picks + np.array([self.run.bank_contents.index((augmentation, 0)) for augmentation in augmentations])

    def chosen_views(self, images: Sequence[int], views: int, seed: int) -> Inputs:
        """For one run alone, so they need no padding. The cohort's loader may be in use, and is left alone."""
        indices, random = np.array(images, dtype=int), generator(seed, "views")
        if not len(indices) or indices.min() < 0 or indices.max() >= len(self.images):
            raise IndexError(f"views are of one or more of the training images, from 0 to {len(self.images) - 1}")
        augmentations = list(islice(cycle(self.run.augmentations), views))
        if stored := self.bank if views else self._centre_cache:
            picks = self._picks(random, len(indices), augmentations) if views else np.zeros((len(indices), 1), int)
            chunks = self._stored(stored, indices, picks)
            return Inputs(*(torch.cat(view)[: len(indices)] for view in zip(*chunks, strict=True)))
        crops = random_crops(random, len(indices), augmentations, self.run.train.flip) if views else None
        own_loader = ViewLoader(self.images, self.trunk.backbone.image_size, 0, False)
        pixels = torch.cat(list(self.pixels(indices, crops, augmentations, own_loader)), dim=1).flatten(0, 1)
        pixels = self.trunk.backbone.normalised(pixels.to(self.machine.device))
        return Inputs(
            pixels if self.run.reads_pixels else self._tokens(pixels, self.run.train.precision if views else "fp32")
        )

    def _stored(self, stored: StoredViews, indices: np.ndarray, views: np.ndarray) -> Iterator[list[Tensor]]:
        """In the cache's own precision. Where there are loaders, a thread reads each chunk a turn ahead."""

        def read(start: int, rows: Tensor) -> Tensor:
            images = indices[start : start + CHUNK]
            for view, place in zip(views[start : start + CHUNK].T, rows.numpy(), strict=True):
                stored.read(images, view, into=place)
                place[len(images) :] = 0
            return rows

        def room() -> Tensor:
            shape, dtype = (views.shape[1], CHUNK, *self.trunk.output_shape), getattr(torch, stored.caches[0].dtype)
            return torch.empty(shape, dtype=dtype, pin_memory=self._pins_memory)

        orders = (partial(read, start, room()) for start in range(0, len(indices), CHUNK))
        for rows in _one_ahead(orders) if self.machine.loaders else (order() for order in orders):
            yield list(rows.to(self.machine.device, non_blocking=self._pins_memory))

    def _live(
        self, indices: np.ndarray, crops: np.ndarray | None, augmentations: Sequence[str] = (), precision: str = "fp32"
    ) -> Iterator[list[Tensor]]:
        for views in self.pixels(indices, crops, augmentations):
            yield [self._through_trunk(view, precision) for view in views]

    def pixels(
        self,
        indices: np.ndarray,
        crops: np.ndarray | None,
        augmentations: Sequence[str],
        loader: ViewLoader | None = None,
    ) -> Iterator[Tensor]:
        """For each chunk, uint8 of views × images × height × width × 3."""
        resized = self._resized if crops is not None and STRONG.isdisjoint(augmentations) else None
        return (resized or loader or self._loader).load(_orders(indices, crops, augmentations))

    def normalised(self, pixels: Tensor) -> Tensor:
        # Only pinned memory outlives an asynchronous copy: MPS would read pageable memory after it is freed.
        return self.trunk.backbone.normalised(padded(pixels.to(self.machine.device, non_blocking=self._pins_memory)))

    def _through_trunk(self, pixels: Tensor, precision: str) -> Tensor:
        pixels = self.normalised(pixels)
        return pixels if self.run.reads_pixels else self._tokens(pixels, precision)

    @torch.no_grad()
    def _tokens(self, pixels: Tensor, precision: str) -> Tensor:
        with autocast(self.machine.device, precision):
            return at_least_float32(self.trunk(pixels))


def _orders(indices: np.ndarray, crops: np.ndarray | None, augmentations: Sequence[str]) -> list[Order]:
    parts = [slice(start, start + CHUNK) for start in range(0, len(indices), CHUNK)]
    return [Order(indices[part], None if crops is None else crops[part], augmentations) for part in parts]


def _one_ahead(orders: Iterable[Callable[[], Tensor]]) -> Iterator[Tensor]:
    with ThreadPoolExecutor(1, "cache-reader") as reader:
        waiting = []
        for order in orders:
            waiting.append(reader.submit(order))
            if len(waiting) > 1:
                yield waiting.pop(0).result()
        yield from (last.result() for last in waiting)


def padded(rows: Tensor) -> Tensor:
    return rows if len(rows) == CHUNK else torch.cat([rows, rows.new_zeros(CHUNK - len(rows), *rows.shape[1:])])
