import pytest

from harness.errors import InputError
from tests.datasets import trees
from tests.datasets.reading import listing, pool_of, split_of

EXPECTED = [("b.jpg", "café"), ("a 1.jpg", "red fox"), ("a2.jpg", "red fox")]
PLAIN = "path,label\nfox/a 1.jpg,red fox\nfox/a2.jpg,red fox\nb.jpg,café\n"
ROWS = PLAIN.partition("\n")[2]


@pytest.fixture
def table(tmp_path):
    for path in ("fox/a 1.jpg", "fox/a2.jpg", "b.jpg"):
        trees.write_image(tmp_path / path)

    def save(text, encoding="utf-8", name="labels.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PLAIN.replace("\n", "\r\n"), "utf-8-sig"),
        (PLAIN.replace("\n", "\r"), "utf-8"),
        (PLAIN.replace(",", "\t"), "utf-16"),
        ("sep=;\n" + PLAIN.replace(",", ";").replace("/", "\\"), "cp1252"),
        ("My animals,\n,\n" + PLAIN + ",\n\n", "utf-8"),
        (PLAIN.replace(",", " , ").replace("red fox\n", "red\xa0fox\0\n", 1).replace("é", "e\u0301"), "utf-8"),
        (ROWS, "utf-8"),
        ("Bild,Art\n" + ROWS, "utf-8"),
        (',Class,File Name,Note\n0,café,./b.jpg,"x, y"\n1,red fox,fox/a2.jpg,\n2,red fox,fox/a 1.jpg,\n', "utf-8"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(table, text, encoding):
    path = table(text, encoding)
    assert listing(pool_of("csv", path)) == listing(pool_of("csv", path.parent)) == EXPECTED


def test_numbered_classes_are_in_order_of_number_however_they_are_shown(table):
    pool = pool_of("csv", table("path;label\nb.jpg;1,0E+01\nfox/a2.jpg;2,00\nfox/a 1.jpg;２\n"))
    assert listing(pool) == [("a 1.jpg", "2"), ("a2.jpg", "2"), ("b.jpg", "10")]


def test_a_table_gives_the_split_of_the_same_class_folders(tmp_path):
    trees.class_folders(tmp_path / "images", ["cat", "dog", "owl"], trees.cycling(3, 5))
    rows = [f"{file.parent.name}/{file.name},{file.parent.name}" for file in tmp_path.glob("images/*/*")]
    trees.write_lines(tmp_path / "labels.csv", sorted(rows, reverse=True))
    assert split_of("csv", tmp_path).summary() == split_of("folder", tmp_path / "images").summary()


def test_the_test_split_comes_from_a_column_or_a_second_table(table, tmp_path):
    for name in "cd":
        trees.write_image(tmp_path / f"{name}.jpg")
    held_out = "c.jpg,café\nd.jpg,red fox\n"
    one = table("path,label,split\n" + ROWS.replace("\n", ",Train\n") + held_out.replace("\n", ",test\n"))
    table(PLAIN, name="train.csv")
    table(held_out, name="test.csv")
    for root in (one, tmp_path):
        assert listing(pool_of("csv", root)) == EXPECTED
        assert listing(pool_of("csv", root, test=True)) == [("c.jpg", "café"), ("d.jpg", "red fox")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN + "gone.jpg,owl", r"labels.csv:5: there is no file .*gone.jpg"),
        (PLAIN + "b.jpg,red fox", r"labels.csv:5: b.jpg is already on line 4"),
        (PLAIN.replace("café", ""), r"labels.csv:4: 'b.jpg' has no label"),
        (PLAIN.replace("café", "#N/A"), r"labels.csv:4: 'b.jpg' has no label"),
        (PLAIN.replace("café", "fox, red"), r"labels.csv:4: has more cells than the header"),
        (PLAIN.replace("red", "Red", 1), r"labels.csv:3: the label 'red fox' is 'Red fox' on line 2"),
        (PLAIN.replace("café", "red fox"), "needs at least two"),
        ("path,label,split\nb.jpg,café,1", "the split '1' is unknown"),
        ("path,label,label\nb.jpg,café,owl", "two columns are headed 'label'"),
        ("Bild,Art,Ort\nb.jpg,café,Wien", "cannot tell the path and label columns .* Bild, Art, Ort"),
        ("", "no row has two cells"),
        ("PK\x03\x04", "is a workbook"),
    ],
)
def test_a_mistake_is_named_with_its_line(table, text, message):
    with pytest.raises(InputError, match=message):
        pool_of("csv", table(text))


def test_a_label_with_one_image_is_pointed_out(table, caplog):
    pool_of("csv", table(PLAIN))
    assert "Are they misspelt? café" in caplog.text


def test_a_folder_must_hold_one_table(table, tmp_path):
    with pytest.raises(InputError, match=r"no \.csv"):
        pool_of("csv", tmp_path)
    table(PLAIN)
    table(PLAIN, name="older.csv")
    with pytest.raises(InputError, match=r"several tables \(labels.csv, older.csv\)"):
        pool_of("csv", tmp_path)
