"""The trunk's output for an epoch's views of every image, from which all runs with `train.shared_views` draw.

A view follows from the stage, the epoch, its number and the image's row alone. So only the views that some run draws
are computed, and a run gets the same ones in any company.
"""

import math
from collections.abc import Iterable
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor

from harness.backbones.inputs import slices
from harness.data.images import Images
from harness.runtime import stopping
from harness.runtime.precision import DTYPES, autocast
from harness.runtime.randomness import generator
from harness.training.view_feed import CHUNK, Feed
from harness.utils import progress

_NOTHING = -1


class ViewPool:
    """`feed` has every image that a split may hold, and the deepest trunk. The pool holds one window of them at a time.

    An image's row is its number among all of them, and its place is its number within the window.
    """

    def __init__(self, feed: Feed, depths: Iterable[int], views: int) -> None:
        self._feed, self._train, self._depths = feed, feed.run.train, sorted({*depths})
        self._augmentations = list(islice(cycle(feed.run.augmentations), views))
        self._window_count = math.ceil(len(feed.images) / self._train.window)
        # The last place takes the output for empty seats.
        self._held = np.full((views, math.ceil(len(feed.images) / self._window_count) + 1, 2), _NOTHING)
        self._tokens: dict[int, Tensor] = {}

    @property
    def bytes(self) -> int:
        values = len(self._depths) * math.prod((*self._held.shape[:2], *self._feed.trunk.output_shape))
        return values * DTYPES[self._train.precision].itemsize

    def rows_of(self, images: Images) -> np.ndarray:
        rows = {identity: row for row, identity in enumerate(self._feed.images.identities())}
        return np.array([rows[identity] for identity in images.identities()])

    def layout(self, epoch: int) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """The rows of each window, and each row's window and place. Several windows are drawn anew for each epoch."""
        count = len(self._feed.images)
        order = generator(0, "windows", epoch).permutation(count) if self._window_count > 1 else np.arange(count)
        windows = np.array_split(order, self._window_count)
        window_of, place_of = np.empty((2, count), dtype=np.int64)
        for number, rows in enumerate(windows):
            window_of[rows], place_of[rows] = number, np.arange(len(rows))
        return windows, window_of, place_of

    def fill(self, epoch: int, window: np.ndarray, wanted: list[tuple[int, np.ndarray]]) -> None:
        """Each of `wanted` is a number of views, and the places that need so many."""
        count = len(self._feed.images)
        # Each epoch renews the next `refresh` of the rows.
        contents = np.column_stack([window, (epoch * self._train.refresh + window / count).astype(np.int64)])
        missing = []
        for view, held in enumerate(self._held):
            places = np.unique(np.concatenate([np.empty(0, int), *(own for views, own in wanted if view < views)]))
            missing.append(places[(held[places] != contents[places]).any(1)])
        if not (total := sum(map(len, missing))):
            return
        with progress.task("Computing the shared views", total) as advance:
            for view, places in enumerate(missing):
                if len(places):
                    self._held[view, places] = _NOTHING
                    self._compute(view, places, contents, advance)
                    self._held[view, places] = contents[places]

    def read(self, depth: int, views: int, places: Tensor) -> list[Tensor]:
        return [tokens.index_select(0, places) for tokens in self._tokens[depth][:views]]

    @torch.no_grad()
    def _compute(self, view: int, places: np.ndarray, contents: np.ndarray, advance: progress.Advance) -> None:
        feed, device, trunk = self._feed, self._feed.machine.device, self._feed.trunk
        for depth in {*self._depths} - self._tokens.keys():
            shape = (*self._held.shape[:2], *trunk.output_shape)
            self._tokens[depth] = torch.empty(shape, dtype=DTYPES[self._train.precision], device=device)
        at_once = len(slices(torch.empty(CHUNK, device=device), math.prod(trunk.output_shape))[0])
        seated = _seated(places, at_once if feed.machine.exact else 1, at_once)
        rows, renewals = contents[np.where(seated == _NOTHING, places[0], seated)].T
        chunks = feed.pixels(rows, self._crops(view, rows, renewals), [self._augmentations[view]])
        parts = (part for (pixels,) in chunks for part in feed.normalised(pixels).split(at_once))
        targets = torch.from_numpy(seated % self._held.shape[1]).to(device).split(at_once)
        for target, part in zip(targets, parts, strict=False):
            with autocast(device, self._train.precision):
                outputs = trunk.at_depths(part, self._depths)
            for depth, tokens in zip(self._depths, outputs, strict=True):
                self._tokens[depth][view].index_copy_(0, target, tokens.to(self._tokens[depth].dtype))
            advance(len(places) / len(targets))
            stopping.check()

    def _crops(self, view: int, rows: np.ndarray, renewals: np.ndarray) -> np.ndarray:
        crops, later_stages = np.empty((len(rows), 1, 4)), range(1, len(self._feed.run.stages))
        for renewal in np.unique(renewals):
            random = generator(0, "shared views", view, int(renewal), *later_stages)
            draws = random.random((len(self._feed.images), 1, 4))
            crops[renewals == renewal] = draws[rows[renewals == renewal]]
        crops[..., 2:] *= self._train.flip
        return crops


def _seated(places: np.ndarray, seats: int, multiple: int) -> np.ndarray:
    """Order the places so that each stands at its own remainder modulo `seats`, and pad them to a multiple.

    A product may round a row differently at another position, so an image keeps its seat whoever else is computed.
    """
    by_seat = [places[places % seats == seat] for seat in range(seats)]
    seated = np.full(math.ceil(seats * max(map(len, by_seat)) / multiple) * multiple, _NOTHING)
    for seat, own in enumerate(by_seat):
        seated[seat::seats][: len(own)] = own
    return seated
