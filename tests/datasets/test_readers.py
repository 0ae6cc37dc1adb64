import shutil

import numpy as np
import pytest
from PIL import Image

from harness.data.class_lists import class_list
from harness.data.opening import read_pool
from harness.errors import InputError
from harness.recipe import load_recipe
from tests.datasets import trees
from tests.datasets.reading import listing, pool_of, split_of

BENCHMARKS = ["cifar10", "cifar100", "imagenet100", "cub", "cars", "aircraft", "herbarium19", "pets", "fashion_mnist"]
FEW = trees.cycling(4)


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


@pytest.mark.parametrize("name", BENCHMARKS)
def test_the_data_is_found_one_level_up_or_down(tmp_path, name):
    root = tmp_path / "all" / name
    getattr(trees, name)(root, FEW)
    (root / "notes").mkdir()
    (root / ".DS_Store").touch()
    summaries = [split_of(name, place, known_classes=2).summary() for place in (root, root.parent, root / "notes")]
    assert summaries[0] == summaries[1] == summaries[2]
    assert (summaries[0]["images"], summaries[0]["labelled"]) == (8, 2)
    assert "gives 8 images, not" in summaries[0]["caveats"][-1]
    test = pool_of(name, root, test=True)
    assert test.class_names == pool_of(name, root).class_names
    assert len(test.images.digests()) == len(test.labels) > 1


@pytest.mark.parametrize("name", BENCHMARKS)
def test_missing_data_says_where_to_get_it(tmp_path, name):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/download.tar.gz").touch()
    with pytest.raises(InputError, match=r"(?s)found no .*packed in download.tar.gz.* comes from "):
        pool_of(name, tmp_path / "data")
    with pytest.raises(InputError, match=r"(?s)typo does not exist.* comes from "):
        pool_of(name, tmp_path / "typo")


def test_a_set_unpacked_straight_into_the_data_folder_is_found(tmp_path, monkeypatch):
    trees.cub(tmp_path, FEW)
    monkeypatch.setenv("BIA_DATA", str(tmp_path))
    assert len(read_pool(load_recipe({"dataset": "cub"}).runs[0]).labels) == 8


def test_two_copies_are_not_chosen_between(tmp_path):
    for copy in ("cropped", "whole"):
        trees.cub(tmp_path / copy, FEW)
    with pytest.raises(InputError, match=r"several copies: .*cropped.* and .*whole"):
        pool_of("cub", tmp_path)


@pytest.mark.parametrize(("name", "classes"), [("cifar10", 10), ("cifar100", 100)])
def test_cifar_keeps_its_rows_and_turns_planes_into_pixels(tmp_path, name, classes):
    labels = trees.cycling(classes)[::-1]
    planes = getattr(trees, name)(tmp_path, labels)
    pool = pool_of(name, tmp_path)
    assert pool.labels.tolist() == labels
    assert pool.images.open(len(labels) - 1).getpixel((5, 2)) == tuple(planes[-1, 2 * 32 + 5 :: 1024])


def test_cifar_in_class_folders_is_usable_but_marked(tmp_path):
    trees.class_folders(tmp_path / "train", [str(number) for number in range(100)], range(100), ".png")
    pool = pool_of("cifar100", tmp_path)
    assert pool.class_names[:12] == [str(number) for number in range(12)]
    assert "lose the rows' order" in pool.caveats[0]


def test_a_missing_cifar_batch_is_named(tmp_path):
    trees.cifar10(tmp_path, trees.cycling(10))
    (tmp_path / "cifar-10-batches-py/data_batch_4").unlink()
    with pytest.raises(InputError, match="data_batch_4: No such file"):
        pool_of("cifar10", tmp_path)


def test_cub_follows_its_list_and_a_whole_copy_has_no_caveat(tmp_path):
    # Three known and three novel classes have 29 images and the others 30, for the real totals.
    labels = trees.cycling(200, 30)
    for short in (150, 70, 34, 29, 110, 3):
        labels.remove(short)
    trees.cub(tmp_path, labels, image=lambda path: None)
    pool = pool_of("cub", tmp_path)
    assert listing(pool)[:2] == [("Bird_99998.jpg", "001.Bird_0"), ("Bird_99997.jpg", "001.Bird_0")]
    assert [pool.class_names[index] for index in (0, 1, 100)] == ["151.Bird_150", "071.Bird_70", "030.Bird_29"]
    assert pool.caveats == ()


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("image_class_labels.txt", "1 0", r"image_class_labels.txt:1: the class '0' is not a number from 1 to 4"),
        ("train_test_split.txt", "1 1", r"images.txt:2: is not in both"),
        ("images.txt", "1", r"images.txt:1: should have 2 values"),
        ("images.txt", "", r"has no training images"),
        ("images/001.Bird_0/Bird_99998.jpg", "", r"cannot read the image .*Bird_99998.jpg"),
    ],
)
def test_a_damaged_cub_file_is_named(tmp_path, file, text, message):
    (trees.cub(tmp_path, FEW) / file).write_text(text)
    with pytest.raises(InputError, match=message):
        split_of("cub", tmp_path, known_classes=2)


