"""Files of predictions and features, as people save them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import InputError
from harness.outside.reading import read_given

NAMES, CLUSTERS, FEATURES = ["a.png", "é, b.png", "c.png"], [3, 0, 12], [[0.5, 1], [2, -0.25], [0, 4]]


@pytest.mark.parametrize(
    "content",
    [
        b'name,cluster\na.png,3\n"\xc3\xa9, b.png",0\nc.png,12',
        "Run 1\r\n\r\nCluster;Name\r\n3,0;a.png\r\n0,0;é, b.png\r\n;\r\n12,0;c.png\r\n".encode("utf-8-sig"),
        "\tpath\tpred\n0\ta.png\ttensor(3)\n1\té, b.png\t0.000000e+00\n2\tc.png\t1.2e+01\n".encode("utf-16"),
    ],
)
def test_tables_of_predictions(content, tmp_path):
    (tmp_path / "p.csv").write_bytes(content)
    found = read_given(tmp_path / "p.csv")
    assert (found.names, found.clusters) == (NAMES, ["3", "0", "12"])


@pytest.mark.parametrize("ending", [".csv", ".parquet", ".npz", ".pt", ".npy"])
def test_features_in_each_format(ending, tmp_path):
    path, frame = tmp_path / f"f{ending}", pd.DataFrame(FEATURES, columns=["f0", "f1"]).assign(name=NAMES, label=1)
    savers = {".csv": frame.to_csv, ".parquet": frame.to_parquet, ".npy": lambda to: np.save(to, FEATURES)}
    savers[".npz"] = lambda to: np.savez(to, names=NAMES, features=FEATURES)
    savers[".pt"] = lambda to: torch.save({"name": NAMES, "features": torch.tensor(FEATURES).bfloat16()}, to)
    savers[ending](path)
    found = read_given(path)
    assert (found.names, found.features.tolist()) == (None if ending == ".npy" else NAMES, FEATURES)


@pytest.mark.parametrize(
    ("arrays", "said"),
    [
        ({"name": NAMES[:2], "cluster": CLUSTERS}, "2 names for 3 rows"),
        ({"name": NAMES, "features": np.full((3, 2), 1e300)}, r"f.npz\[0\]: has a feature that is not a finite"),
        ({"name": NAMES, "pred": FEATURES}, r"shape \(3, 2\)"),
        ({"name": np.array(NAMES, dtype=object), "cluster": CLUSTERS}, "plain text only"),
        ({"x": FEATURES}, "has only x"),
    ],
)
def test_arrays_that_cannot_be_meant(arrays, said, tmp_path):
    np.savez(tmp_path / "f.npz", **arrays)
    with pytest.raises(InputError, match=said):
        read_given(tmp_path / "f.npz")


@given(
    st.dictionaries(
        st.lists(st.sampled_from('ab ,;"/é'), max_size=8).map(lambda letters: f"x{''.join(letters)}.png"),
        st.integers(-1, 10**6),
        min_size=1,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from([int, float]),
)
def test_any_table_that_pandas_writes_is_read_back(tmp_path_factory, clusters, delimiter, kind):
    path = Path(tmp_path_factory.getbasetemp(), "any.csv")
    pd.DataFrame({"name": [*clusters], "cluster": [*map(kind, clusters.values())]}).to_csv(path, sep=delimiter)
    found = read_given(path)
    assert dict(zip(found.names, map(int, found.clusters), strict=True)) == clusters


def test_a_stray_numbered_column_is_no_feature(tmp_path):
    frame = pd.DataFrame(FEATURES, columns=["f0", "f1"]).assign(name=NAMES, top1=7)
    frame.reset_index().reset_index().to_csv(tmp_path / "f.csv")
    assert read_given(tmp_path / "f.csv").features.tolist() == FEATURES
