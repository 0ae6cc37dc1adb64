import codecs
import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import InputError
from harness.recipe import load_recipe

CLEAN = """\
dataset: digits
method: simgcd
train:
  lr: 0.0001
  flip: true
grid:
  regularizer: [none, iso_frob]
"""


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("0.0001", "1e-4"),
        CLEAN.replace("0.0001", '"1E-4"'),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", " \t\n"),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\t\r"),
        CLEAN.replace("\n", "\t\r\n") + "\x1a",
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        f"# café\n{CLEAN}".encode("cp1252"),
        CLEAN.replace("  ", "\u00a0\u00a0"),
        CLEAN.replace("simgcd", "SimGCD").replace("iso_frob", "Iso-Frob").replace("digits", "Digits"),
        CLEAN.replace("none", "null"),
        CLEAN.replace("none", "None"),
        CLEAN.replace("true", "yes"),
        CLEAN.replace("  lr: 0.0001", "  <<: {lr: 0.0001, flip: false}"),
        CLEAN.replace("train:\n  lr", "train.lr").replace("  flip", "train.flip"),
        f"---\n{CLEAN}regularizer: null\nevaluate:\n---\n",
    ],
)
def test_ordinary_yaml_gives_the_same_runs_as_clean_yaml(load, text):
    assert [run.settings for run in load(text).runs] == [run.settings for run in load(CLEAN).runs]


def test_text_that_looks_like_a_number_stays_as_typed(load):
    recipe = load("name: 1.10\ndataset: {name: folder, known_classes: [007, 1e3, true]}", "regularizer.label=a: b #1")
    assert (recipe.name, recipe.runs[0].dataset.known_classes) == ("1.10", ["007", "1e3", "true"])
    assert recipe.runs[0].settings["regularizer.label"] == "a: b #1"


def test_every_mistake_is_given_at_once_with_its_line_and_fix(load):
    text = "dataset: digits\nmethod: simgdc\ntrain:\n  epoch: 3\n  lr: -1\n  lr: 2\nsedes: [0]\nbatch_size: 8\n"
    with pytest.raises(InputError) as caught:
        load(text, "evaluate.k=unknown")
    assert [(problem.origin.line, problem.key, problem.fix) for problem in caught.value.problems] == [
        (2, "method.name", "Did you mean 'simgcd'?"),
        (4, "train.epoch", "Did you mean 'epochs'?"),
        (5, "train.lr", "Its default is 0.1."),
        (6, "lr", "Keep one."),
        (7, "sedes", "Did you mean 'seeds'?"),
        (8, "batch_size", "It belongs under 'train': write train.batch_size."),
        (None, "evaluate.k", "Did you mean 'known'?"),
    ]
    assert "recipe.yaml:2: method.name: unknown method 'simgdc'" in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: {lr: .nan}", "greater than 0|finite"),
        ("train: {lr: .inf}", "finite"),
        ("train: {epochs: true}", "cannot be true"),
        ("train: {epochs: 2.5}", "valid integer"),
        ("train:\n  lr: 0,1", "decimal point"),
        ("train: {lr: [0.1, 0.2]}", "make it an axis"),
        ("train: {view_bank: 1}", "two different views"),
        ("train:\n\tlr: 0.1", ":3: not valid YAML(?s:.*)Use spaces"),
        ("train: {lr: 0.1}\ntrain.lr: 0.2", "already given"),
        ("train: {views: strong}", r"should be a list(?s:.*)\[crop, strong\]"),
        ("train: {views: [Small-Crop, storng]}", "Did you mean 'strong'"),
        ("train: 3", "should be a mapping"),
        ("regularizer: [none, bia]", "make it an axis"),
        ("regularizer: {name: bia, variance: 3}", "(?s)not a setting of bia.*setting of vicreg"),
        ("regularizer: {name: corinfomax, forgetting: 2}", "less than 1"),
        ("regularizer: {terms: [bia], weight: 1}", "each of the terms"),
        ("regularizer: {terms: [bia, none]}", "name one regularizer"),
        ("regularizer: mine.py:Mine", "mine.py does not exist"),
        ("regularizer: no_such_package:Mine", "No module named"),
        ("seeds: 3", r"\[0, 1, 2\] for three"),
        ("seeds: [1, 1]", "twice"),
        ("grid: {seeds: [0, 1]}", "not an axis"),
        ("grid: {train.lr: []}", "list of values"),
        ("grid: {train: {lr: [1]}}", "Write train.lr"),
        ("grid: {regularizer.weight: [1, 2]}", "applies to no run"),
        ("grid: {regularizer: [{name: bia, weight: 3}], regularizer.weight: [1, 2]}", "contradicts"),
        ("report: {againts: bia}", "Did you mean 'against'"),
        ("extends: recipe.yaml", "extending itself"),
        ("extends: nowhere.yaml", "no recipe file"),
        ("backbone: {weights: '${NO_SUCH_VARIABLE}/w.pt'}", "NO_SUCH_VARIABLE is not set"),
        ("name: !!python/name:os.system x", "tag"),
        ("name: &a [*a]", "alias to itself"),
        ("---\nname: second", "second YAML document"),
    ],
)
def test_a_mistake_names_its_cause(load, text, message):
    with pytest.raises(InputError, match=message):
        load(f"dataset: digits\n{text}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("method: gcd", "dataset: is missing"),
        (b"\x89PNG\0\0", "not a YAML text file"),
        ("#" * 1_000_001, "over 1 MB"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), "aliases expand"),
        (f"grid: {{train.epochs: {[*range(1, 400)]}, train.batch_size: {[*range(2, 400)]}}}", "limit is 100,000"),
    ],
    ids=["empty", "no data", "binary", "large", "aliases", "many runs"],
)
def test_what_is_no_recipe_or_too_large_is_refused(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


WORDS = st.sampled_from(
    ["name", "dataset", "method", "regularizer", "train", "grid", "seeds", "vary", "terms", "weight", "lr", "start",
     "train.lr", "method.name", "method.start", "regularizer.terms", "digits", "bia", "sptnet", "none", "", "a:b"]
)  # fmt: skip
VALUES = st.recursive(
    WORDS | st.none() | st.booleans() | st.integers(-2, 3) | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@given(st.lists(st.dictionaries(WORDS, VALUES, max_size=3), min_size=10, max_size=10))
def test_any_recipe_gives_runs_or_an_input_error(recipes):
    for written in recipes:
        with contextlib.suppress(InputError):
            runs = load_recipe({"dataset": "digits"} | written).runs
            assert runs
            assert all(run.key and json.dumps(run.settings, allow_nan=False) for run in runs)


@given(st.floats(1e-12, 1e6), st.sampled_from(["{!r}", "{:.17e}", "'{!r}'"]))
def test_a_number_is_read_back_exactly(rate, form):
    assert load_recipe({"dataset": "digits"}, [f"train.lr={form.format(rate)}"]).runs[0].train.lr == rate
