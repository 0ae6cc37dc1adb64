import uuid

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.caches.budget import obstacle
from harness.caches.token_cache import Maker, TokenCache, index_path, tag_of
from harness.runtime.faults import DamagedCacheError

TAGS = [tag_of(f"image {number}") for number in range(6)]
TOKENS = np.arange(72.0).reshape(6, 3, 4)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BIA_CACHE", str(tmp_path))


def opened(name="name"):
    cache = TokenCache(name, (3, 4), "float16")
    cache.refresh()
    return cache


def fill(order=range(6), name="name"):
    """Add the missing rows two at a time, and return which they were."""
    cache = opened(name)
    missing = [image for image in order if TAGS[image] not in cache.rows]
    with cache.lock(), cache.appending(Maker("a test", "")) as append:
        for first in range(0, len(missing), 2):
            append([TAGS[image] for image in missing[first : first + 2]], TOKENS[missing[first : first + 2]])
    return missing


def read(cache, images):
    rows = np.empty((len(images), 3, 4), "float16")
    cache.read([TAGS[image] for image in images], rows)
    return rows


def test_rows_that_were_added_at_different_times_read_back_in_any_order():
    assert (fill([4, 1, 2]), fill()) == ([4, 1, 2], [0, 3, 5])
    assert np.array_equal(read(opened(), [5, 0, 5, 4]), TOKENS[[5, 0, 5, 4]])


@given(st.floats(0, 1), st.floats(0, 1))
def test_files_cut_anywhere_keep_their_whole_rows_and_are_completed(share_of_data, share_of_index):
    name = uuid.uuid4().hex
    fill(name=name)
    data, index = opened(name).path, index_path(opened(name).path)
    for path, share in ((data, share_of_data), (index, share_of_index)):
        path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    kept = min(data.stat().st_size // opened(name).row_bytes, 2 * index.read_text().count("]}}"))
    assert fill(name=name) == list(range(kept, 6))
    assert np.array_equal(read(opened(name), range(6)), TOKENS)
    assert data.stat().st_size == 6 * opened(name).row_bytes


def test_damage_costs_the_damaged_rows_alone_and_all_are_found_at_once():
    fill()
    cache = opened()
    content = bytearray(cache.path.read_bytes())
    for image in (1, 4):
        content[image * cache.row_bytes + 5] ^= 1
    cache.path.write_bytes(content)
    with pytest.raises(DamagedCacheError, match="is damaged"):
        read(cache, [0, 1])
    assert fill() == [1, 4]
    assert np.array_equal(read(opened(), range(6)), TOKENS)


def test_a_reader_is_never_given_another_image_from_a_file_that_was_made_anew():
    fill()
    reader = opened()
    read(reader, range(6))
    reader.path.unlink()
    fill(range(5, -1, -1))
    with pytest.raises(DamagedCacheError):
        read(reader, [0])
    assert fill() == []


def test_the_budget_counts_what_is_cached_and_the_disk_is_checked(monkeypatch):
    monkeypatch.setenv("BIA_CACHE_GB", "4e-7")
    assert obstacle(400) is None
    fill()
    assert (obstacle(0), obstacle(400 - 6 * 56), obstacle(400, was_granted=True)) == (None, None, None)
    assert "budget" in obstacle(401 - 6 * 56)
    monkeypatch.setenv("BIA_CACHE_GB", "1e12")
    assert "free" in obstacle(10**18)
