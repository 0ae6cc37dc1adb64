import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import InputError
from harness.data.images import ImageArray
from harness.data.pool import Pool
from harness.data.split import labelled_positions, make_split, with_label_noise
from harness.recipe.schema import DatasetSettings


def pool_of(classes=6, per_class=20):
    pixels = np.random.default_rng(0).integers(0, 256, (classes * per_class, 4, 4), dtype=np.uint8)
    return Pool(ImageArray(pixels), np.tile(np.arange(classes), per_class), list("abcdefgh"[:classes]))


@pytest.mark.parametrize(
    ("count", "first", "total"),
    [(10, [2, 8, 4, 9, 1], 24), (11, [4, 9, 2, 10, 6], 31), (40_000, [12836, 10913, 4214, 8198, 31403], 400_327_901)],
)
def test_the_labelled_draw_is_the_references(count, first, total):
    positions = labelled_positions(count, 0.5, 0)
    assert (positions[:5].tolist(), positions.sum(), len(positions)) == (first, total, count // 2)


def test_the_draw_runs_over_the_known_images_in_pool_order():
    pool = pool_of()
    split = make_split(pool, DatasetSettings(known_classes=["e", "b"]), 0)
    labelled = split.training.labels >= 0
    expected = np.flatnonzero(np.isin(pool.labels, [4, 1]))[labelled_positions(40, 0.5, 0)]
    assert sorted(split.file_order[labelled]) == sorted(expected)
    assert split.class_names == list("ebacdf")
    assert [split.class_names[label] for label in split.truth] == ["abcdef"[i] for i in pool.labels[split.file_order]]
    assert (split.training.labels[labelled] == split.truth[labelled]).all()


@given(st.floats(1, 50), st.integers(0, 100))
def test_imbalance_keeps_a_long_tail(ratio, seed):
    split = make_split(pool_of(), DatasetSettings(imbalance=ratio), seed)
    expected = [max(2, round(20 * ratio ** (-rank / 5))) for rank in range(6)]
    assert sorted(np.bincount(split.truth), reverse=True) == expected


@given(st.floats(0, 1), st.integers(0, 100))
def test_label_noise_gives_exactly_that_share_another_known_class(share, seed):
    labels = np.tile([0, 1, 2, -1], 10)
    noisy = with_label_noise(labels, 3, share, seed)
    assert (noisy != labels).sum() == round(share * 30)
    assert ((noisy < 0) == (labels < 0)).all()
    assert noisy.max() <= 2


def test_the_fingerprint_follows_the_images_the_truth_and_the_split():
    pool, settings = pool_of(), DatasetSettings()
    repainted = Pool(ImageArray(pool.images.pixels ^ 1), pool.labels, pool.class_names)
    relabelled = Pool(pool.images, np.array([0, 1, 2, 4, 3, 5])[pool.labels], pool.class_names)
    splits = [make_split(one, settings, 0) for one in (pool, pool_of(), repainted, relabelled)]
    prints = [split.summary()["fingerprint"] for split in (*splits, make_split(pool, settings, 1))]
    assert prints[0] == prints[1]
    assert len(set(prints)) == 4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (DatasetSettings(known_classes=7), "the data has 6 classes"),
        (DatasetSettings(known_classes=["a", "z"]), "no class 'z'"),
        (DatasetSettings(labelled_fraction=0.001), "leaves 0 of 120 images labelled"),
        (DatasetSettings(known_classes=6, labelled_fraction=1), "leaves 120 of 120"),
    ],
)
def test_impossible_splits_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        make_split(pool_of(), settings, 0)
