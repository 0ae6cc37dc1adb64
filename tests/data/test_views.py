import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms

from harness.data.views import cut_views, random_crops
from harness.training.feed import CHUNK, batches


def noise(width, height):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8))


@given(st.integers(8, 300), st.integers(8, 300), st.sampled_from([28, 56, 224]))
def test_the_centre_view_is_torchvisions(width, height, size):
    resize = transforms.Resize(size * 256 // 224, transforms.InterpolationMode.BICUBIC)
    expected = transforms.CenterCrop(size)(resize(noise(width, height)))
    assert np.array_equal(cut_views(noise(width, height), size, None)[0], np.asarray(expected))


def test_random_views_reach_every_place_and_flip_only_when_asked():
    def distinct(flip):
        crops = random_crops(np.random.default_rng(0), 1, 1000, flip)[0]
        return len({view.tobytes() for view in cut_views(noise(16, 16), 14, crops)})

    assert (distinct(flip=False), distinct(flip=True)) == (9, 18)


@given(st.integers(2, 400), st.sets(st.integers(2, 200), min_size=1, max_size=3))
def test_every_batch_size_cuts_the_same_stream(count, sizes):
    positions = torch.arange(-(-count // CHUNK) * CHUNK)
    found = {size: [] for size in sizes}
    for size, step, inputs in batches(([chunk, -chunk] for chunk in positions.split(CHUNK)), count, sizes):
        first_view = positions[step * size : (step + 1) * size]
        assert torch.equal(inputs.values, torch.cat([first_view, -first_view]))
        found[size].append(step)
    assert found == {size: list(range(count // size)) for size in sizes}
