import numpy as np
import pytest
from PIL import Image

from harness import InputError
from harness.data.opening import open_split, read_pool
from harness.data.readers.folder import Folder
from tests.datasets.reading import run_on
from tests.datasets.trees import write_image
from tests.tiny import image_tree

ORANGE = Image.new("RGB", (12, 8), (200, 100, 50))


@pytest.mark.parametrize(
    ("name", "image", "form", "colour"),
    [
        ("grey.jpg", Image.new("L", (12, 8), 90), "JPEG", (90, 90, 90)),
        ("cmyk.jpg", ORANGE.convert("CMYK"), "JPEG", (200, 100, 50)),
        ("alpha.png", ORANGE.convert("RGBA"), "PNG", (200, 100, 50)),
        ("really a gif.JPG", ORANGE.quantize(), "GIF", (200, 100, 50)),
        ("no ending", ORANGE, "PNG", (200, 100, 50)),
        ("deep.png", Image.fromarray(np.full((8, 12), 90 * 257, dtype=np.uint16)), "PNG", (90, 90, 90)),
    ],
)
def test_images_load_as_people_save_them(tmp_path, name, image, form, colour):
    image.save(image_tree(tmp_path, 2, 1) / "class1" / name, form)
    images = Folder().read(tmp_path).images
    assert images.name(2) == f"class1/{name}"
    assert len(images.digests()) == 3
    assert images.open(2).getpixel((3, 3)) == pytest.approx(colour, abs=3)


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    ORANGE.save(image_tree(tmp_path, 2, 1) / "class1" / "phone.jpg", exif=exif)
    assert Folder().read(tmp_path).images.open(2).size == (8, 12)


def test_stray_files_are_passed_over(tmp_path):
    clean = Folder().read(image_tree(tmp_path))
    for stray in (
        ".DS_Store",
        "README.md",
        "class0/Thumbs.db",
        "class0/._0.png",
        "class1/notes.txt",
        "__MACOSX/a/0.png",
    ):
        (tmp_path / stray).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / stray).write_bytes(b"\0\5stray")
    (tmp_path / "a new folder").mkdir()
    (tmp_path / "class0" / "loop").symlink_to(tmp_path / "class0")
    cluttered = Folder().read(tmp_path)
    assert (cluttered.images.paths, cluttered.class_names) == (clean.images.paths, clean.class_names)


def test_every_unreadable_image_is_named_even_after_an_earlier_check(tmp_path):
    Folder().read(image_tree(tmp_path)).images.digests()
    (tmp_path / "class0/3.png").write_bytes((tmp_path / "class0/3.png").read_bytes()[:200])
    (tmp_path / "class2/empty.jpg").touch()
    with pytest.raises(InputError, match=r"(?s)class0/3.png.*truncated.*class2/empty.jpg"):
        Folder().read(tmp_path).images.digests()


def test_train_and_test_folders_are_splits_but_a_class_called_train_is_a_class(tmp_path):
    image_tree(tmp_path / "split" / "train", per_class=3), image_tree(tmp_path / "split" / "test", per_class=2)
    (tmp_path / "split" / "annotations").mkdir()
    assert [len(read(tmp_path / "split").labels) for read in (Folder().read, Folder().read_test)] == [12, 8]
    (image_tree(tmp_path / "plain") / "class3").rename(tmp_path / "plain" / "train")
    assert Folder().read(tmp_path / "plain").class_names[-1] == "train"
    assert Folder().read_test(tmp_path / "plain") is None


def test_a_root_one_level_too_high_gets_the_right_one(tmp_path):
    image_tree(tmp_path / "birds")
    with pytest.raises(InputError, match=r"Did you mean .*birds"):
        Folder().read(tmp_path)


