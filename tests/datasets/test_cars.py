import shutil

import numpy as np
import pytest

from harness.data.class_lists import class_list, semantic_shift_order
from harness.data.split import labelled_positions
from harness.errors import InputError
from tests.datasets import trees
from tests.datasets.reading import listing, pool_of, split_of

LABELS = np.random.default_rng(0).permutation(196).tolist()
NAMES = class_list("cars")


def torchvision(root):
    trees.cars_images(root / "stanford_cars", LABELS)
    trees.cars_devkit(root / "stanford_cars", LABELS, test_labels_in=".")


def doubled_with_devkit(root):
    trees.cars_images(root, LABELS, doubled=True)
    trees.cars_single_archive(root, LABELS, images=False)
    trees.cars_devkit(root, LABELS)


def class_folders_with_tables(root, headers=False):
    trees.cars_class_folders(root, LABELS)
    trees.cars_tables(root, LABELS, headers)


LAYOUTS = {
    "original": lambda root: trees.cars(root, LABELS),
    "torchvision": torchvision,
    "doubled folders": doubled_with_devkit,
    "class folders and tables": class_folders_with_tables,
    "tables with headers": lambda root: class_folders_with_tables(root, headers=True),
    "class folders alone": lambda root: trees.cars_class_folders(root, LABELS),
    "a slash that became a folder": lambda root: trees.cars_class_folders(root, LABELS, slash="/"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_file_name_order_and_the_makers_classes(tmp_path, layout):
    root = tmp_path / "data/cars"
    LAYOUTS[layout](root)
    below = next(path for path in sorted(root.iterdir()) if path.is_dir())
    for place in (root, root.parent, below):
        pool = pool_of("cars", place)
        assert listing(pool) == [(f"{number:05}.jpg", NAMES[label]) for number, label in enumerate(LABELS, 1)]
        assert pool.class_names == [NAMES[index] for index in semantic_shift_order("cars")]
        assert [name for _, name in listing(pool_of("cars", place, test=True))] == NAMES
    assert split_of("cars", root).summary()["labelled"] == 49


def test_the_single_archive_is_usable_but_marked(tmp_path):
    trees.cars_single_archive(tmp_path, LABELS)
    split = split_of("cars", tmp_path)
    assert len(split.truth) == len(pool_of("cars", tmp_path, test=True).labels) == 196
    assert "single archive" in split.caveats[0]


def test_images_without_labels_say_what_to_add(tmp_path):
    trees.cars_images(tmp_path, LABELS[:3], doubled=True)
    trees.cars_single_archive(tmp_path, LABELS[:3], images=False)
    with pytest.raises(InputError, match=r"(?s)nothing gives their classes.*cars_train_annos.mat.*jutrera"):
        pool_of("cars", tmp_path)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda train: (train / NAMES[0]).rename(train / "Trabant"), "Trabant is not named after a class"),
        (lambda train: shutil.copy(train / NAMES[0] / "00001.jpg", train / NAMES[1]), "has 00001.jpg twice"),
        (lambda train: (train.parent / "cars_train_annos.mat").write_text("<html>"), "as Stanford Cars annotations"),
        (lambda train: (train.parent / "anno_train.csv").write_text("00001.jpg,1,1,7,7,0"), "not a number from 1"),
    ],
)
def test_a_spoilt_copy_is_refused(tmp_path, spoil, message):
    trees.cars_class_folders(tmp_path, [0, 1, 2])
    spoil(tmp_path / "car_data/car_data/train")
    with pytest.raises(InputError, match=message):
        pool_of("cars", tmp_path)


def test_a_full_size_copy_is_marked_unless_it_draws_the_reference_files(tmp_path):
    # Made-up labels with the real set's counts, and its first drawn files at their places among the known images.
    places = labelled_positions(4001, 0.5, seed=0)[:5]
    pinned = sorted(zip([*places, 4000], [4638, 1419, 7377, 4919, 297, 8143], strict=True))
    known_rows = np.interp(np.arange(4001), *zip((0, 0), *pinned, strict=True)).round().astype(int)
    order = np.array(semantic_shift_order("cars"))
    labels = order[98 + np.arange(8144) % 98]
    labels[known_rows] = order[np.arange(4001) % 98]
    trees.write_image(tmp_path / "cars_train/00001.jpg")
    trees.cars_tables(tmp_path, labels.tolist())
    assert pool_of("cars", tmp_path).caveats == ()
    trees.cars_tables(tmp_path, sorted(labels.tolist()))
    (caveat,) = pool_of("cars", tmp_path).caveats
    assert "labels other images than the reference" in caveat
