import numpy as np
import pytest
import torch

from harness.backbones.cache import TokenCache

CACHE = TokenCache("key", (6, 2, 3, 4), "float16")
TOKENS = torch.arange(144.0).reshape(CACHE.shape)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BIA_CACHE", str(tmp_path))


def test_any_view_of_any_image_reads_back():
    CACHE.fill(TOKENS.split(4))
    images, views = np.array([5, 0, 5]), np.array([1, 0, 0])
    assert torch.equal(CACHE.read(images, views), TOKENS[images, views].half())


def test_an_interrupted_fill_leaves_nothing():
    def chunks():
        yield TOKENS[:4]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        CACHE.fill(chunks())
    assert [path.suffix for path in CACHE.path.parent.iterdir()] in ([], [".lock"])


def test_a_shortened_file_is_made_again():
    CACHE.fill([TOKENS])
    CACHE.path.write_bytes(CACHE.path.read_bytes()[:-2])
    assert not CACHE.is_whole
    CACHE.fill([TOKENS])
    assert CACHE.is_whole


def test_values_beyond_float16_are_refused():
    with pytest.raises(OverflowError, match="float16"):
        CACHE.fill([TOKENS * 1e4])
    assert not CACHE.path.exists()


def test_the_budget_counts_other_caches_and_the_disk_is_checked(monkeypatch):
    monkeypatch.setenv("BIA_CACHE_GB", "4e-7")
    assert CACHE.obstacle() is None
    CACHE.fill([TOKENS])
    assert CACHE.obstacle() is None
    assert "budget" in TokenCache("other", CACHE.shape, "float16").obstacle()
    monkeypatch.setenv("BIA_CACHE_GB", "1e12")
    assert "free" in TokenCache("huge", (10**9, 10**6), "float32").obstacle()
