import subprocess
import sys

import pytest
from typer.testing import CliRunner

from harness.cli.data import app
from harness.data.checking import check_data
from harness.errors import InputError
from tests.datasets import trees
from tests.datasets.reading import split_of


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
