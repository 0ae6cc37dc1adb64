"""Which folders are splits, and whose images a table's test rows get."""

import pytest

from harness import InputError
from harness.data.readers.csv_table import Csv
from harness.data.readers.folder import Folder
from tests.datasets.trees import write_image


def with_images(root, *folders, ids=(0,)):
    for folder in folders:
        for number in ids:
            write_image(root / folder / f"{number}.jpg")
    return root


@pytest.mark.parametrize(
    ("training", "beside"),
    [
        ("seg_train/seg_train", "seg_pred/seg_pred"),
        ("seg_train/seg_train", "extras"),
        ("seg_train", "seg_pred"),
        ("training_set", "extras"),
        ("train2017", "unlabeled2017"),
    ],
)
def test_a_training_split_needs_no_test_split_beside_it(tmp_path, training, beside):
    assert Folder().read(with_images(tmp_path, f"{training}/a", f"{training}/b", beside)).class_names == ["a", "b"]


@pytest.mark.parametrize(
    ("folders", "is_doubted"),
    [
        (["bus", "test tube", "train"], False),
        (["bus", "test tube", "train station/day", "train station/night"], False),
        (["bus", "test", "train"], True),
        (["test tube", "train"], True),
        (["bus", "steam train/day", "steam train/night"], True),
    ],
)
def test_classes_may_have_the_words_of_splits(tmp_path, caplog, folders, is_doubted):
    names = Folder().read(with_images(tmp_path, *folders)).class_names
    assert names == sorted({folder.partition("/")[0] for folder in folders})
    assert ("named like splits" in caplog.text) == is_doubted


@pytest.mark.parametrize("folders", [["seg_train", "seg_test", "seg_pred"], ["train_images", "test1", "val"]])
def test_flat_splits_are_refused(tmp_path, folders):
    with pytest.raises(InputError, match="are splits, not classes"):
        Folder().read(with_images(tmp_path, *folders))


def table(root, test_ids):
    rows = [(number, "train") for number in range(4)] + [(number, "test") for number in test_ids]
    lines = (f"{number},{'ab'[number % 2]},{split}\n" for number, split in rows)
    (root / "labels.csv").write_text("id,label,split\n" + "".join(lines))


def folders_read(root, images=None):
    found = Csv(images=images).read_test(root).images
    return {(found.root / path).parent.name for path in found.paths}


def test_a_split_column_does_not_take_a_competitions_test_images(tmp_path):
    table(with_images(tmp_path, "train", "test", ids=range(6)), [4, 5])
    assert folders_read(tmp_path, tmp_path / "train") == {"train"}
    with pytest.raises(InputError, match=r"'4' could be test/4.jpg or train/4.jpg"):
        folders_read(tmp_path)


@pytest.mark.parametrize("test_ids", [[0, 1], [3, 4], [4, 5]])
def test_it_takes_them_where_the_training_rows_account_for_the_training_folder(tmp_path, test_ids):
    table(with_images(with_images(tmp_path, "train", ids=range(4)), "test", ids=test_ids), test_ids)
    assert folders_read(tmp_path) == folders_read(tmp_path, tmp_path / "train") == {"test"}
