"""Only the oracle reads a hidden label."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.datasets import load_digits

from harness.data.images import ImageArray
from harness.data.opening import read_pool
from harness.data.pool import Pool
from harness.data.split import UNLABELLED, make_split
from harness.data.validation_split import with_stand_ins
from harness.errors import InputError
from harness.recipe import load_recipe
from harness.recipe.schema import DatasetSettings, HoldOut
from tests.search.searches import SEARCH, rows, trials_in, write
from tests.tiny import method

FOLDER = SEARCH | {"dataset": {"name": "folder", "root": "images", "known_classes": 5}, "seeds": [0]}
FOLDER |= {"grid": None, "regularizer": "bia", "train": SEARCH["train"] | {"batch_size": 16}}


@pytest.fixture
def images(project):
    digits = load_digits()
    for label in range(8):
        Path("images", str(label)).mkdir(parents=True)
        for index, pixels in enumerate(digits.images[digits.target == label][:16]):
            Image.fromarray((pixels * 15).astype(np.uint8)).save(f"images/{label}/{index:02}.png")
    return Path("images")


def scramble(root):
    """Shuffle the unlabelled pictures among their files, which changes their classes and their order."""
    run = load_recipe(FOLDER).runs[0]
    split = make_split(read_pool(run), run.dataset, 0)
    files = [root / split.training.images.name(at) for at in np.flatnonzero(split.training.labels == UNLABELLED)]
    contents = [file.read_bytes() for file in files]
    for file, source in zip(files, np.random.default_rng(0).permutation(len(files)), strict=True):
        file.write_bytes(contents[source])


@pytest.fixture
def searched(bia, new_store):
    """Each time in a new store, so that nothing is reused."""

    def search(name, *overrides):
        done = bia("search", "s.yaml", *overrides, "--store", new_store(f"{name}-runs"), "--out", name)
        assert done.status == 0, done.err
        accuracies = [row["acc_all"] for row in rows(f"{name}/results.csv")]
        return trials_in(name), Path(name, "best.yaml").read_text(), accuracies

    return search


@pytest.mark.slow
@pytest.mark.parametrize("objective", ["neighbours", "held_out"])
def test_scrambling_them_changes_no_trial_and_no_winner(objective, searched, images):
    write("s.yaml", FOLDER)
    before = searched("a", f"search.objective={objective}")
    scramble(images)
    after = searched("b", f"search.objective={objective}")
    assert {"finished", "pruned"} == {row["status"] for row in before[0]}
    assert len({row["score"] for row in before[0]}) > 3
    assert before[:2] == after[:2]
    assert before[2] != after[2]


@pytest.mark.slow
def test_scrambling_them_changes_the_oracles_scores(searched, images):
    write("s.yaml", FOLDER)
    oracle = ("search.objective=oracle", "search.trials=2", "search.prune=false")
    before = searched("a", *oracle)[0]
    scramble(images)
    assert [row["score"] for row in before] != [row["score"] for row in searched("b", *oracle)[0]]


@pytest.mark.slow
def test_with_k_estimated_the_number_of_classes_changes_nothing(searched, images):
    settings = {"method": method("gcd", hidden_dim=32), "evaluate": {"k": "estimated", "k_max": 12, "restarts": 1}}
    write("s.yaml", FOLDER | settings)
    before = searched("a", "search.trials=4", "search.objective=auto")
    for file in [*images.glob("6/*"), *images.glob("7/*")]:
        file.rename(images / "5" / f"from-{file.parent.name}-{file.name}")
    after = searched("b", "search.trials=4", "search.objective=auto")
    assert "pruned" in {row["status"] for row in before[0]}
    assert all(row["score"] == row["held_out_acc_all_estimated_k"] for row in before[0])
    assert before[:2] == after[:2]


def split_of(sizes, known):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    pixels = np.arange(len(labels), dtype=np.uint8).reshape(-1, 1, 1).repeat(2, 1).repeat(2, 2)
    pool = Pool(ImageArray(pixels), labels, [*map(str, range(len(sizes)))])
    return make_split(pool, DatasetSettings(known_classes=known, labelled_fraction=0.8), 0)


@given(
    sizes=st.lists(st.integers(6, 20), min_size=4, max_size=10),
    shares=st.tuples(st.floats(0.01, 0.99), st.floats(0.01, 0.99)),
    seed=st.integers(0, 100),
)
def test_stand_ins_are_made_of_the_visible_labels_alone(sizes, shares, seed):
    whole = split_of(sizes, len(sizes) - 1)
    split = with_stand_ins(replace(whole, truth=None), HoldOut(*shares, 0.0, seed))
    visible, task = whole.training.labels != UNLABELLED, split.training
    assert ((split.truth != UNLABELLED) == visible).all()
    names = np.array(split.class_names)[split.truth[visible]]
    assert (names == np.array(whole.class_names)[whole.truth[visible]]).all()
    kept = task.labels != UNLABELLED
    assert (task.labels[kept] == split.truth[kept]).all()
    assert set(task.labels[kept]) == set(split.truth[visible & (split.truth < task.known_classes)])
    assert 0 < task.known_classes <= split.truth.max()


def test_one_known_class_cannot_be_held_out():
    with pytest.raises(InputError, match="at least two known classes"):
        with_stand_ins(split_of([9, 9], 1), HoldOut(0.25, 0.25, 0.0, 0))
