import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms

from harness.data.views import cut_views, random_crops
from harness.training.batching import batches
from harness.training.view_feed import CHUNK


def noise(width, height):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8))


@given(st.integers(8, 300), st.integers(8, 300), st.sampled_from([28, 56, 224]))
def test_the_centre_view_is_torchvisions(width, height, size):
    resize = transforms.Resize(size * 256 // 224, transforms.InterpolationMode.BICUBIC)
    expected = transforms.CenterCrop(size)(resize(noise(width, height)))
    assert np.array_equal(cut_views(noise(width, height), size, None)[0], np.asarray(expected))


def views_of(image, size, count, flip, augmentation):
    crops = random_crops(np.random.default_rng(0), 1, [augmentation] * count, flip)[0]
    return np.array(cut_views(image, size, crops, [augmentation] * count))


@pytest.mark.parametrize(("augmentation", "flips"), [("crop", 2), ("crop_upend", 4)])
def test_random_views_reach_every_place_and_flip_only_when_asked(augmentation, flips):
    def distinct(flip):
        return len(np.unique(views_of(noise(16, 16), 14, 1000, flip, augmentation), axis=0))

    assert (distinct(flip=False), distinct(flip=True)) == (9, 9 * flips)


def test_strong_views_have_each_change_at_its_rate_and_leave_the_global_generator_alone():
    pixels = np.full((40, 40, 3), (60, 20, 40), dtype=np.uint8)
    pixels[:20, :20] = (200, 160, 100)
    before = torch.get_rng_state()
    views = views_of(Image.fromarray(pixels), 32, 600, True, "strong").astype(int)
    assert torch.equal(before, torch.get_rng_state())
    corners = views[:, [0, 0, -1, -1], [0, -1, 0, -1]]
    brightest = corners.sum(2).argmax(1)
    assert np.bincount(brightest) / 600 == pytest.approx([0.25] * 4, abs=0.06)
    assert (np.ptp(views, axis=3).max((1, 2)) == 0).mean() == pytest.approx(0.2, abs=0.05)
    is_plain = (corners[np.arange(600), brightest] == (200, 160, 100)).all(1)
    assert is_plain.mean() == pytest.approx(0.5 * 0.8, abs=0.06)
    assert np.array_equal(views, views_of(Image.fromarray(pixels), 32, 600, True, "strong"))


@given(st.integers(2, 400), st.sets(st.integers(2, 200), min_size=1, max_size=3), st.booleans())
def test_every_batch_size_cuts_the_same_stream(count, sizes, keeps_short):
    steps = {size: -(-count // size) if keeps_short else count // size for size in sizes}
    positions = torch.arange(-(-count // CHUNK) * CHUNK)
    found = {size: [] for size in sizes}
    for size, step, inputs in batches(([chunk, -chunk] for chunk in positions.split(CHUNK)), count, steps):
        first_view = positions[:count][step * size : (step + 1) * size]
        assert torch.equal(inputs.values, torch.cat([first_view, -first_view]))
        found[size].append(step)
    assert found == {size: list(range(steps[size])) for size in sizes}
