import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from harness.cli.data import app
from harness.data.checking import check_data
from harness.data.opening import open_split, read_pool
from harness.errors import InputError
from tests.datasets import trees
from tests.datasets.reading import pool_of, run_on, split_of
from tests.tiny import image_tree


def test_check_gives_the_place_counts_fingerprint_and_caveats(tmp_path):
    folder = trees.aircraft(tmp_path, range(100))
    output = CliRunner().invoke(app, ["check", "aircraft", "--root", str(tmp_path)]).output
    assert str(folder) in output
    assert "Training images        100     6,667  differs\n" in output
    assert "Classes                100       100\n" in output
    assert f"Split fingerprint  {split_of('aircraft', tmp_path).summary()['split']}" in output
    assert "Not the reference split" in output


def test_check_names_what_is_missing_and_where_to_get_it(tmp_path):
    folder = trees.aircraft(tmp_path, range(100))
    (folder / "images_variant_test.txt").unlink()
    assert "images_variant_test.txt is missing" in check_data("aircraft", tmp_path)
    (folder / "images/0007919.jpg").unlink()
    with pytest.raises(InputError, match=r"(?s)0007919.jpg: No such file.*bia data download aircraft"):
        check_data("aircraft", tmp_path)


def test_check_describes_a_copy_with_too_few_classes_to_split(tmp_path):
    trees.cub(tmp_path, trees.cycling(4))
    with pytest.raises(InputError, match=r"(?s)the data has 4 classes.*gives 8 images, not 5,994"):
        check_data("cub", tmp_path)


def test_check_takes_your_own_images_and_digits(tmp_path):
    trees.class_folders(tmp_path / "mine", ["cat", "dog"], trees.cycling(2))
    assert "Labelled images          1\n" in check_data("folder", tmp_path / "mine")
    assert "Training images      1,797     1,797\n" in check_data("digits", None)


@pytest.mark.parametrize(("name", "message"), [("cubs", "Did you mean 'cub'"), ("cub", r"(?s)--root.*caltech")])
def test_check_explains_a_wrong_name_or_no_root(name, message):
    with pytest.raises(InputError, match=message):
        check_data(name, None)


def test_the_command_and_the_published_figures_import_nothing_heavy():
    code = "import sys, harness.cli.data, harness.published; print({'numpy', 'torch', 'pandas'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_a_copy_without_test_images_gets_one_line_and_a_recipe_that_needs_them_one_error(tmp_path):
    trees.aircraft(tmp_path, range(100))
    for path in (test := pool_of("aircraft", tmp_path, test=True).images).paths:
        (test.root / path).unlink()
    (line,) = [line for line in check_data("aircraft", tmp_path).splitlines() if "test split" in line or "read" in line]
    assert line.startswith("This copy has no usable test split (none of the 100 test images")
    run = run_on("aircraft", tmp_path, task="ncd")
    with pytest.raises(InputError, match=r"(?s)none of the 100 test images.*test_fraction") as refusal:
        open_split(run, read_pool(run))
    assert len(refusal.value.problems) == 1


def test_many_missing_images_are_one_problem(tmp_path):
    for file in sorted(trees.aircraft(tmp_path, range(100)).glob("images/*"))[:60]:
        file.unlink()
    with pytest.raises(InputError, match=r"^30 images are missing, such as") as refusal:
        pool_of("aircraft", tmp_path).images.digests()
    assert len(refusal.value.problems) == 1


def test_check_shows_the_classes_what_it_passed_over_the_flaws_and_the_pictures(tmp_path):
    root = image_tree(tmp_path / "data/Training", 2, 4).parent
    image_tree(root / "Testing", 2, 1)
    (root / "notes.txt").touch()
    trees.write_image(root / "cover.jpg")
    Image.new("RGB", (9, 9), "red").save(root / "Training/class1/red.png")
    arguments = [
        "check",
        "folder",
        "dataset.known_classes=[class1]",
        "--root",
        str(root),
        "--sheet",
        tmp_path / "s.png",
    ]
    output = CliRunner().invoke(app, list(map(str, arguments))).output
    for line in (
        f"  {root / 'Training'}\n  {root / 'Testing'}",
        "Known: class1 (5)\nNovel: class0 (4)",
        f"Passed over: 1 image, such as {root / 'cover.jpg'}\nPassed over: 1 other file (1 .txt)",
        "1 image is blank, or nearly so: class1/red.png.",
        "1 test image is among the training images too: class0/0.png.",
    ):
        assert f"\n{line}\n" in output
    assert "Ready to use" not in output
    rows, columns = np.nonzero((np.asarray(Image.open(tmp_path / "s.png")) == (255, 0, 0)).all(2))
    assert (len(rows), rows.min() // 118, columns.min() // 99) == (94 * 94, 0, 4)
