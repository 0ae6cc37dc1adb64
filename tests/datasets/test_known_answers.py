"""Figures that come from the reference code's own splits."""

import os
from pathlib import Path

import numpy as np
import pytest
from timm.data import ImageNetInfo

from harness.data.checking import check_data
from harness.data.class_lists import class_list
from harness.data.split import labelled_positions
from harness.recipe.components import built_in
from tests.datasets import trees
from tests.datasets.reading import labelled_rows, pool_of, split_of

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def reader(name):
    return built_in("dataset")[name].load()()


@pytest.mark.parametrize(
    ("count", "first", "total"),
    [
        (10, [2, 8, 4, 9, 1], 24),
        (11, [4, 9, 2, 10, 6], 31),
        (3000, [311, 1025, 1587, 2941, 2980, 2078, 2281, 720, 1537, 2493], 2_234_960),
        (40000, [12836, 10913, 4214, 8198, 31403, 13917, 27440, 11667, 29616, 39864], 400_327_901),
    ],
)
def test_the_labelled_draw(count, first, total):
    drawn = labelled_positions(count, 0.5, seed=0)
    assert (len(drawn), drawn[:10].tolist(), drawn.sum()) == (count // 2, first, total)


@pytest.mark.parametrize(
    ("name", "known", "first", "total", "groups"),
    [
        ("cub", 100, [150, 70, 34, 178, 199], 10154, [34, 34, 32]),
        ("cars", 98, [1, 11, 25, 38, 46], 12244, [7, 15, 76]),
        ("aircraft", 50, [0, 1, 2, 3, 4, 5, 10], 2066, [13, 17, 20]),
        ("herbarium19", 341, [113, 378, 303, 504, 301], 116254, None),
        ("cifar10", 5, [0, 1, 2], 10, None),
        ("cifar100", 80, [0, 1, 2], 3160, None),
        ("imagenet100", 50, [0, 1, 2], 1225, None),
        ("pets", 19, [0, 1, 2], 171, None),
    ],
)
def test_the_known_classes(name, known, first, total, groups):
    order = list(reader(name).class_order())
    assert sorted(order) == list(range(reader(name).classes))
    assert (reader(name).known_classes, order[: len(first)], sum(order[:known])) == (known, first, total)
    if groups:
        assert [len(group) for group in class_list("semantic_shift")[name].values()] == [known, *groups]
    else:
        assert order[known:] == sorted(order[known:])


def test_imagenet100_is_the_seeded_draw_from_imagenet():
    chosen = class_list("imagenet100")
    everything = sorted(ImageNetInfo().label_names())
    indices = [everything.index(synset) for synset in chosen]
    assert (indices[:10], indices[-3:]) == ([1, 14, 27, 31, 45, 55, 77, 103, 108, 141], [987, 993, 996])
    assert sum(indices) == 50211
    assert [chosen[index] for index in (0, 49, 50, 99)] == ["n01443537", "n03017168", "n03026506", "n13052670"]


def test_sorting_the_cars_by_name_would_change_143_numbers_and_23_known_classes():
    names, known = class_list("cars"), reader("cars").class_order()[:98]
    assert names[173] == "Ram C/V Cargo Van Minivan 2012"
    assert sum(name != other for name, other in zip(names, sorted(names), strict=True)) == 143
    assert len({names[index] for index in known} - {sorted(names)[index] for index in known}) == 23


def test_the_draw_runs_over_known_images_in_pool_order(tmp_path):
    # With the novel classes 5 to 9 in between, the ten known images are every other row.
    trees.cifar10(tmp_path, [0, 5, 1, 6, 2, 7, 3, 8, 4, 9] * 2)
    assert labelled_rows(split_of("cifar10", tmp_path)) == [2 * position for position in (1, 2, 4, 8, 9)]


@pytest.mark.slow
def test_the_real_fashion_mnist():
    if not FASHION_MNIST.is_dir() and not os.environ.get("CI"):
        pytest.skip("needs Debian's dataset-fashion-mnist")
    pool = pool_of("fashion_mnist", FASHION_MNIST)
    assert np.bincount(pool.labels).tolist() == [6000] * 10
    assert [pool.class_names[label] for label in pool.labels[:2]] == ["Ankle boot", "T-shirt/top"]
    assert np.asarray(pool.images.open(0))[..., 0].sum() == 76247
    report = check_data("fashion_mnist", FASHION_MNIST)
    assert "Labelled images     15,000    15,000" in report
    assert "passes the checks" in report
    assert "differs" not in report