@pytest.mark.parametrize(
    ("training", "test"),
    [
        ("Training", "Testing"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("training_set/training_set", "test_set"),
        ("trainImages", "valImages"),
        ("train2017", "val2017"),
        ("Train Data", "Validation Data"),
    ],
)
def test_splits_are_known_under_the_names_that_people_give_them(tmp_path, caplog, training, test):
    image_tree(tmp_path / training, per_class=3), image_tree(tmp_path / test, per_class=2)
    write_image(tmp_path / "seg_pred/seg_pred/1.jpg")
    pools = [read(tmp_path) for read in (Folder().read, Folder().read_test)]
    assert [(len(pool.labels), pool.class_names[0]) for pool in pools] == [(12, "class0"), (8, "class0")]
    assert "Passing over the images beside it: seg_pred" in caplog.text


def test_a_stray_image_does_not_turn_a_split_into_a_class_and_a_flat_test_folder_is_no_test_split(tmp_path, caplog):
    write_image(image_tree(tmp_path / "train") / "preview.png")
    write_image(tmp_path / "test/1.jpg")
    assert len(Folder().read(tmp_path).class_names) == 4
    assert "in no class folder: preview.png" in caplog.text
    assert Folder().read_test(tmp_path) is None
    image_tree(tmp_path / "val", per_class=1)
    assert len(Folder().read_test(tmp_path).labels) == 4


def test_splits_without_classes_and_rival_splits_are_refused(tmp_path):
    for path in ("flat/train/1.jpg", "flat/test/1.jpg"):
        write_image(tmp_path / path)
    with pytest.raises(InputError, match=r"(?s)test, train in .* are splits, not classes.*csv"):
        Folder().read(tmp_path / "flat")
    for name in ("train_a", "train_b", "test"):
        image_tree(tmp_path / "rivals" / name, 2, 1)
    with pytest.raises(InputError, match="several training splits: train_a, train_b"):
        Folder().read(tmp_path / "rivals")


def test_classes_that_hold_the_same_folders_are_doubted(tmp_path, caplog):
    image_tree(tmp_path / "Entrenamiento", 2, 1), image_tree(tmp_path / "Prueba", 2, 1)
    assert Folder().read(tmp_path).class_names == ["Entrenamiento", "Prueba"]
    assert "they hold the same folders: class0, class1" in caplog.text


def test_a_class_with_train_in_its_name_may_have_folders_of_its_own(tmp_path, caplog):
    for path in ("train_station/day/1.jpg", "train_station/night/2.jpg", "airport/3.jpg"):
        write_image(tmp_path / path)
    assert Folder().read(tmp_path).class_names == ["airport", "train_station"]
    assert not caplog.text


def test_files_in_other_formats_are_passed_over_with_a_word(tmp_path, caplog):
    (image_tree(tmp_path) / "class0/scan.dcm").write_bytes(b"DICM")
    Folder().read(tmp_path)
    assert "in no usual image format: 1 .dcm" in caplog.text


def test_numbered_folders_keep_their_order_of_name_with_a_warning(tmp_path, caplog):
    for number in range(48):
        write_image(tmp_path / f"{number // 4}/{number}.jpg")
    named = run_on("folder", tmp_path, known_classes=["0", "1", "2", "3"])
    open_split(named, read_pool(named))
    assert not caplog.text
    counted = run_on("folder", tmp_path, known_classes=4)
    assert open_split(counted, read_pool(counted)).class_names[:4] == ["0", "1", "10", "11"]
    assert "known classes are 0, 1, 10, 11, where a table of the same images gives 0, 1, 2, 3" in caplog.text


def test_a_run_warns_once_of_blank_and_duplicate_images(tmp_path, caplog):
    image_tree(tmp_path, 2, 4)
    for path in ("class0/a.png", "class0/b.bmp", "class1/c.png"):
        ORANGE.save(tmp_path / path)
    run = run_on("folder", tmp_path)
    open_split(run, read_pool(run)), open_split(run, read_pool(run))
    assert [message.removeprefix(f"In {tmp_path}: ") for message in caplog.messages] == [
        "3 images are blank, or nearly so: class0/a.png, class0/b.bmp, class1/c.png.",
        "2 images are the same as another, and 3 images are in more than one class: class0/a.png = class1/c.png.",
    ]
