"""Tables in the encodings that people save them in."""

import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.data.text_tables import read_table
from harness.utils.text import decode

# Detectors take short texts with these words for Japanese, Chinese or Central European.
WESTERN = ["café", "águila", "île", "créé", "m²", "pää", "Füße", "ação", "Škoda", "Cooper’s hawk", "5 µm", "é", "cat"]
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]


def table(labels):
    return "path,label\r\n" + "\r\n".join(f"{number}.jpg,{label}" for number, label in enumerate(labels))


@given(st.lists(st.sampled_from(WESTERN), min_size=1, max_size=5), st.sampled_from([*UNICODE, "cp1252"]))
def test_a_short_western_table_is_read_back(labels, encoding):
    assert decode(table(labels).encode(encoding)) == table(labels)


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
@pytest.mark.parametrize(
    ("text", "end"), [("name: café\n", "\x1a"), (table(["cat"] * 30_000 + ["café", "cat"]), "")], ids=["DOS", "late"]
)
def test_an_end_of_file_mark_or_a_late_accent_does_not_mislead(text, end, encoding):
    assert decode((text + end).encode(encoding)) == text


@pytest.fixture
def read(tmp_path, caplog):
    def labels_and_warnings(labels, encoding):
        (path := tmp_path / "labels.csv").write_bytes(table(labels).encode(encoding))
        with caplog.at_level(logging.WARNING, "harness"):
            return [row.cells[1] for row in read_table(path)[1:]], caplog.messages

    return labels_and_warnings


@pytest.mark.parametrize("encoding", UNICODE)
def test_unicode_is_read_without_a_warning(read, encoding):
    assert read(["すずめ", "麻雀", "🐦"], encoding) == (["すずめ", "麻雀", "🐦"], [])


@pytest.mark.parametrize(("labels", "encoding"), [(["国", "書"], "shift_jis"), (["狗", "猫"], "gbk")])
def test_another_code_page_is_warned_of_and_merges_no_classes(read, labels, encoding):
    found, (warning,) = read(labels, encoding)
    assert len(set(found)) == len(labels)
    assert "labels.csv is not UTF-8" in warning
    assert "save it as UTF-8" in warning
