import numpy as np
import pytest
from PIL import Image

from harness import InputError
from harness.data.readers.folder import Folder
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
