"""The leaf data sets, and the splits for novel class discovery."""

import numpy as np
import pytest

from harness import InputError
from harness.data.checking import check_data
from harness.data.class_lists import class_list
from harness.data.opening import open_split, read_pool
from harness.recipe import load_recipe
from harness.recipe.components import built_in
from tests.datasets import trees

FOLDERS = {name: one.load().folder for name, one in built_in("dataset").items() if "moved_from_test" in one.settings}


def split_of(name, **settings):
    (run,) = load_recipe({"dataset": {"name": name} | settings, "method": "rapl_pretrain"}).runs
    return open_split(run, read_pool(run))


def counts(split):
    labelled = int((split.training.labels >= 0).sum())
    return labelled, len(split.truth) - labelled, split.test and len(split.test.truth)


@pytest.fixture(scope="module")
def soy(tmp_path_factory):
    return trees.ultra_fgvc(tmp_path_factory.mktemp("soy") / "R1", np.repeat(np.arange(198), 5))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, (495, 495, 990)),
        ({"task": "gcd"}, (247, 743, None)),
        ({"task": "supervised"}, (990, 0, 990)),
        ({"known_classes": 33}, (165, 825, 990)),
        ({"task": "gcd", "moved_from_test": 3}, (396, 1188, None)),
        ({"moved_from_test": 3}, (792, 792, 396)),
    ],
)
def test_soyageing_has_the_published_splits(soy, settings, expected):
    split = split_of("soyageing_r1", root=soy, **settings)
    assert counts(split) == expected
    assert bool(split.caveats) == ("moved_from_test" in settings)
    if settings.get("task") != "gcd":
        assert np.array_equal(split.training.labels >= 0, split.truth < split.training.known_classes)


def test_the_check_passes_a_whole_copy(soy):
    assert "passes the checks" in check_data("soyageing_r1", soy)


def test_each_set_is_found_in_the_makers_folders_under_bia_data(tmp_path, monkeypatch):
    monkeypatch.setenv("BIA_DATA", str(tmp_path))
    assert len(FOLDERS) == 7
    for classes, folder in enumerate(FOLDERS.values(), start=2):
        trees.ultra_fgvc(tmp_path / folder, trees.cycling(classes))
    for classes, name in enumerate(FOLDERS, start=2):
        split = split_of(name, known_classes=1)
        assert split.class_names == [str(number + 1) for number in range(classes)]
        assert "Not the reference split" in split.caveats[0]
    assert len(split_of("soyageing_r3", root=tmp_path / "SoyAgeing", known_classes=1).class_names) == 3


def test_another_stage_is_not_taken_for_the_one_that_is_named(soy):
    with pytest.raises(InputError, match="is stage R1, not SoyAgeing-R3"):
        split_of("soyageing_r3", root=soy)
    with pytest.raises(InputError, match=r"found no SoyAgeing/SoyAgeing-R3/R3/anno/train\.txt"):
        split_of("soyageing_r3", root=soy.parent)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x.png 0", r"train.txt:5: the class '0' is not a number from 1 to 80"),
        ("x.png", r"train.txt:5: should have 2 values"),
        ("x.png 1", r"cannot read the image .*x.png"),
        ("1_test 0.png 1", r"test.txt:1: 1_test 0.png is already at .*train.txt:5"),
    ],
)
def test_a_wrong_line_is_named(line, message, tmp_path):
    listed = trees.ultra_fgvc(tmp_path, trees.cycling(2)) / "anno/train.txt"
    listed.write_text(f"{listed.read_text()}{line}\n")
    with pytest.raises(InputError, match=message):
        split_of("cotton80", root=tmp_path, known_classes=1)


def test_ncd_takes_the_makers_first_classes_where_gcd_takes_the_benchmarks(tmp_path):
    trees.cub(tmp_path, trees.cycling(200))
    ncd, gcd = (split_of("cub", root=tmp_path, task=task) for task in ("ncd", "gcd"))
    assert [name[:3] for name in ncd.class_names[:100]] == [f"{number:03}" for number in range(1, 101)]
    assert set(ncd.class_names[:100]) != set(gcd.class_names[:100])
    assert counts(ncd) == (200, 200, 200)
    names = [ncd.test.images.name(index).partition("/")[0] for index in range(200)]
    assert names == [ncd.class_names[label] for label in ncd.test.truth]


def test_ncd_on_cars_has_the_first_98_classes(tmp_path):
    trees.cars_class_folders(tmp_path, trees.cycling(196))
    assert split_of("cars", root=tmp_path, task="ncd").class_names[:98] == class_list("cars")[:98]
