import json

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from harness.data.label_tables.formats import read_rows
from harness.errors import InputError
from harness.recipe import load_recipe
from tests.datasets.reading import listing, pool_of, run_on
from tests.datasets.trees import write_image, write_lines

LABELS = {"007": "cat", "1": "cat", "a.b": "red fox", "x": "red fox"}
EXPECTED = [(f"{name}.jpg", label) for name, label in LABELS.items()]
FRAME = pd.DataFrame(EXPECTED, columns=["file_name", "label"])
SAVERS = {
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


def images_in(*folders):
    for folder in folders:
        for name, _ in EXPECTED:
            write_image(folder / name)


def table(path, header, form):
    rows = [form.format(name, label, int(label == "cat"), int(label != "cat")) for name, label in LABELS.items()]
    write_lines(path, [header, *rows])
    return path


def folders_of(pool):
    return {(pool.images.root / path).parent for path in pool.images.paths}


@pytest.mark.parametrize("ending", SAVERS)
def test_other_formats_read_like_text(tmp_path, ending):
    images_in(tmp_path)
    SAVERS[ending](FRAME, tmp_path / f"labels.{ending}")
    assert listing(pool_of("csv", tmp_path / "labels.json" if ending == "json" else tmp_path)) == EXPECTED


@given(
    st.lists(st.tuples(st.text("a07é .,", max_size=5).map("0{}0".format), st.none() | st.integers(0, 999)), min_size=1),
    st.sampled_from(list(SAVERS)),
)
def test_ids_stay_text_and_whole_numbers_whole(tmp_path_factory, rows, ending):
    path = tmp_path_factory.getbasetemp() / f"table.{ending}"
    SAVERS[ending](pd.DataFrame(rows, columns=["id", "date"]), path)
    expected = [[name, "" if number is None else str(number)] for name, number in rows]
    assert [row.cells for row in read_rows(path)] == [["id", "date"], *expected]


def test_a_workbooks_titles_are_passed_over_and_its_rows_keep_their_numbers(tmp_path, caplog):
    images_in(tmp_path)
    with pd.ExcelWriter(tmp_path / "labels.xlsx") as workbook:
        FRAME.to_excel(workbook, sheet_name="Birds", startrow=3, startcol=1)
        workbook.sheets["Birds"]["A2"] = "My animals"
        FRAME[:1].to_excel(workbook, sheet_name="Old")
    (tmp_path / "~$labels.xlsx").touch()
    assert listing(pool_of("csv", tmp_path)) == EXPECTED
    assert "only 'Birds' is read" in caplog.text
    (tmp_path / "x.jpg").unlink()
    with pytest.raises(InputError, match=r"labels.xlsx:8: there is no file"):
        pool_of("csv", tmp_path)


@pytest.mark.parametrize(
    ("name", "folder", "header", "form"),
    [
        ("labels.csv", "train", "id,breed", "{0},{1}"),
        ("train.csv", "train", "image,label", "{0},{1}"),
        ("train.csv", "train_images", "image_id,label,age", "{0}.jpg,{1},3"),
        ("trainLabels.csv", "train/train", "id,label", "{0},{1}"),
        ("train.csv", "train", "class id,filepaths,labels", "0,train/{0}.jpg,{1}"),
        ("train.csv", "jpeg/train", "image,cat,red fox", "{0},{2}.0,{3}.0"),
        ("train.csv", "train", "image;cat;red fox;note", "{0};{2},0E+00;{3},0E+00;seen"),
        ("train.tsv", "images", "", "{0}.jpg {1}"),
    ],
)
def test_kaggles_layouts_load_and_their_unlabelled_test_images_are_left_alone(tmp_path, name, folder, header, form):
    images_in(tmp_path / folder, tmp_path / "test")
    table(tmp_path / name, header, form)
    table(tmp_path / "sample_submission.csv", "id,label", "{0},0")
    table(tmp_path / "test.csv", "id", "{0}")
    pool = pool_of("csv", tmp_path)
    assert (listing(pool), folders_of(pool)) == (EXPECTED, {tmp_path / folder})
    assert pool_of("csv", tmp_path, test=True) is None


@pytest.mark.parametrize("maker", ["Roboflow", "Hugging Face"])
def test_a_table_in_each_splits_folder(tmp_path, maker):
    for folder in (tmp_path / "train", tmp_path / "valid"):
        images_in(folder)
        if maker == "Roboflow":
            table(folder / "_classes.csv", "filename, Unlabeled, cat, red fox", "{0}.jpg, 0, {2}, {3}")
        else:
            SAVERS["jsonl"](FRAME, folder / "metadata.jsonl")
    for test, folder in ((False, "train"), (True, "valid")):
        pool = pool_of("csv", tmp_path, test)
        assert (listing(pool), folders_of(pool)) == (EXPECTED, {tmp_path / folder})


def test_hugging_faces_shards_hold_their_images_and_their_classes_names(tmp_path):
    images_in(tmp_path / "files")
    cells = [{"bytes": (tmp_path / "files" / name).read_bytes(), "path": None} for name, _ in EXPECTED]
    about = json.dumps({"info": {"features": {"label": {"names": ["red fox", "cat"], "_type": "ClassLabel"}}}})
    (data := tmp_path / "set/data").mkdir(parents=True)
    for name, images, labels in [
        ("train-00000-of-00002", cells[:3], [1, 1, 0]),
        ("train-00001-of-00002", cells[3:], [0]),
        ("test-00000-of-00001", cells, [-1] * 4),
        ("validation-00000-of-00001", cells[1:3], [1, 0]),
    ]:
        shard = pa.table({"image": images, "label": labels}).replace_schema_metadata({"huggingface": about})
        parquet.write_table(shard, data / f"{name}.parquet")
    pool, files = pool_of("csv", data.parent), pool_of("csv", table(tmp_path / "files/l.csv", "id,label", "{0},{1}"))
    assert [label for _, label in listing(pool)] == list(LABELS.values())
    assert pool.images.digests() == files.images.digests()
    assert pool.images.subset([3]).open(0) == files.images.open(3)
    assert pool_of("csv", data.parent, test=True).images.digests() == files.images.digests()[1:3]


def test_settings_name_the_columns_and_the_folder_from_the_recipes_own(tmp_path):
    for place, (name, _) in enumerate(EXPECTED):
        write_image(tmp_path / f"far/part{place % 2}" / name)
    table(tmp_path / "tables/meta.csv", "label,image,Photo No,dx", "other,none,{0},{1}")
    settings = "root: tables, images: far, path_column: photo no, label_column: dx"
    (tmp_path / "recipe.yaml").write_text(f"dataset: {{name: csv, {settings}}}")
    (run,) = load_recipe(tmp_path / "recipe.yaml").runs
    pool = run.reader.build(run.arguments("dataset")).read(tmp_path / "tables")
    assert sorted(listing(pool)) == EXPECTED
    assert pool.columns == "Paths from 'Photo No', labels from 'dx'"


def test_test_ids_are_not_looked_up_among_the_training_images(tmp_path):
    for split in ("train", "test"):
        images_in(tmp_path / f"pictures/{split}_images")
        table(tmp_path / f"{split}.csv", "id,label", "{0},{1}")
    for images in ({}, {"images": str(tmp_path / "pictures")}, {"images": str(tmp_path / "pictures/train_images")}):
        for test, split in ((False, "train"), (True, "test")):
            assert folders_of(pool_of("csv", tmp_path, test, **images)) == {tmp_path / f"pictures/{split}_images"}


def test_a_guessed_label_column_and_an_unused_split_column_are_pointed_out(tmp_path, caplog):
    images_in(tmp_path)
    path = table(tmp_path / "labels.csv", "path,note", "{0}.jpg,{1}")
    pool_of("csv", path, label_column="note")
    assert not caplog.text
    assert listing(pool_of("csv", path)) == EXPECTED
    assert "the column 'note' is taken for the label" in caplog.text
    FRAME.assign(set=["train", "test"] * 2).to_csv(path)
    assert listing(pool_of("csv", path)) == EXPECTED
    assert "To keep its splits, head 'set' 'split'" in caplog.text


@pytest.mark.parametrize(
    ("header", "form", "settings", "message"),
    [
        ("id,breed,age", "{0},{1},3", {}, r"(?s)first row is id, breed, age.*dataset.label_column"),
        ("id,breed,age", "{0},{1},3", {"label_column": "bred"}, r"(?s)no column 'bred'.*Did you mean 'breed'"),
        ("id,label", "{0},{1}", {"images": "/nowhere"}, "dataset.images: /nowhere is no folder"),
        ("id,label", "gone{0},{1}", {}, r"^none of the images of .*'gone007'.*\n.*dataset.images.*$"),
        ("file,cat,fox", "{0}.jpg,1,{3}", {}, r"labels.csv:4: 'a.b.jpg' has several labels: cat, fox"),
        ("file,breed,is_old,is_wet", "{0}.jpg,{1},0,{3}", {}, "cannot tell the path and label columns"),
        ("file,cat,fox\nb.jpg,NA,1", "{0}.jpg,{2},{3}", {}, r"labels.csv:2: has 'NA' under 'cat'"),
        ("file,cat,unlabeled,fox", "{0}.jpg,{2},{3},0", {}, r"labels.csv:4: 'a.b.jpg' has no label"),
    ],
)
def test_what_cannot_be_told_is_refused(tmp_path, header, form, settings, message):
    images_in(tmp_path)
    with pytest.raises(InputError, match=message):
        pool_of("csv", table(tmp_path / "labels.csv", header, form), **settings)


def test_an_id_that_fits_two_files_is_refused(tmp_path):
    images_in(tmp_path / "photos", tmp_path / "masks")
    path = table(tmp_path / "labels.csv", "id,label", "{0},{1}")
    with pytest.raises(InputError, match=r"^[^\n]*'007' could be masks/007.jpg or photos/007.jpg\n[^\n]*$"):
        pool_of("csv", path)
    write_image(tmp_path / "photos/x.png")
    with pytest.raises(InputError, match=r"labels.csv:5: 'x' could be x.jpg or x.png"):
        pool_of("csv", path, images=str(tmp_path / "photos"))


def test_a_list_of_labels_and_a_damaged_file_are_named(tmp_path):
    images_in(tmp_path)
    SAVERS["jsonl"](FRAME.assign(label=[["cat"], ["cat"], ["fox"], ["fox", "owl"]]), tmp_path / "labels.jsonl")
    with pytest.raises(InputError, match=r"^[^\n]*labels.jsonl:4: 'x.jpg' has several labels: fox, owl"):
        pool_of("csv", tmp_path)
    for ending, kind in (("parquet", "Parquet"), ("xlsx", "an Excel workbook"), ("jsonl", "JSON Lines")):
        (tmp_path / f"cut.{ending}").write_bytes(b"PAR1{")
        with pytest.raises(InputError, match=f"cannot read .* as {kind}"):
            pool_of("csv", tmp_path / f"cut.{ending}")


def test_partly_labelled_takes_the_same_settings(tmp_path):
    images_in(tmp_path / "pile")
    write_image(tmp_path / "pile/new.jpg")
    path = table(tmp_path / "labels.csv", "id,age,kind", "{0},3,{1}")
    run = run_on("partly_labelled", path, unlabelled=str(tmp_path / "pile"), label_column="kind")
    assert run.reader.build(run.arguments("dataset")).read(path).labels.tolist() == [0, 0, 1, 1, -1]
