import csv
import gzip
import io
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from harness.data.readers.fashion_mnist import read_idx
from harness.data.text_tables import read_table
from harness.data.unpickling import read_pickled_dict
from harness.errors import InputError
from tests.datasets import trees


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("parsers") / "file"

    def save(content):
        path.write_bytes(content)
        return path

    return save


@given(arrays(np.uint8, array_shapes(min_dims=3, max_dims=3)), st.booleans(), st.data())
def test_an_idx_file_is_read_whole_or_refused(saved, array, zipped, data):
    content = gzip.compress(trees.idx(array)) if zipped else trees.idx(array)
    assert np.array_equal(read_idx(saved(content), 3), array)
    with pytest.raises(InputError, match="damaged"):
        read_idx(saved(content[: data.draw(st.integers(0, len(content) - 1))]), 3)


@given(
    arrays(st.sampled_from(["u1", "<i8", ">i4"]), array_shapes(min_dims=2, max_dims=2)),
    st.sampled_from(["python 2", 2, 4, 5]),
    st.data(),
)
def test_a_pickle_is_read_whole_or_refused(saved, array, protocol, data):
    value = {"data": array, "turned": array.T, "labels": [np.int64(3), 4], "names": ["cat"]}
    content = trees.python2_pickle(value) if protocol == "python 2" else pickle.dumps(value, protocol)
    read = read_pickled_dict(saved(content))
    assert read.keys() == value.keys()
    assert all(np.array_equal(read[key], value[key]) for key in value)
    with pytest.raises(InputError, match="cannot read"):
        read_pickled_dict(saved(content[: data.draw(st.integers(0, len(content) - 1))]))


def test_a_pickle_cannot_run_code_or_hold_objects(saved, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    with pytest.raises(InputError, match=r"asks to run _?io\.open"):
        read_pickled_dict(saved(pickle.dumps({"data": Trap()})))
    assert not (tmp_path / "made").exists()
    with pytest.raises(InputError, match="array of type O"):
        read_pickled_dict(saved(pickle.dumps({"data": np.array([None])})))


@given(
    st.lists(st.tuples(*[st.text('aé1,;|" \n', min_size=1).map(lambda text: f"x{text}y")] * 2)),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_table_comes_back_as_it_was_saved(saved, rows, delimiter, encoding, quoting):
    table = [["path", "label"], *map(list, rows)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(table)
    assert [row.cells for row in read_table(saved(text.getvalue().encode(encoding)))] == table
