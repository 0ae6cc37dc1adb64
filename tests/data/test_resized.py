"""Cropping images that were resized once gives the pixels that the loader gives."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness.data.images import ImageArray
from harness.data.loader import ViewLoader
from harness.data.resized import ResizedImages
from harness.data.views import Order, random_crops

CPU = torch.device("cpu")


def loader_of(shapes, size=16, processes=0):
    random = np.random.default_rng(0)
    images = ImageArray([random.integers(0, 256, (*shape, 3), dtype=np.uint8) for shape in shapes])
    return ViewLoader(images, size, processes, pin_memory=False)


@given(
    st.lists(st.tuples(st.integers(1, 60), st.integers(1, 60)), min_size=1, max_size=40),
    st.lists(st.sampled_from(["crop", "crop_upend"]), min_size=1, max_size=3),
    st.integers(0, 99),
)
def test_the_pixels_are_the_same(shapes, augmentations, seed):
    loader, random = loader_of(shapes), np.random.default_rng(seed)
    orders = [
        Order(random.integers(len(shapes), size=count), random_crops(random, count, augmentations, True), augmentations)
        for count in (5, 2)
    ]
    ours = ResizedImages.of(loader, 1e7, CPU).load(orders)
    assert [*map(torch.equal, ours, loader.load(orders))] == [True, True]


def test_loader_processes_resize_alike():
    here, there = (ResizedImages.of(loader_of([(20, 30)] * 40, processes=count), 1e6, CPU) for count in (0, 1))
    assert torch.equal(here.pixels, there.pixels)


def test_slivers_and_images_beyond_the_room_are_left_to_the_loader():
    needed = 3 * 18 * 36 * 3
    assert ResizedImages.of(loader_of([(20, 40)] * 3), needed, CPU).pixels.nbytes == needed
    assert [ResizedImages.of(loader_of([(20, 40)] * 3), room, CPU) for room in (needed - 3, 10)] == [None, None]
    assert ResizedImages.of(loader_of([(20, 40), (1, 200)]), 1e7, CPU) is None