def test_aircraft_numbers_its_variants_in_character_order(tmp_path):
    labels, names = list(range(100))[::-1], trees.aircraft_variants()
    trees.aircraft(tmp_path, labels)
    pool = pool_of("aircraft", tmp_path)
    assert listing(pool)[:2] == [("0000000.jpg", names[99]), ("0007919.jpg", names[98])]
    known = pool.class_names[:50]
    assert [name in known for name in ("ATR-72", "An-12", "F-16A/B", "F/A-18")] == [False, True, False, True]


def test_aircraft_in_class_folders_keeps_its_classes_but_is_marked(tmp_path):
    names = trees.aircraft_variants()
    for number, (image, (label, test)) in enumerate(trees.aircraft_ids(range(100)).items()):
        touch(tmp_path / "folders" / ("test" if test else ["train", "val"][number % 2]) / names[label] / f"{image}.jpg")
    trees.aircraft(tmp_path / "lists", range(100))
    pool, listed = pool_of("aircraft", tmp_path / "folders"), pool_of("aircraft", tmp_path / "lists")
    assert (pool.class_names, sorted(listing(pool))) == (listed.class_names, sorted(listing(listed)))
    assert "class folders" in pool.caveats[0]
    assert len(pool_of("aircraft", tmp_path / "folders", test=True).labels) == 100


@pytest.mark.parametrize("prefix", ["small-", ""])
def test_herbarium_sorts_its_categories_as_text(tmp_path, prefix):
    trees.herbarium19(tmp_path, range(683), prefix, image=touch)
    pool = pool_of("herbarium19", tmp_path)
    assert [name for _, name in listing(pool)[:4]] == ["0", "1", "10", "100"]
    assert pool.class_names[0] == "20"
    assert [name for _, name in listing(pool_of("herbarium19", tmp_path, test=True))] == ["1", "10"]


def test_imagenet_is_cut_to_its_hundred_classes_in_kaggles_layout(tmp_path):
    chosen, folder = class_list("imagenet100"), tmp_path / "ILSVRC/Data/CLS-LOC"
    trees.class_folders(folder / "train", ["n01440764", *chosen], range(101), ".JPEG", image=touch)
    touch(folder / "val/val_1.JPEG")
    assert pool_of("imagenet100", tmp_path).class_names == chosen
    with pytest.raises(InputError, match=r"LOC_val_solution\.csv"):
        pool_of("imagenet100", tmp_path, test=True)
    rows = ["ImageId,PredictionString", f"val_1,{chosen[7]} 1 2 3 4", "val_2,n01440764 1 2 3 4"]
    trees.write_lines(tmp_path / "LOC_val_solution.csv", rows)
    assert listing(pool_of("imagenet100", tmp_path, test=True)) == [("val_1.JPEG", chosen[7])]
    (folder / "train" / chosen[3]).rename(folder / "train/n00000001")
    with pytest.raises(InputError, match=f"lacks 1 of GCD's, such as {chosen[3]}"):
        pool_of("imagenet100", tmp_path)


@pytest.mark.parametrize(("folders", "second"), [(100, "n00000001"), (1000, "n00000014")])
def test_another_imagenet_subset_is_marked(tmp_path, folders, second):
    trees.class_folders(tmp_path / "train", [f"n{index:08}" for index in range(folders)], range(folders), image=touch)
    pool = pool_of("imagenet100", tmp_path)
    assert (len(pool.class_names), pool.class_names[1]) == (100, second)
    assert "only 0 of GCD's 100 classes" in pool.caveats[0]


@pytest.mark.parametrize(("mode", "kind"), [("RGBA", "PNG"), ("CMYK", "JPEG"), ("L", "JPEG")])
def test_imagenets_odd_files_open_as_rgb(tmp_path, mode, kind):
    trees.imagenet100(tmp_path, FEW)
    Image.new(mode, (9, 7)).save(tmp_path / "train/n01443537/train_00000.JPEG", kind)
    assert np.asarray(pool_of("imagenet100", tmp_path).images.open(0)).shape == (7, 9, 3)


def test_pets_takes_classes_from_its_list_and_without_it_is_marked(tmp_path):
    trees.pets(tmp_path / "oxford-iiit-pet", FEW)
    pool = pool_of("pets", tmp_path)
    assert pool.class_names == trees.BREEDS
    assert listing(pool)[:2] == [("Abyssinian_100.jpg", "Abyssinian"), ("american_bulldog_99.jpg", "american_bulldog")]
    shutil.rmtree(tmp_path / "oxford-iiit-pet/annotations")
    pool = pool_of("pets", tmp_path)
    assert (pool.class_names, len(pool.labels)) == (trees.BREEDS, 12)
    assert "lacks annotations" in pool.caveats[0]


def test_fashion_mnist_reads_the_same_zipped_or_not(tmp_path):
    trees.fashion_mnist(tmp_path / "zipped", trees.cycling(10))
    trees.fashion_mnist(tmp_path / "plain/FashionMNIST/raw", trees.cycling(10), ending="")
    zipped, plain = (split_of("fashion_mnist", tmp_path / copy).summary() for copy in ("zipped", "plain"))
    assert zipped == plain
    (tmp_path / "plain/FashionMNIST/raw/train-labels-idx1-ubyte").write_bytes(trees.idx(np.full(20, 10)))
    with pytest.raises(InputError, match="labels outside its 10 classes"):
        pool_of("fashion_mnist", tmp_path / "plain")
