"""Which files in a folder are the training table and the test table."""

import re
from pathlib import Path

from harness.data.label_tables.formats import OTHER_ENDINGS, TEXT_ENDINGS
from harness.data.listing import entries, subfolders
from harness.data.split_names import TEST_NAMES, is_test, split_in, tests_in_order
from harness.errors import InputError, Problem

# Hugging Face cuts a table into shards such as train-00000-of-00004.parquet.
_SHARD = re.compile(r"-\d{5}-of-\d{5}.*(?=\.parquet$)")


def tables_in(folder: Path) -> list[Path]:
    """Returns the text tables, or else the others. Kaggle's sample submission comes last."""
    files = [path for path in entries(folder) if not path.name.startswith("~$")]  # Excel's lock files
    text, others = ([one for one in files if one.suffix.lower() in kind] for kind in (TEXT_ENDINGS, OTHER_ENDINGS))
    return [path for path in text if "submission" not in path.name.lower()] or others or text


def training_table(root: Path) -> Path:
    """Of a table in shards, this is the first."""
    if root.is_file():
        return root
    inner = [folder for folder in subfolders(root) if split_in(folder.name) == "train" or folder.name == "data"]
    found = tables_in(root) or [table for folder in inner for table in tables_in(folder)]
    tables = sorted({shards_of(table)[0] for table in found})
    tables = (
        [table for table in tables if table.stem == "train"]
        or [table for table in tables if split_in(_name(table)) == "train"]
        or [table for table in tables if not is_test(_name(table))]
        or tables
    )
    if not tables:
        message = f"{root} holds no {', '.join((*TEXT_ENDINGS, *OTHER_ENDINGS))} file"
        raise InputError(Problem(message, "Give the table's own path.", "dataset.root"))
    if len(tables) > 1:
        message = f"{root} holds several tables ({', '.join(str(path.relative_to(root)) for path in tables)})"
        raise InputError(Problem(message, "Give the table's own path.", "dataset.root"))
    return tables[0]


def tables_to_test_on(training: Path) -> list[tuple[str, Path]]:
    """Each comes with its split. They lie beside a table named for training, or in the folders beside its folder."""
    found = []
    if split_in(_name(training)) == "train":
        beside = {shards_of(path)[0] for path in entries(training.parent) if path.suffix == training.suffix}
        alike = [path for path in sorted(beside) if path.is_file() and _frame(path) in (_frame(training), "")]
        found += [(_name(path), path) for path in tests_in_order(alike, _name)]
    if split_in(training.parent.name) == "train":
        folders = tests_in_order(subfolders(training.parent.parent), lambda folder: folder.name)
        found += [(folder.name, folder / training.name) for folder in folders if (folder / training.name).is_file()]
    return [(split_in(name) or TEST_NAMES[0], table) for name, table in found]


def shards_of(table: Path) -> list[Path]:
    if not _SHARD.search(table.name):
        return [table]
    return [path for path in entries(table.parent) if _SHARD.search(path.name) and _name(path) == _name(table)]


def _name(table: Path) -> str:
    return Path(_SHARD.sub("", table.name)).stem


def _frame(table: Path) -> str:
    """What a name has besides its split: train_labels goes with test_labels, and not with test_predictions."""
    return re.sub(r"train(ing)?|test(ing)?|val(id(ation)?)?|eval(uation)?|dev", "", _name(table).lower())
