"""A set of images' cached views: the evaluation transform, or a view bank."""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from filelock import Timeout
from torch import Tensor

from harness.caches.token_cache import Maker, TokenCache
from harness.runtime import stopping
from harness.utils import progress
from harness.utils.files import digest

log = logging.getLogger(__name__)
# Rounding moves the tokens by about 1e-6 of their length, storing them in float16 by 3e-4, and computing them in
# bfloat16 by 0.01. Another model or resize moves them more.
_MOST_DIFFERENCE = {"fp32": 0.01, "fp16": 0.01, "bf16": 0.05}
# Given a view's number and some images, it yields the trunk's output for them in order, a few at a time.
Compute = Callable[[int, np.ndarray], Iterator[Tensor]]


def fixed_draws(tags: list[str], bank_seed: int, view: int) -> np.ndarray:
    """Four numbers from 0 to 1 for each image. They follow from its content, whichever images it stands among."""
    hashes = b"".join(hashlib.sha256(f"{bank_seed} {view} {tag}".encode()).digest() for tag in tags)
    return (np.frombuffer(hashes, "<u8").reshape(len(tags), 4) >> 11) / 2**53


@dataclass(eq=False)
class StoredViews:
    """There is one cache for each view, computed in `precision`, and `tags` names the images in all of them."""

    caches: list[TokenCache]
    tags: list[str]
    precision: str = "fp32"

    def __post_init__(self) -> None:
        for cache in self.caches:
            cache.refresh()

    @property
    def missing_bytes(self) -> int:
        return sum(len(cache.missing(self.tags)) * cache.row_bytes for cache in self.caches)

    def fill(self, compute: Compute, maker: Maker, description: str) -> None:
        """Compute the rows that are missing. Processes that do so at once take a view each."""
        self._check_other_makers(compute, maker)
        left = {view: len(missing) for view, cache in enumerate(self.caches) if (missing := cache.missing(self.tags))}
        if not left:
            return
        with progress.task(description, sum(left.values())) as advance:
            while left:
                view = next(iter(left))
                expected = left.pop(view)
                with suppress(Timeout), self.caches[view].lock().acquire(timeout=0.5):
                    self._fill_view(view, expected, compute, maker, advance)
                    continue
                left[view] = expected
                stopping.check()

    def _check_other_makers(self, compute: Compute, maker: Maker) -> None:
        """Rows from another device or other library versions are trusted once a sample comes out the same here."""
        for view, cache in enumerate(self.caches):
            rows = ((image, cache.rows[tag]) for image, tag in enumerate(self.tags) if tag in cache.rows)
            samples = {row.maker.arithmetic: image for image, row in rows}
            for other in samples.keys() - {maker.arithmetic}:
                theirs = np.empty((1, *cache.row_shape), cache.dtype)
                cache.read([self.tags[samples[other]]], list(theirs))
                (ours,) = (tokens.cpu() for tokens in compute(view, np.array([samples[other]])))
                if (ours - torch.from_numpy(theirs)).norm() > _MOST_DIFFERENCE[self.precision] * ours.norm():
                    log.warning(
                        "What %s put in %s is not what this machine computes, so it is made again.", other, cache.path
                    )
                    cache.forget_rows_of(other)

    def _fill_view(self, view: int, expected: int, compute: Compute, maker: Maker, advance: progress.Advance) -> None:
        cache = self.caches[view]
        cache.refresh()
        missing = cache.missing(self.tags)
        if len(missing) < expected:
            advance(expected - len(missing))
        if not missing:
            return
        image_of, done = {tag: image for image, tag in enumerate(self.tags)}, 0
        with cache.appending(maker) as append:
            for tokens in compute(view, np.array([image_of[tag] for tag in missing])):
                stored = tokens.to(getattr(torch, cache.dtype)).cpu()
                if not all(extreme.isfinite() for extreme in stored.aminmax()):
                    fix = "; set train.view_bank: 0, since a bank is kept in float16" * bool(tokens.isfinite().all())
                    raise OverflowError(f"the backbone's output is not finite in {cache.dtype}{fix}")
                append(missing[done : done + len(stored)], stored.numpy())
                done += len(stored)
                advance(len(stored))
                stopping.check()

    def read(self, images: np.ndarray, views: np.ndarray, into: np.ndarray) -> None:
        """Read one view of each image."""
        for view in np.unique(views):
            places = np.flatnonzero(views == view)
            self.caches[view].read([self.tags[image] for image in images[places]], [into[place] for place in places])

    def makers(self) -> set[str]:
        return {cache.rows[tag].maker.arithmetic for cache in self.caches for tag in self.tags}

    def description(self) -> dict[str, str]:
        """The checksum is of the values themselves, so two runs that have the same one read the same bits."""
        checksums = [cache.rows[tag].checksum for cache in self.caches for tag in self.tags]
        return {"checksum": digest(checksums)[:16], "made_by": "; ".join(sorted(self.makers()))}
